package orchestrator

import (
	"errors"
	"flag"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/looplab/fsm"

	"github.com/upgraded/upgraded/state"
)

func TestEveryUnfinishedRunCanEndAndNoEndedRunCanMove(t *testing.T) {
	for _, from := range state.States {
		reached := []state.State{from}
		for i := 0; i < len(reached); i++ {
			for _, edge := range transitions {
				// Superseding is always possible, and no way out for an operator.
				if edge.Name == string(supersede) && !from.Final() {
					continue
				}
				err := transit(reached[i], trigger(edge.Name), func(to state.State) error {
					if !slices.Contains(reached, to) {
						reached = append(reached, to)
					}
					return nil
				})
				if err != nil && !errors.Is(err, errIllegal) {
					t.Fatal(err)
				}
			}
		}
		if from.Final() && len(reached) > 1 || !slices.ContainsFunc(reached, state.State.Final) {
			t.Errorf("%s leads to %v", from, reached)
		}
	}
}

var updateDiagram = flag.Bool("update-diagram", false, "redraw the state diagram in docs/architecture.md")

func TestTheManualDrawsTheTransitionTable(t *testing.T) {
	const path = "../docs/architecture.md"
	diagram, err := fsm.VisualizeWithType(fsm.NewFSM(string(state.Running), transitions, nil), fsm.MermaidStateDiagram)
	if err != nil {
		t.Fatal(err)
	}
	manual, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	drawn := regexp.MustCompile("stateDiagram[^`]*")
	if string(drawn.Find(manual)) == diagram {
		return
	}
	if !*updateDiagram {
		t.Fatal("the diagram is out of date; run: go test ./orchestrator -update-diagram")
	}
	if err := os.WriteFile(path, drawn.ReplaceAllLiteral(manual, []byte(diagram)), 0o644); err != nil {
		t.Fatal(err)
	}
}
