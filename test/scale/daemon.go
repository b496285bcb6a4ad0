//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	pluginhost "github.com/upgraded/upgraded/plugins/host"
)

// usage is a process's CPU time, user and system, and its peak resident memory in bytes.
type usage struct {
	cpu  time.Duration
	peak uint64
}

// then combines the usage of two processes that ran one after the other.
func (u usage) then(next usage) usage { return usage{u.cpu + next.cpu, max(u.peak, next.peak)} }

// sample keeps the last figures that a process gave.
func (u *usage) sample(process procfs.Proc) {
	if stat, err := process.Stat(); err == nil {
		u.cpu = time.Duration(stat.CPUTime() * float64(time.Second))
	}
	if status, err := process.NewStatus(); err == nil {
		u.peak = max(u.peak, status.VmHWM)
	}
}

// daemon is one "upgraded start".
type daemon struct {
	*exec.Cmd
	// The rest may be read once ended is closed.
	ended        chan struct{}
	err          error
	own, plugins usage
	// all is the CPU time of the daemon, its plugins and its calls of ssh -G.
	all time.Duration
}

func startDaemon(ctx context.Context, home, program string, args ...string) (*daemon, error) {
	d := &daemon{Cmd: command(ctx, home, program, args...), ended: make(chan struct{})}
	if err := start(d.Cmd, home); err != nil {
		return nil, err
	}
	go d.account()
	return d, nil
}

func (d *daemon) account() {
	defer close(d.ended)
	pid, exited := d.Process.Pid, make(chan struct{})
	go func() {
		defer close(exited)
		// This leaves the process in /proc, with its final times.
		_ = unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil)
	}()
	self := must(procfs.NewProc(pid))
	var plugin procfs.Proc
	for running, ticks := true, time.Tick(100*time.Millisecond); running; {
		select {
		case <-exited:
			running = false
		case <-ticks:
		}
		if d.own.sample(self); plugin.PID == 0 {
			plugin = pluginOf(pid)
		} else {
			d.plugins.sample(plugin)
		}
	}
	d.err = d.Wait()
	d.all = d.ProcessState.UserTime() + d.ProcessState.SystemTime()
	if !d.ProcessState.Exited() {
		// A killed daemon has not waited for its plugin.
		d.all += d.plugins.cpu
	}
}

// pluginOf finds the process of the built-in checks, if it has been started.
func pluginOf(parent int) procfs.Proc {
	for _, list := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))) {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			if process, err := procfs.NewProc(must(strconv.Atoi(child))); err == nil {
				if words, _ := process.CmdLine(); slices.Contains(words, pluginhost.BuiltinFlag) {
					return process
				}
			}
		}
	}
	return procfs.Proc{}
}
