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
	// Verbose adds the start, progress and end of every step.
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
		stamp := style.stamp(p.notBackwards(event.Time))
		if style.Named {
			stamp += " " + run.ClusterName + " " + run.ID
		}
		if line := describe(event, style.Verbose); line != "" {
			pg.linef("%s %s", stamp, line)
		}
		if event.Reached != "" {
			pg.linef("%s   %s runs %s%s", stamp, event.Node, event.Reached, tally(event))
		}
		if event.Halt != nil {
			pg.halt(*event.Halt)
		}
	})
}

func (style LogStyle) stamp(at time.Time) string {
	if style.Start.IsZero() {
		return at.Local().Format(time.DateTime)
	}
	elapsed := int(max(0, at.Sub(style.Start)).Seconds())
	if elapsed >= 3600 {
		return fmt.Sprintf("[%d:%02d:%02d]", elapsed/3600, elapsed/60%60, elapsed%60)
	}
	return fmt.Sprintf("[%02d:%02d]", elapsed/60, elapsed%60)
}

// notBackwards evens out the times of two commits that raced each other. A clock that was set back still shows.
func (p *Printer) notBackwards(at time.Time) time.Time {
	const race = 3 * time.Second
	p.mu.Lock()
	defer p.mu.Unlock()
	if at.After(p.latest) || p.latest.Sub(at) > race {
		p.latest = at
	}
	return p.latest
}

// describe returns "" for an event that is not worth a line.
func describe(event state.Event, verbose bool) string {
	switch event.Kind {
	case state.StateChanged:
		return joined(string(event.State), event.Message)
	case state.PhaseStarted:
		line := joined(fmt.Sprintf("phase %d of %d, %s", event.Number, event.Of, phaseName(event.Phase, event.Hop)), event.Message)
		if event.SecondsLeft > 0 {
			line += " (about " + roughly(event.SecondsLeft) + " to go in all)"
		}
		return line
	}
	if event.Opens && event.Node != "" && !verbose {
		return "  " + event.Node + ": started"
	}
	if news := stepNews(event, verbose); news != "" {
		return "  " + strings.TrimSpace(event.Node+" "+event.Step) + ": " + news
	}
	return ""
}

// stepNews tells by default which steps took time, what they wait for, and when a task ends.
func stepNews(event state.Event, verbose bool) string {
	elapsed := seconds(event.Seconds)
	took, soFar := span(elapsed), elapsed.Round(time.Second).String()+" so far"
	switch {
	case event.Kind == state.StepEnded && event.Outcome == state.Failed:
		return "failed after " + took + ": " + event.Message
	case event.Kind == state.StepEnded && event.Outcome != state.Done:
		return "unfinished after " + took + ": " + event.Message
	case event.Kind == state.StepEnded && event.Of > 0 && event.Reached == "":
		return "done in " + took + tally(event)
	case event.Kind == state.StepEnded && (verbose || elapsed >= time.Second):
		return "done in " + took
	case event.Kind == state.Waiting && event.Blocked:
		return event.Message + " (waiting; " + soFar + ")"
	case event.Kind == state.Waiting && event.Message == "":
		return "still working (" + soFar + ")"
	// With -v that progress has had a line of its own, and only a long step needs a reminder.
	case event.Kind == state.Waiting && (!verbose || elapsed >= time.Minute):
		return event.Message + " (" + soFar + ")"
	case event.Kind == state.Found && event.Finding != nil:
		return findingLine(*event.Finding)
	case event.Kind == state.StepStarted && verbose:
		return "started"
	case event.Kind == state.Progressed && verbose:
		return event.Message
	}
	return ""
}

func tally(event state.Event) string {
	if event.Of < 2 {
		return ""
	}
	return fmt.Sprintf(" (%d of %d done)", event.Number, event.Of)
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
