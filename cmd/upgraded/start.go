package main

import (
	"bufio"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/upgraded/upgraded/internal/api"
	"github.com/upgraded/upgraded/internal/daemon"
	"github.com/upgraded/upgraded/internal/ui"
	"github.com/upgraded/upgraded/orchestrator"
	"github.com/upgraded/upgraded/state"
)

func (a *app) startCommand() *cobra.Command {
	c := command("start", "Upgrade a cluster; run it again to resume", func() error {
		if err := a.needPlanOrInventory(); err != nil {
			return err
		}
		if !a.yes && !a.terminal {
			return usageErrorf("there is no terminal to ask at; read `upgraded plan`, then add --yes")
		}
		return a.steer(func(service api.Service, own *daemon.Daemon) error {
			since := time.Now()
			id, err := service.Start(a.interrupted, a.order, a.operator())
			if err != nil || id == "" {
				return err
			}
			return a.followRun(service, own, id, since, state.Succeeded)
		})
	})
	a.targetFlags(c.Flags())
	a.upgradeFlags(c.Flags())
	a.followFlags(c)
	c.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask; never consents to losing data")
	c.Flags().Var(localPath(fileKind, &a.planFile), "plan", "run exactly what plan --out wrote there, or refuse; it names the inventory too")
	a.takeOverFlag(c)
	return c
}

func (a *app) needPlanOrInventory() (err error) {
	if a.planFile != "" {
		if a.order.Pin, err = readPlan(a.planFile); err != nil {
			return usageErrorf("--plan %s: %w", a.planFile, err)
		}
		if a.order.Request.Inventory == "" {
			return nil
		}
	}
	return a.needInventory(true)
}

func (a *app) takeOverFlag(c *cobra.Command) {
	c.Flags().BoolVar(&a.order.TakeOver, "take-over", false, "fence the operator who holds the cluster's lock")
}

func (a *app) verboseFlag(c *cobra.Command) {
	c.Flags().BoolVarP(&a.verbose, "verbose", "v", false, "show the start, progress and end of every step")
}

func (a *app) followFlags(c *cobra.Command) {
	a.daemonFlags(c.Flags())
	a.haltFlag(c.Flags())
	a.verboseFlag(c)
}

func (a *app) operator() *ui.Operator {
	operator := &ui.Operator{Printer: a.out, Prompts: a.diag, Yes: a.yes, Confirm: a.confirm}
	if a.terminal {
		operator.Terminal = bufio.NewReader(a.stdin)
	}
	return operator
}

// followRun prints a run's events until it rests, and turns the outcome into the exit status. Ctrl-C pauses the run.
// goal is the state that the command was meant to reach.
func (a *app) followRun(service api.Service, own *daemon.Daemon, id string, since time.Time, goal state.State) error {
	status, err := service.Status(id)
	if err != nil {
		return err
	}
	switch {
	case own == nil:
		a.out.Say("The daemon in " + a.stateDir + " carries run " + id + "; following it")
	case own.Address != "":
		a.out.Say("Run " + id + "; metrics at http://" + own.Address + "/metrics")
	}
	ctx, leave := context.WithCancelCause(a.terminated)
	defer leave(nil)
	var followed atomic.Pointer[string]
	followed.Store(&id)
	defer context.AfterFunc(a.interrupted, func() { a.pauseOrLeave(service, *followed.Load(), leave) })()

	for again := true; again; {
		run := status.Run
		followed.Store(&run.ID)
		status, since, err = a.printEvents(ctx, service, run, since)
		left := errors.Is(err, errInterrupted)
		if left {
			if own != nil {
				own.Engine.Close()
			}
			status, err = service.Status(run.ID)
		}
		if status.ID != "" {
			a.out.Ending(status)
		}
		if own != nil && !status.State.Working() && status.State != state.Halted {
			own.AwaitScrape(a.terminated)
		}
		if err == nil && own != nil && !left {
			status, again, err = own.Engine.Retire(ctx, status)
		} else {
			again = false
		}
	}
	if err != nil {
		return err
	}
	switch status.State {
	case goal, state.Succeeded:
		return nil
	case state.Halted:
		return exitHalted
	case state.Superseded:
		return exitError
	}
	return exitStopped
}

// printEvents follows a run until it rests. next is the time from which events have not been printed.
func (a *app) printEvents(ctx context.Context, service api.Service, run state.Run, since time.Time) (_ orchestrator.Status, next time.Time, _ error) {
	stay, next := a.onHalt != "exit", since
	// Preflight and the time at the prompt are no part of a new run.
	style := ui.LogStyle{Start: slices.MaxFunc([]time.Time{since, run.Started}, time.Time.Compare), Verbose: a.verbose}
	status, err := service.Follow(ctx, orchestrator.Cursor{Run: run.ID, Since: since, ThroughHalts: stay}, func(event state.Event) {
		next = event.Time.Add(time.Nanosecond)
		a.out.Event(run, event, style)
		if event.Halt != nil && stay {
			a.out.Say("Waiting here: run that command from another terminal, or leave with Ctrl-C.")
		}
	})
	return status, next, err
}

func (a *app) pauseOrLeave(service api.Service, id string, leave context.CancelCauseFunc) {
	if a.terminated.Err() != nil {
		return
	}
	if service.Pause(id) == nil {
		a.diag.Say("Pausing once the nodes in flight are done. Ctrl-C again leaves at once, which is safe.")
	} else if status, err := service.Status(id); err == nil && status.State.Working() {
		a.diag.Say("The run is " + string(status.State) + ". Ctrl-C again leaves at once, which is safe.")
	} else {
		leave(errInterrupted)
	}
}
