//go:build linux

package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/upgraded/upgraded/test/lab"
)

//go:embed install.sh
var installScript string

// trial is one timed upgrade.
type trial struct {
	name string
	seen lab.Report
}

func benchCommand() *cobra.Command {
	var (
		u                     upgrade
		runs, planes, workers int
	)
	cmd := &cobra.Command{
		Use: "bench", Short: "Time the documented procedure and upgraded, each on a fresh cluster", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			from, fromErr := version.ParseSemantic(u.from)
			to, toErr := version.ParseSemantic(u.to)
			if errors.Join(fromErr, toErr) != nil || !from.LessThan(to) || to.Minor() > from.Minor()+1 || runs < 0 {
				return errors.New("--to must be a later release than --from, by one minor at most, and --runs cannot be negative")
			}
			trials, err := u.bench(cmd.Context(), runs, planes, workers)
			return errors.Join(err, printTrials(os.Stdout, trials))
		},
	}
	u.addFlags(cmd)
	cmd.Flags().IntVar(&runs, "runs", 1, "how often to run upgraded")
	cmd.Flags().IntVar(&planes, "planes", 3, "control-plane nodes")
	cmd.Flags().IntVar(&workers, "workers", 3, "workers")
	return cmd
}

// bench returns the trials that finished. The first is the documented procedure.
func (u *upgrade) bench(ctx context.Context, runs, planes, workers int) ([]trial, error) {
	var trials []trial
	for run := range runs + 1 {
		name, procedure := fmt.Sprintf("upgraded, run %d", run), u.runUpgraded
		if run == 0 {
			name, procedure = "documented procedure", u.runDocumented
		}
		err := u.inFreshLab(ctx, planes, workers, func(l *lab.Lab) error {
			watcher := l.Watch(ctx)
			err := procedure(ctx, l)
			seen := watcher.Stop()
			if err != nil {
				return err
			}
			// A time counts only if the upgrade happened.
			for _, node := range l.Nodes() {
				if printed, err := u.awaitKubelet(ctx, l, node).CombinedOutput(); err != nil {
					return fmt.Errorf("%s is not at %s: %w: %s", node, u.to, err, printed)
				}
			}
			trials = append(trials, trial{name, seen})
			return nil
		})
		if err != nil {
			return trials, fmt.Errorf("%s: %w", name, err)
		}
	}
	return trials, nil
}

func (u *upgrade) awaitKubelet(ctx context.Context, l *lab.Lab, node string) *exec.Cmd {
	return l.Kubectl(ctx, "wait", "node/"+node, "--timeout=2m", "--for=jsonpath={.status.nodeInfo.kubeletVersion}=v"+u.to)
}

// runDocumented is "Upgrading kubeadm clusters" of kubernetes.io: one node after another, with no pauses.
func (u *upgrade) runDocumented(ctx context.Context, l *lab.Lab) error {
	for i, node := range l.Nodes() {
		kubeadm := []string{"kubeadm", "upgrade", "node"}
		if i == 0 {
			kubeadm = []string{"kubeadm", "upgrade", "apply", "--yes", "v" + u.to}
		}
		install := func(packages ...string) *exec.Cmd {
			cmd := l.SSH(ctx, node, append([]string{"sh", "-s", u.to}, packages...)...)
			cmd.Stdin = strings.NewReader(installScript)
			return cmd
		}
		for _, step := range []struct {
			name    string
			command func() *exec.Cmd
		}{
			{"install kubeadm", func() *exec.Cmd { return install("kubeadm") }},
			{"kubeadm upgrade", func() *exec.Cmd { return l.SSH(ctx, node, kubeadm...) }},
			{"drain", func() *exec.Cmd { return l.Kubectl(ctx, "drain", node, "--ignore-daemonsets", "--timeout=10m") }},
			{"install kubelet", func() *exec.Cmd { return install("kubelet", "kubectl") }},
			{"restart kubelet", func() *exec.Cmd { return l.SSH(ctx, node, "systemctl daemon-reload && systemctl restart kubelet") }},
			{"await version", func() *exec.Cmd { return u.awaitKubelet(ctx, l, node) }},
			{"await Ready", func() *exec.Cmd { return l.Kubectl(ctx, "wait", "node/"+node, "--timeout=2m", "--for=condition=Ready") }},
			{"uncordon", func() *exec.Cmd { return l.Kubectl(ctx, "uncordon", node) }},
		} {
			began := time.Now()
			if err := persist(ctx, step.command); err != nil {
				return fmt.Errorf("%s on %s: %w", step.name, node, err)
			}
			fmt.Printf("%s: %s: %.0f s\n", node, step.name, time.Since(began).Seconds())
		}
	}
	return nil
}

// persist tries again, as a person would when a command meets an API server that is restarting.
func persist(ctx context.Context, command func() *exec.Cmd) error {
	const attempts = 15
	for attempt := 1; ; attempt++ {
		printed, err := command().CombinedOutput()
		if err == nil {
			return nil
		}
		if attempt == attempts || ctx.Err() != nil {
			return fmt.Errorf("%w: %s", err, printed)
		}
		time.Sleep(2 * time.Second)
	}
}

func printTrials(out io.Writer, trials []trial) error {
	if len(trials) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\n\ttime\tspeed\tfailed web requests\tfailed API probes\tfewest web pods\tNotReady workers\tevictions\tmost etcd down\tmost API down")
	for _, trial := range trials {
		seen := trial.seen
		fmt.Fprintf(table, "%s\t%.0f s\t%.2fx\t%d of %d\t%d of %d\t%d of %d\t%d\t%d\t%d\t%d\n",
			trial.name, seen.Seconds, trials[0].seen.Seconds/seen.Seconds, seen.Web.Failed, seen.Web.Asked, seen.API.Failed, seen.API.Asked,
			seen.FewestReadyWebPods, lab.WebReplicas, len(seen.NotReadyWorkers), seen.Evictions, seen.MostEtcdMembersDown, seen.MostAPIServersDown)
	}
	return table.Flush()
}
