//go:build linux

package lab

import (
	"context"
	"slices"
	"strings"
)

// ResetSSH resets a host's established SSH connections, and returns how many there were.
func (l *Lab) ResetSSH(ctx context.Context, host string) (int, error) {
	return l.countLines(ctx, host, "faults/reset-ssh.sh")
}

// DropSSH silently discards the packets of a host's established SSH connections, and returns how many there were.
// New connections work.
func (l *Lab) DropSSH(ctx context.Context, host string) (int, error) {
	return l.countLines(ctx, host, "faults/drop-ssh.sh")
}

func (l *Lab) countLines(ctx context.Context, host, script string) (int, error) {
	printed, err := l.Exec(ctx, host, asset(script))
	return len(slices.Collect(strings.Lines(printed))), err
}

// BlockSSH silently discards all of a host's SSH packets, until unblock is called.
func (l *Lab) BlockSSH(ctx context.Context, host string) (unblock func() error, err error) {
	return l.reversible(ctx, host, "faults/block-ssh.sh", []string{"--insert"}, []string{"--delete"})
}

// Freeze stops a host's processes that run a program, such as "kubelet" or "etcd", until thaw is called.
func (l *Lab) Freeze(ctx context.Context, host, program string) (thaw func() error, err error) {
	return l.reversible(ctx, host, "faults/signal.sh", []string{"STOP", program}, []string{"CONT", program})
}

func (l *Lab) reversible(ctx context.Context, host, script string, do, undo []string) (func() error, error) {
	if _, err := l.Exec(ctx, host, asset(script), do...); err != nil {
		return nil, err
	}
	return func() error {
		_, err := l.Exec(context.WithoutCancel(ctx), host, asset(script), undo...)
		return err
	}, nil
}
