//go:build lab

// Package e2e runs bin/upgraded against real clusters in the lab. It needs root: see docs/testing.md.
package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/upgraded/upgraded/test/lab"
)

// patience bounds each wait. It is generous because no test asserts on time.
const patience = 15 * time.Minute

var (
	binary string
	// interrupted ends at Ctrl-C, which fails the test in hand so that its lab is removed.
	interrupted context.Context
)

func TestMain(m *testing.M) {
	var err error
	if binary, err = filepath.Abs("../../bin/upgraded"); err != nil {
		panic(err)
	}
	var stop func()
	interrupted, stop = signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	m.Run()
}

// cluster is a lab that belongs to one test. Its methods fail that test.
type cluster struct {
	*lab.Lab
	t        *testing.T
	stateDir string

	// found and watcher date from the first run of upgraded.
	found   *snapshot
	watcher *lab.Watcher
}

// boot returns a settled cluster, which is removed when the test ends. By default it offers only lab.NextMinor.
func boot(t *testing.T, options lab.Options) *cluster {
	t.Helper()
	if options.Offer == nil {
		options.Offer = []string{lab.NextMinor}
	}
	options.Log = t.Output()
	l, err := lab.Up(interrupted, options)
	if err != nil {
		t.Fatal(err)
	}
	c := &cluster{Lab: l, t: t}
	t.Cleanup(func() {
		if c.watcher != nil {
			if seen := c.watcher.Stop(); t.Failed() {
				t.Logf("what went down, and when:\n%s", strings.Join(seen.Incidents, "\n"))
			}
		}
		if err := l.Down(); err != nil {
			t.Error(err)
		}
	})
	c.stateDir = filepath.Join(t.TempDir(), "state")
	return c
}

// on runs a script on a host as root, and returns its output.
func (c *cluster) on(host, script string, args ...string) string {
	c.t.Helper()
	printed, err := c.Exec(interrupted, host, script, args...)
	if err != nil {
		c.t.Fatal(err)
	}
	return printed
}

// kubectl returns the command's output. It tries a few times, since an API server may be restarting.
func (c *cluster) kubectl(args ...string) string {
	c.t.Helper()
	var printed []byte
	c.retry("kubectl "+strings.Join(args, " "), func() (err error) {
		printed, err = c.Kubectl(interrupted, args...).Output()
		return withStderr(err)
	})
	return strings.TrimSpace(string(printed))
}

// retry gives try half a minute to succeed.
func (c *cluster) retry(what string, try func() error) {
	c.t.Helper()
	var err error
	if !poll(30*time.Second, func() bool { err = try(); return err == nil }) {
		c.t.Fatalf("%s: %v", what, err)
	}
}

// waitFor returns once done does.
func (c *cluster) waitFor(what string, done func() bool) {
	c.t.Helper()
	if !poll(patience, done) {
		c.t.Fatalf("gave up waiting for %s", what)
	}
}

func poll(limit time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); !done(); time.Sleep(200 * time.Millisecond) {
		if interrupted.Err() != nil || time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// status is what "upgraded status -o json" prints.
type status struct {
	State, Reason string
	Nodes         []struct{ Name, State, Version string }
	// Raw is all of it.
	Raw string `json:"-"`
}

func (c *cluster) readStatus() (status, error) {
	printed, err := c.command(interrupted, "status", "-o", "json").Output()
	read := status{Raw: string(printed)}
	if err != nil {
		return read, withStderr(err)
	}
	err = json.Unmarshal(printed, &read)
	return read, err
}

func (c *cluster) status() status {
	c.t.Helper()
	read, err := c.readStatus()
	if err != nil {
		c.t.Fatalf("upgraded status: %v", err)
	}
	return read
}

// waitStatus returns the first status that is wanted. There need be no run yet.
func (c *cluster) waitStatus(what string, wanted func(status) bool) status {
	c.t.Helper()
	var (
		read status
		err  error
	)
	if !poll(patience, func() bool { read, err = c.readStatus(); return err == nil && wanted(read) }) {
		c.t.Fatalf("gave up waiting for %s; the last status (error: %v):\n%s", what, err, read.Raw)
	}
	return read
}

// command prepares upgraded with the cluster's state directory, unless args name another.
func (c *cluster) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := c.Command(ctx, binary, args...)
	cmd.Env = append(cmd.Env, "UPGRADED_STATE_DIR="+c.stateDir, "SSH_AUTH_SOCK=")
	return cmd
}

// start begins or resumes an upgrade.
func (c *cluster) start(version string, flags ...string) *process {
	c.t.Helper()
	return c.upgraded(append([]string{"start", "--inventory", c.Inventory(), "--to", version, "--yes"}, flags...)...)
}

// upgraded runs a command in the background, until it ends or the test does. Its output goes to the test's log.
// Before the first one, it records the cluster as found and starts the Watcher.
func (c *cluster) upgraded(args ...string) *process {
	c.t.Helper()
	if _, err := exec.LookPath(binary); err != nil {
		c.t.Fatalf("%v; run \"make build\" first", err)
	}
	c.observe()
	c.t.Logf("$ upgraded %s", strings.Join(args, " "))
	p := &process{t: c.t, cmd: c.command(interrupted, args...), done: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = p, p
	// A plugin that outlived upgraded would hold its output open.
	p.cmd.WaitDelay = 5 * time.Second
	if err := p.cmd.Start(); err != nil {
		c.t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState has the outcome.
		close(p.done)
	}()
	c.t.Cleanup(p.kill)
	return p
}

func (c *cluster) observe() {
	c.t.Helper()
	if c.found == nil {
		c.found, c.watcher = c.snapshot(), c.Watch(interrupted)
	}
}

// process is one run of upgraded.
type process struct {
	t    *testing.T
	cmd  *exec.Cmd
	done chan struct{}

	mu      sync.Mutex
	printed strings.Builder
}

func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.printed.Write(text)
	return p.t.Output().Write(text)
}

// output is all that the process has printed so far, on both streams.
func (p *process) output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.printed.String()
}

func (p *process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// wait returns the exit status, which is -1 after a signal.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		p.t.Fatalf("upgraded still runs after %s", patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) expectExit(want int) {
	p.t.Helper()
	if got := p.wait(); got != want {
		p.t.Fatalf("upgraded exited with status %d, want %d", got, want)
	}
}

// waitOutput returns once the output matches a regular expression. It fails if the process ends first.
func (p *process) waitOutput(pattern string) {
	p.t.Helper()
	wanted := regexp.MustCompile(pattern)
	poll(patience, func() bool { return p.exited() || wanted.MatchString(p.output()) })
	if !wanted.MatchString(p.output()) {
		p.t.Fatalf("upgraded did not print %q", pattern)
	}
}

func (p *process) signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("send upgraded %s: %v", signal, err)
	}
}

// kill is kill -9. It returns once the process is gone.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It may have ended already.
	<-p.done
}

func withStderr(err error) error {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return fmt.Errorf("%w: %s", err, exit.Stderr)
	}
	return err
}
