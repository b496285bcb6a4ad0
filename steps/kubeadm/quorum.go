package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/upgraded/upgraded/internal/etcd"
	"github.com/upgraded/upgraded/internal/kube"
	"github.com/upgraded/upgraded/steps"
)

// steadyReadings is how many good readings in a row prove that a restarted node stays up.
const steadyReadings = 3

// controlPlaneTrouble asks each etcd member and API server directly, apart from those on node except.
func (r *run) controlPlaneTrouble(ctx context.Context, except string) ([]etcd.Member, *steps.Blocker) {
	var asking sync.WaitGroup
	unready := make([]error, len(r.Planes))
	for i, p := range r.Planes {
		if p.Node != except {
			asking.Go(func() {
				if _, err := r.api.Ask(ctx, p.Node, "/readyz"); err != nil {
					unready[i] = fmt.Errorf("the API server on %s is not ready: %w", p.Node, err)
				}
			})
		}
	}
	members := r.etcd.Status(ctx)
	asking.Wait()
	before := ""
	if except != "" {
		before = "the control plane on " + except + " cannot be stopped yet: "
	}
	if err := etcd.Healthy(members, except); err != nil {
		return nil, &steps.Blocker{Reason: steps.ReasonEtcdUnhealthy, Cause: before + err.Error(), Remedy: "repair that etcd member"}
	}
	if err := errors.Join(unready...); err != nil {
		return nil, &steps.Blocker{Reason: steps.ReasonAPIUnavailable, Cause: before + err.Error(), Remedy: "repair that API server"}
	}
	return members, nil
}

// awaitControlPlane returns when every etcd member and API server, apart from those on node except, is healthy.
func (r *run) awaitControlPlane(ctx context.Context, watch steps.Watch, except string) error {
	_, err := r.healthyMembers(ctx, watch, except)
	return err
}

func (r *run) healthyMembers(ctx context.Context, watch steps.Watch, except string) (members []etcd.Member, err error) {
	err = await(ctx, watch, func() (trouble *steps.Blocker) {
		members, trouble = r.controlPlaneTrouble(ctx, except)
		return trouble
	})
	return members, err
}

func (r *run) awaitSteady(ctx context.Context, watch steps.Watch) error {
	return await(ctx, watch, func() *steps.Blocker {
		for reading := 1; ; reading++ {
			if _, trouble := r.controlPlaneTrouble(ctx, ""); trouble != nil || reading == steadyReadings {
				return trouble
			}
			time.Sleep(100 * time.Millisecond)
		}
	})
}

// controllersStopped is the progress that scripts/lib/pods.sh reports once their processes are gone.
const controllersStopped = "stopped the controller manager and the scheduler"

// disrupt runs a job that may stop a node's etcd member and API server. It is the only way that they are stopped:
// it starts when all others are healthy, and returns when this node's are again.
// No job may be running on the host, or what is read here could be stale before it is used.
func (r *run) disrupt(ctx context.Context, watch steps.Watch, node string, describe func([]etcd.Member) job) error {
	var members []etcd.Member
	err := await(ctx, watch, func() (trouble *steps.Blocker) {
		if members, trouble = r.controlPlaneTrouble(ctx, node); trouble != nil {
			return trouble
		}
		if err := r.moveLeader(ctx, members, node); err != nil {
			return &steps.Blocker{Reason: steps.ReasonEtcdUnhealthy, Cause: err.Error(), Remedy: "repair etcd"}
		}
		return nil
	})
	if err != nil {
		return err
	}
	r.watchersBack.Store(false)
	undo := r.api.Avoid(node)
	defer undo()

	// The controllers exit without giving up their leases, and budgets would go unattended until those expire.
	leases := r.leasesOn(ctx, node)
	var releasing sync.WaitGroup
	defer releasing.Wait()
	j := describe(members)
	j.heard = func(progress string) {
		if progress != controllersStopped {
			return
		}
		for name, identity := range leases {
			releasing.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
				defer cancel()
				_ = kube.Release(ctx, r.api, name, identity) // then it expires, as it would have
			})
		}
	}
	if err := r.change(ctx, watch, node, j); err != nil {
		return err
	}
	r.restarted = node
	return r.awaitSteady(ctx, watch)
}

func (r *run) moveLeader(ctx context.Context, members []etcd.Member, from string) error {
	if !slices.ContainsFunc(members, func(m etcd.Member) bool { return m.Node == from && m.Leader }) {
		return nil
	}
	heir := ""
	for _, m := range members {
		if m.Node != from && m.Node != "" && !m.Learner && (heir == "" || m.Node == r.restarted) {
			heir = m.Node
		}
	}
	if heir == "" {
		return nil
	}
	return r.etcd.MoveLeader(ctx, from, heir)
}

// leasesOn returns the identities under which the node's controllers lead, by lease.
func (r *run) leasesOn(ctx context.Context, node string) map[string]string {
	own, _ := r.plane(node)
	// With a namesake, the holder could be a process that is still alive.
	if slices.ContainsFunc(r.Planes, func(p plane) bool { return p.Node != node && p.Hostname == own.Hostname }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	held := map[string]string{}
	for _, name := range []string{managerName, schedulerName} {
		identity, err := kube.Holder(ctx, r.api, name)
		if cut := strings.LastIndex(identity, "_"); err == nil && cut > 0 && identity[:cut] == own.Hostname {
			held[name] = identity
		}
	}
	return held
}

// leadersLast takes the node whose controllers lead last, so that leadership moves once, to a node that is done.
type leadersLast struct {
	run *run
	// drains puts nodes with pods to move later still.
	drains bool
}

func (l leadersLast) Pick(ctx context.Context, waiting, _ []string) string {
	weight := map[string]int{}
	for _, node := range waiting {
		leases := l.run.leasesOn(ctx, node)
		weight[node] = len(leases)
		if leases[managerName] != "" {
			weight[node] += 2
		}
		// Pods that the add-ons' rollout is replacing will have left by a later turn.
		if l.drains && l.run.view.Sync(ctx) == nil && slices.ContainsFunc(l.run.view.PodsOn(node), kube.Moves) {
			weight[node] += 4
		}
	}
	return slices.MinFunc(waiting, func(a, b string) int { return weight[a] - weight[b] })
}
