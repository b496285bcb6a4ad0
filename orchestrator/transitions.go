package orchestrator

import (
	"context"
	"errors"
	"fmt"

	"github.com/looplab/fsm"

	"github.com/upgraded/upgraded/state"
)

// trigger is what moves a run from one state to another.
type trigger string

const (
	pause     trigger = "pause"
	settle    trigger = "settle"
	halt      trigger = "halt"
	resume    trigger = "resume"
	finish    trigger = "finish"
	succeed   trigger = "succeed"
	abort     trigger = "abort"
	withdraw  trigger = "withdraw"
	supersede trigger = "supersede"
)

var transitions = fsm.Events{
	edge(pause, state.Pausing, state.Running),
	edge(settle, state.Paused, state.Pausing),
	edge(halt, state.Halted, state.Running, state.Pausing, state.Finishing, state.Aborting),
	edge(resume, state.Running, state.Pausing, state.Paused, state.Halted),
	edge(finish, state.Finishing, state.Running, state.Pausing, state.Halted),
	edge(succeed, state.Succeeded, state.Finishing),
	edge(abort, state.Aborting, state.Running, state.Pausing, state.Paused, state.Halted),
	edge(withdraw, state.Aborted, state.Aborting),
	edge(supersede, state.Superseded, state.Running, state.Pausing, state.Paused, state.Halted, state.Finishing, state.Aborting),
}

func edge(on trigger, to state.State, from ...state.State) fsm.EventDesc {
	desc := fsm.EventDesc{Name: string(on), Dst: string(to)}
	for _, s := range from {
		desc.Src = append(desc.Src, string(s))
	}
	return desc
}

// errIllegal is wrapped by a transition that the table does not have.
var errIllegal = errors.New("not possible")

// transit judges a transition by the table. It takes effect only if commit succeeds.
// The machine is rebuilt from the stored state each time, so the two cannot drift apart.
func transit(from state.State, on trigger, commit func(to state.State) error) error {
	machine := fsm.NewFSM(string(from), transitions, fsm.Callbacks{
		"leave_state": func(_ context.Context, event *fsm.Event) {
			if err := commit(state.State(event.Dst)); err != nil {
				event.Cancel(err)
			}
		},
	})
	// A cancelled context would leave the machine between two states.
	err := machine.Event(context.Background(), string(on))
	if vetoed, ok := errors.AsType[fsm.CanceledError](err); ok {
		return vetoed.Err
	}
	if err != nil {
		return fmt.Errorf("%s is %w: the run is %s", on, errIllegal, from)
	}
	return nil
}
