package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/upgraded/upgraded/internal/probe"
	"github.com/upgraded/upgraded/internal/remote"
	"github.com/upgraded/upgraded/steps"
	"github.com/upgraded/upgraded/steps/node"
)

// abortPatience is how long an abort waits for the API, or for a node to prove itself, before it lists that as left.
const abortPatience = 20 * time.Second

// removeMarks ends a run. Only a node that was excluded in mid-run can still carry the taint.
func (r *run) removeMarks() steps.Step {
	return r.step("remove-marks", "", func(ctx context.Context, watch steps.Watch) error {
		_, err := r.sweep(ctx, watch)
		return err
	})
}

// sweep removes the run's probes, taints and stale annotations, and returns the nodes that it has cordoned.
func (r *run) sweep(ctx context.Context, watch steps.Watch) (cordoned []*corev1.Node, err error) {
	var nodes []*corev1.Node
	err = await(ctx, watch, func() *steps.Blocker {
		err := probe.Sweep(ctx, r.api)
		if err == nil {
			nodes, err = listNodes(ctx, r.api)
		}
		return apiTrouble(err)
	})
	if err != nil {
		return nil, err
	}
	for _, n := range nodes {
		if node.TaintedByUs(n) {
			if err := r.nodes.Untaint(ctx, watch, n.Name); err != nil {
				return nil, err
			}
		}
		if node.CordonedByUs(n) {
			cordoned = append(cordoned, n)
		} else if node.AnnotatedByUs(n) {
			// This leaves another's cordon alone.
			if err := r.nodes.Uncordon(ctx, watch, n.Name); err != nil {
				return nil, err
			}
		}
	}
	return cordoned, nil
}

func (c *cluster) Abort(ctx context.Context, stored steps.Run, watch steps.Watch) ([]string, error) {
	r, err := c.newPartialRun(stored)
	if err != nil {
		return nil, err
	}
	machines, left := r.mendHosts(ctx, watch)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	left = append(left, r.versionsLeft(machines)...)

	patient, cancel := context.WithTimeout(ctx, abortPatience+time.Duration(len(r.Due))*time.Second)
	defer cancel()
	cordoned, err := r.sweep(patient, watch)
	if err != nil {
		return append(left, "the API did not answer, so nodes may keep this run's cordon and taint; the next start removes them"), ctx.Err()
	}
	for _, n := range cordoned {
		if why := r.unfit(ctx, watch, n.Name, machines); why != "" {
			left = append(left, fmt.Sprintf("node %s stays cordoned: %s; the next start finishes it", n.Name, why))
		} else if err := r.nodes.Uncordon(ctx, watch, n.Name); err != nil {
			return left, err
		}
	}
	return left, nil
}

// mendHosts lets each host's running job finish, restores its holds, and reports the host as it then is.
func (r *run) mendHosts(ctx context.Context, watch steps.Watch) (machines map[string]machine, left []string) {
	var mu sync.Mutex
	machines = map[string]machine{}
	_ = r.eachNode(ctx, r.included(), func(ctx context.Context, n steps.Node) error {
		// A job's follower would wait for a dead host, so the host must answer first.
		m, err := inspect(ctx, r.hostOf[n.Name])
		if !errors.Is(err, remote.ErrConnection) {
			if err = r.settle(ctx, watch, n.Name); err == nil {
				err = r.change(ctx, watch, n.Name, job{script: mendScript})
			}
			if err == nil {
				m, err = inspect(ctx, r.hostOf[n.Name])
			}
		}
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			left = append(left, fmt.Sprintf("node %s was not tidied, so check apt-mark showhold there and remove %s: %v", n.Name, remote.WorkDir, err))
		} else {
			machines[n.Name] = m
			watch.Progress("tidied " + n.Name)
		}
		return nil
	})
	slices.Sort(left)
	return machines, left
}

// versionsLeft says how far the cluster got, unless it is as it was.
func (r *run) versionsLeft(machines map[string]machine) []string {
	var left []string
	for _, p := range r.Planes {
		m, known := machines[p.Node]
		if !known {
			continue
		}
		if m.manifests.complete() != nil {
			left = append(left, fmt.Sprintf("THE CONTROL PLANE ON %s IS DOWN, since it lacks manifests; if a restore removed them, run upgraded restore again", p.Node))
		} else if _, newest, _ := m.manifests.versions(); newest != p.Newest {
			left = append(left, fmt.Sprintf("the control plane on %s stays at %s", p.Node, newest))
		}
	}
	upgraded := 0
	for _, n := range r.included() {
		if n.Version != r.Spec.To && machines[n.Name].packages.Kubelet == r.Spec.To {
			upgraded++
		}
	}
	if upgraded > 0 {
		left = append(left, fmt.Sprintf("%d of %d nodes stay at kubelet %s", upgraded, len(r.Spec.Nodes), r.Spec.To))
	}
	return left
}

// unfit says why a cordoned node must not take pods: it is neither untouched nor proven.
func (r *run) unfit(ctx context.Context, watch steps.Watch, name string, machines map[string]machine) string {
	m, known := machines[name]
	if !known {
		return "its host could not be looked at"
	}
	found := r.found(name)
	if m.packages.Kubelet == found.Version && found.Version != r.Spec.To {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, abortPatience)
	defer cancel()
	if r.awaitNode(name).Run(ctx, watch) != nil || r.gateNode(name).Run(ctx, watch) != nil {
		return "its kubelet was changed, and it has not passed its gates"
	}
	return ""
}

func (c *cluster) Running(ctx context.Context) []string {
	var mu sync.Mutex
	var running []string
	_ = remote.Each(ctx, c.nodeHosts(), func(ctx context.Context, host remote.Host) error {
		c.mu.Lock()
		used := c.claimed[host.Name()]
		c.mu.Unlock()
		if !used {
			return nil
		}
		said, err := ask(ctx, host, runningScript, nil)
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			running = append(running, host.Name()+": not known, as the host does not answer")
		} else if said["units"] != "" {
			running = append(running, host.Name()+": "+said["units"])
		}
		return nil
	})
	slices.Sort(running)
	return running
}
