//go:build lab

package e2e

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/upgraded/upgraded/state"
	"github.com/upgraded/upgraded/steps"
	"github.com/upgraded/upgraded/test/lab"
)

// Exit statuses of upgraded.
const (
	exitError   = 1
	exitBlocked = 3
	exitHalted  = 4
)

// logf notes what the test does, with the time, so that it can be matched with the hosts' journals.
func (c *cluster) logf(format string, args ...any) {
	c.t.Helper()
	c.t.Logf("== "+time.Now().Format(time.TimeOnly)+" "+format, args...)
}

// waitDuring is waitFor, but fails as soon as the process ends.
func (c *cluster) waitDuring(p *process, what string, done func() bool) {
	c.t.Helper()
	c.waitFor(what, func() bool {
		c.t.Helper()
		ended := p.exited()
		if done() {
			return true
		}
		if ended {
			c.t.Fatalf("upgraded exited with status %d while the test waited for %s", p.wait(), what)
		}
		return false
	})
}

// read returns the standard output of a command that must succeed.
func (c *cluster) read(args ...string) string {
	c.t.Helper()
	printed, err := c.command(interrupted, args...).Output()
	if err != nil {
		c.t.Fatalf("upgraded %s: %v", strings.Join(args, " "), withStderr(err))
	}
	return string(printed)
}

// run is the part of the status that describes the latest run.
func (c *cluster) run() (run state.Run) {
	c.t.Helper()
	c.check(json.Unmarshal([]byte(c.status().Raw), &run))
	return run
}

// events is the latest run's log.
func (c *cluster) events() (events []state.Event) {
	c.t.Helper()
	for log := json.NewDecoder(strings.NewReader(c.read("logs", "-o", "json"))); ; {
		var event state.Event
		err := log.Decode(&event)
		if errors.Is(err, io.EOF) {
			return events
		}
		c.check(err)
		events = append(events, event)
	}
}

// expectHalt waits for a command to end in a halt, and checks where and why. The cause must hold each of names.
func (c *cluster) expectHalt(p *process, step string, reason steps.Reason, names ...string) state.Halt {
	c.t.Helper()
	p.expectExit(exitHalted)
	run := c.run()
	if run.State != state.Halted || run.Halt == nil || run.Halt.Step != step || run.Halt.Reason != reason {
		c.t.Fatalf("want a halt at %s for %s, got:\n%s", step, reason, c.status().Raw)
	}
	halt := *run.Halt
	c.logf("halted at %s on %s: %s: %s", halt.Step, halt.Node, halt.Reason, halt.Cause)
	c.expectText("the cause", halt.Cause, names...)
	c.expectText("the next command", halt.Next, "resume")
	c.expectText("the status, as text,", c.read("status"), append([]string{string(reason)}, names...)...)
	if halt.Remedy == "" {
		c.t.Errorf("the halt for %s has no remedy", reason)
	}
	return halt
}

func (c *cluster) expectText(what, text string, wants ...string) {
	c.t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			c.t.Errorf("%s lacks %q:\n%s", what, want, text)
		}
	}
}

func (c *cluster) isCordoned(node string) bool {
	c.t.Helper()
	return c.kubectl("get", "node", node, "--output=jsonpath={.spec.unschedulable}") == "true"
}

// expectAPIServer asks a host's own API server whether it is ready, and for its version.
func (c *cluster) expectAPIServer(host, version string) {
	c.t.Helper()
	server := "--server=https://" + lab.Address(host) + ":6443"
	c.kubectl(server, "get", "--raw=/readyz")
	c.expectText("the version of the API server on "+host, c.kubectl(server, "get", "--raw=/version"), `"v`+version+`"`)
}

// setWebBudget sets how many web pods may be down, and returns once the controller manager has seen that.
func (c *cluster) setWebBudget(maxUnavailable string) {
	c.t.Helper()
	generation := c.kubectl("patch", "poddisruptionbudget/web", "--type=merge", `--patch={"spec":{"maxUnavailable":`+maxUnavailable+`}}`,
		"--output=jsonpath={.metadata.generation}")
	c.waitFor("the budget to be worked out", func() bool {
		return c.kubectl("get", "poddisruptionbudget/web", "--output=jsonpath={.status.observedGeneration}") == generation
	})
}

// strayNetwork begins the addresses that misplaceNetwork gives out.
const strayNetwork = "172.17.0."

// misplaceNetwork puts a host's new pods on a bridge of their own, outside the cluster's range. The node stays Ready.
func (c *cluster) misplaceNetwork(host string) (repair func()) {
	c.t.Helper()
	c.on(host, `cp -r /etc/cni/net.d /run/net.d
		sed -i -e 's/"cni0"/"docker0"/' -e "s/10\.244\.[0-9]*\./$1/" /etc/cni/net.d/*`, strayNetwork)
	return func() { c.on(host, "cp /run/net.d/* /etc/cni/net.d") }
}
