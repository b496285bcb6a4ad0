package ui

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/upgraded/upgraded/state"
)

// LogStyle says how a run's events are worded. JSON always has every event.
type LogStyle struct {
	// Start, if set, stamps lines with the time since then, in place of the clock.
	Start time.Time
	// Verbose adds each step's start and progress.
	Verbose bool
	// Named puts the cluster on each line, for a log of several.
	Named bool
}

// Event writes one event of a run.
func (p *Printer) Event(run state.Run, event state.Event, style LogStyle) {
	emit(p, struct {
		state.Event
		Run     string `json:"run"`
		Cluster string `json:"clusterName"`
	}{event, run.ID, run.ClusterName}, func(pg *page) {
		stamp := event.Time.Local().Format(time.DateTime)
		if !style.Start.IsZero() {
			elapsed := int(max(0, event.Time.Sub(style.Start)).Seconds())
			stamp = fmt.Sprintf("[%02d:%02d]", elapsed/60, elapsed%60)
		}
		if style.Named {
			stamp += " " + run.ClusterName + " " + run.ID
		}
		if line := describe(event, style.Verbose); line != "" {
			pg.linef("%s %s", stamp, line)
		}
		if event.Halt != nil {
			pg.halt(*event.Halt)
		}
	})
}

// describe returns "" for an event that is not worth a line.
func describe(event state.Event, verbose bool) string {
	step := "  " + cmp.Or(event.Node, "cluster") + " " + event.Step
	took := span(seconds(event.Seconds))
	switch {
	case event.Kind == state.StateChanged:
		return joined(string(event.State), event.Message)
	case event.Kind == state.PhaseStarted:
		return joined("phase "+phaseName(event.Phase, event.Hop), event.Message)
	case event.Kind == state.StepEnded && event.Outcome == state.Done:
		return step + ": done in " + took
	case event.Kind == state.StepEnded && event.Outcome == state.Failed:
		return step + ": failed after " + took + ": " + event.Message
	case event.Kind == state.StepEnded:
		return step + ": unfinished after " + took + ": " + event.Message
	case event.Kind == state.Waiting:
		return step + " (" + took + " so far): " + event.Message
	case event.Kind == state.Found && event.Finding != nil:
		return step + ": " + findingLine(*event.Finding)
	case verbose:
		return step + ": " + cmp.Or(event.Message, "started")
	}
	return ""
}

func joined(head, detail string) string { return strings.TrimSuffix(head+": "+detail, ": ") }

func phaseName(name, hop string) string {
	if hop == "" {
		return name
	}
	return name + " (" + hop + ")"
}

// halt ends with the cause and the next command, where the eye lands after long evidence.
func (pg *page) halt(halt state.Halt) {
	for _, evidence := range halt.Evidence {
		pg.linef("  Evidence, %s:\n%s", evidence.Title, evidence.Text)
	}
	if halt.Step != "" {
		pg.linef("  Halted at: %s on %s, in phase %s", halt.Step, cmp.Or(halt.Node, "the cluster"), phaseName(halt.Phase, halt.Hop))
	}
	if halt.Limit != "" {
		pg.linef("  Watchdog: %s", halt.Limit)
	}
	pg.linef("  Cause (%s): %s", halt.Reason, halt.Cause)
	for _, running := range halt.StillRunning {
		pg.linef("  Still running on hosts: %s", running)
	}
	if len(halt.StillRunning) == 0 {
		pg.linef("  Still running on hosts: nothing")
	}
	if halt.Remedy != "" {
		pg.linef("  Remedy: %s", halt.Remedy)
	}
	pg.linef("  Next: %s", halt.Next)
}
