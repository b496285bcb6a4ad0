package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/upgraded/upgraded/internal/etcd"
	"github.com/upgraded/upgraded/internal/remote"
	"github.com/upgraded/upgraded/steps"
)

const (
	// requestGrace is how many seconds requests in flight get after the API server's listener has closed.
	requestGrace = 2
	// podGrace is the kubelet's own limit, which a server gets in full if it has audit events to flush.
	podGrace = 30

	// The statuses of hand-over.sh and restart-plane.sh.
	statusRolledBack = 3
	statusDown       = 4
)

func (r *run) handOver(node, hop string) steps.Step {
	return r.step("hand-over", node, func(ctx context.Context, watch steps.Watch) error {
		if err := r.settle(ctx, watch, node); err != nil {
			return err
		}
		config, err := r.configuration(ctx, watch)
		if err != nil {
			return err
		}
		m, err := r.inspectPlane(ctx, node)
		if err != nil {
			return err
		}
		var rendered manifests
		var group errgroup.Group
		group.Go(func() error { return r.refuseNewEdits(ctx, config, m) })
		group.Go(func() (err error) {
			rendered, err = r.render(ctx, config, m, hop, keepAll)
			return err
		})
		if err := group.Wait(); err != nil {
			return err
		}
		live := m.manifests[etcdName]
		if keepsEtcd(live, rendered[etcdName]) {
			rendered[etcdName] = live
		}
		args, err := podArguments(node, m.manifests, rendered)
		if err != nil {
			return err
		}
		err = r.disrupt(ctx, watch, node, func(members []etcd.Member) job {
			own := []string{hop, etcdAction(node, live, rendered[etcdName], members), live.etcdData()}
			return job{script: handOverScript, name: hop, args: slices.Concat(args, own, m.manifests.healthURLs())}
		})
		return rolledBack(err, node, "the old control plane", "mend the cause in ConfigMap kube-system/kubeadm-config, in --patches, or on the host")
	})
}

// refuseNewEdits repeats preflight's proof, since a halt or a pause may have lasted days.
func (r *run) refuseNewEdits(ctx context.Context, config configuration, m machine) error {
	edits, err := r.handEdits(ctx, config, m)
	for _, edit := range edits {
		if f := edit.finding(); !r.request.Waivers.Cover(f.Check, f.Subject) {
			return &steps.Blocker{Reason: steps.ReasonNeedsConsent, Cause: m.node + ": " + f.Message, Remedy: fmt.Sprintf("%s (--waive %s:%s)", f.Remedy, f.Check, f.Subject)}
		}
	}
	return err
}

// podArguments are those that hand-over.sh and restart-plane.sh begin with.
func podArguments(node string, stopping, starting manifests) ([]string, error) {
	_, port, err := net.SplitHostPort(stopping[apiServerName].apiAddress())
	if err != nil {
		return nil, fmt.Errorf("read the API server's port on %s: %w", node, err)
	}
	urls := starting.healthURLs()
	if urls == nil || stopping.healthURLs() == nil {
		return nil, fmt.Errorf("a component on %s has no HTTP probe to be judged by; abort, and start again with --control-plane kubeadm", node)
	}
	grace := requestGrace
	if stopping[apiServerName].batchesAudit() {
		grace = podGrace
	}
	return append([]string{node, port, strconv.Itoa(grace)}, urls...), nil
}

// keepsEtcd is true for a member that is newer than kubeadm's, or already as kubeadm would have it.
func keepsEtcd(live, rendered manifest) bool {
	running, _ := imageVersion(live.container().Image)
	offered, _ := imageVersion(rendered.container().Image)
	return older(offered, running) || live.container().Image == rendered.container().Image && len(differences(live, rendered, false)) == 0
}

// etcdAction says what hand-over.sh may do to the member. The old program can open the data only until
// the whole cluster has moved to the new minor.
func etcdAction(node string, live, next manifest, members []etcd.Member) string {
	running, _ := imageVersion(live.container().Image)
	offered, _ := imageVersion(next.container().Image)
	anotherIsOld := slices.ContainsFunc(members, func(m etcd.Member) bool { return m.Node != node && minor(m.Version) == minor(running) })
	switch {
	case live.Pod == next.Pod:
		return "keep"
	case minor(running) == minor(offered) || anotherIsOld:
		return "replace-or-revert"
	case len(members) == 1:
		return "replace-with-copy"
	}
	return "replace"
}

// rolledBack explains a job that put back what it had replaced.
func rolledBack(err error, node, what, remedy string) error {
	var exit *remote.ExitError
	if !errors.As(err, &exit) {
		return err
	}
	switch exit.Status {
	case statusRolledBack:
		return &steps.Blocker{Reason: steps.ReasonRolledBack, Cause: fmt.Sprintf("on %s, %s; %s is serving again", node, gist(exit.Tail), what), Remedy: remedy}
	case statusDown:
		return &steps.Blocker{
			Reason: steps.ReasonAPIUnavailable,
			Cause:  fmt.Sprintf("on %s, %s; %s was put back, and has not come up either", node, gist(exit.Tail), what),
			Remedy: "read /var/log/pods and the kubelet's journal there; if the cluster cannot be repaired, use upgraded restore",
		}
	}
	return err
}
