package orchestrator

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/upgraded/upgraded/plugins/finding"
	"github.com/upgraded/upgraded/state"
	"github.com/upgraded/upgraded/steps"
)

const (
	outputLines = 40
	maxLine     = 1 << 10
	maxFindings = 1000
)

// deadline is an absolute time that expected silences push back.
type deadline struct {
	mu sync.Mutex
	at time.Time
	// excused is the end of the latest silence, so that overlapping ones count once.
	excused time.Time
}

func (d *deadline) time() time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.at
}

func (d *deadline) excuse(from, until time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if from = later(from, d.excused); until.After(from) {
		d.at, d.excused = d.at.Add(until.Sub(from)), until
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// watch is the watchdog's record of one step, across its attempts. Its methods never wait for the disk.
type watch struct {
	place       state.Place
	started     time.Time
	stall       time.Duration
	step, phase *deadline
	backlog     *backlog

	mu           sync.Mutex
	lastProgress time.Time
	progress     string
	blocker      *steps.Blocker
	allowedUntil time.Time
	allowedFor   string
	// allowed holds the reasons given since the last progress. Each counts once, or a loop could wait for ever.
	allowed  map[string]bool
	output   []string
	findings []finding.Finding
}

var _ steps.Watch = (*watch)(nil)

func (w *watch) Progress(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastProgress, w.progress, w.blocker = time.Now(), clip(what, maxLine), nil
	clear(w.allowed)
	w.backlog.add(state.Event{Kind: state.Progressed, Place: w.place, Message: w.progress})
}

func (w *watch) Waiting(on steps.Blocker) {
	w.mu.Lock()
	defer w.mu.Unlock()
	on.Cause = clip(on.Cause, maxMessage)
	w.blocker = &on
}

func (w *watch) Allow(d time.Duration, why string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.allowed[why] {
		return
	}
	w.allowed[why] = true
	now := time.Now()
	until := now.Add(d)
	if until.After(w.allowedUntil) {
		w.allowedUntil, w.allowedFor = until, clip(why, maxLine)
	}
	w.step.excuse(now, until)
	w.phase.excuse(now, until)
}

func (w *watch) Output(line string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.output = append(w.output[max(0, len(w.output)+1-outputLines):], clip(line, maxLine))
}

func (w *watch) Found(findings []finding.Finding) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, f := range findings {
		f.Message = clip(f.Message, maxMessage)
		if f.Severity != finding.Info && len(w.findings) < maxFindings && !slices.Contains(w.findings, f) {
			w.findings = append(w.findings, f)
			w.backlog.add(state.Event{Kind: state.Found, Place: w.place, Finding: &f})
		}
	}
}

// expiry returns the first limit to run out, and says which it is.
func (w *watch) expiry() (at time.Time, limit string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	at = later(w.lastProgress, w.allowedUntil).Add(w.stall)
	limit = fmt.Sprintf("no progress for %s (--stall-timeout)", at.Sub(w.lastProgress).Round(time.Second))
	if step := w.step.time(); step.Before(at) {
		at, limit = step, fmt.Sprintf("the step passed its deadline after %s (--step-timeout)", step.Sub(w.started).Round(time.Second))
	}
	if phase := w.phase.time(); phase.Before(at) {
		at, limit = phase, "the phase passed its deadline (--phase-timeout)"
	}
	return at, limit
}

// stalled is the halt of a step whose limit ran out.
func (w *watch) stalled(limit string) state.Halt {
	w.mu.Lock()
	defer w.mu.Unlock()
	why := state.Halt{Place: w.place, Limit: limit}
	switch {
	case w.blocker != nil:
		why.Blocker = blockerOf(w.blocker, steps.ReasonStalled)
	case w.progress != "":
		why.Blocker = steps.Blocker{Reason: steps.ReasonStalled, Cause: w.place.Step + " did not finish; its last progress was: " + w.progress}
	default:
		why.Blocker = steps.Blocker{Reason: steps.ReasonStalled, Cause: w.place.Step + " reported neither progress nor what it waits for"}
	}
	return why
}

// doing returns what the step waits for, or else its latest progress.
func (w *watch) doing() (what string, blocked bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.blocker != nil:
		return w.blocker.Cause, true
	case time.Now().Before(w.allowedUntil) && len(w.allowed) > 0:
		return w.allowedFor, true
	}
	return w.progress, false
}

func (w *watch) activity() Activity {
	at, _ := w.expiry()
	doing, blocked := w.doing()
	if blocked {
		doing = "waiting: " + doing
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return Activity{Place: w.place, Started: w.started, LastProgress: w.lastProgress, HaltsAt: at, Doing: doing}
}

// stamped makes an event the step's, as of now.
func (w *watch) stamped(event state.Event) []state.Event {
	event.Time, event.Place, event.Seconds = time.Now(), w.place, time.Since(w.started).Seconds()
	return []state.Event{event}
}

func (w *watch) recorded() (output []string, findings []finding.Finding) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.output), slices.Clone(w.findings)
}
