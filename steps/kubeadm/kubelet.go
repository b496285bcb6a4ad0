package kubeadm

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/upgraded/upgraded/internal/etcd"
	"github.com/upgraded/upgraded/steps"
)

// restartLoop is how many restarts by systemd make it certain that a kubelet will not stay up.
const restartLoop = 2

func (r *run) taintNodes(nodes []string) steps.Step {
	return r.step("taint-nodes", "", func(ctx context.Context, watch steps.Watch) error {
		if len(nodes) < 2 {
			return nil
		}
		return r.nodes.Taint(ctx, watch, nodes)
	})
}

func (r *run) cordonNode(node string) steps.Step {
	return r.step("cordon-node", node, func(ctx context.Context, watch steps.Watch) error {
		// A fault in the control plane should find as many nodes in service as can be.
		if err := r.awaitControlPlane(ctx, watch, ""); err != nil {
			return err
		}
		return r.nodes.Cordon(ctx, watch, node)
	})
}

func (r *run) drainNode(node string) steps.Step {
	s := r.step("drain-node", node, func(ctx context.Context, watch steps.Watch) error { return r.drain(ctx, watch, node) })
	s.drains = true
	return s
}

func (r *run) drain(ctx context.Context, watch steps.Watch, node string) error {
	if r.skipsDrain(r.found(node)) {
		return r.nodes.Cordon(ctx, watch, node)
	}
	if err := r.awaitWatchers(ctx, watch, node); err != nil {
		return err
	}
	return r.nodes.Drain(ctx, watch, node)
}

// skipsDrain allows the documented shortcut, which is for patches alone: a new minor may restart every container.
func (r *run) skipsDrain(n steps.Node) bool {
	return r.request.SkipPatchDrain && minor(n.Version) == minor(r.Spec.To)
}

func (r *run) upgradeKubelet(node string) steps.Step {
	s := r.step("upgrade-kubelet", node, func(ctx context.Context, watch steps.Watch) error {
		if err := r.settle(ctx, watch, node); err != nil {
			return err
		}
		_, isPlane := r.plane(node)
		if isPlane {
			// An interrupted restart may have left this the only API server, and still starting.
			if err := r.awaitControlPlane(ctx, watch, node); err != nil {
				return err
			}
		}
		// Someone may have uncordoned the node during a halt.
		if err := r.drain(ctx, watch, node); err != nil {
			return err
		}
		if err := r.awaitAPIServers(ctx, watch, r.Spec.To); err != nil {
			return err
		}
		if !isPlane {
			if err := r.retryKubeadm(ctx, watch, node, r.nodeCommand(r.Spec.To, false)); err != nil {
				return err
			}
		}
		if err := r.change(ctx, watch, node, job{script: installScript, args: []string{r.Spec.To}}); err != nil {
			return err
		}
		if isPlane {
			return r.restartPlane(ctx, watch, node)
		}
		return r.change(ctx, watch, node, job{script: restartKubeletScript})
	})
	s.drains = true
	return s
}

func (r *run) restartPlane(ctx context.Context, watch steps.Watch, node string) error {
	m, err := r.inspectPlane(ctx, node)
	if err != nil {
		return err
	}
	restart := job{script: restartKubeletScript}
	if args, err := podArguments(node, m.manifests, m.manifests); err == nil && m.hasCurl {
		restart = job{script: restartPlaneScript, args: append(args, r.Spec.To)}
	}
	err = r.disrupt(ctx, watch, node, func([]etcd.Member) job { return restart })
	return rolledBack(err, node, "the old kubelet", "mend what the kubelet's journal names")
}

func (r *run) awaitNode(node string) steps.Step {
	return r.step("await-node", node, func(ctx context.Context, watch steps.Watch) error {
		if err := r.awaitKubelet(ctx, watch, node, r.Spec.To); err != nil {
			return err
		}
		if err := r.renewKubeProxy(ctx, watch, node); err != nil {
			return err
		}
		if _, isPlane := r.plane(node); isPlane {
			// The new kubelet may have restarted the static pods while the Node still read Ready.
			return r.awaitSteady(ctx, watch)
		}
		return nil
	})
}

// awaitKubelet waits for the Node, and gives up early on a kubelet that keeps exiting.
func (r *run) awaitKubelet(ctx context.Context, watch steps.Watch, node, version string) error {
	waiting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		first := -1
		for ticks := time.Tick(3 * time.Second); ; {
			select {
			case <-waiting.Done():
				return
			case <-ticks:
			}
			kubelet, err := r.kubeletState(waiting, node)
			if err != nil {
				continue
			}
			if first < 0 || kubelet.restarts < first {
				first = kubelet.restarts
			}
			if kubelet.restarts >= first+restartLoop {
				stop(&steps.Blocker{
					Reason: steps.ReasonKubeletDown,
					Cause:  fmt.Sprintf("the kubelet on %s keeps exiting: %s", node, gist(kubelet.journal)),
					Remedy: "mend what its journal names",
				})
			}
		}
	}()
	err := r.nodes.AwaitReady(waiting, watch, node, version)
	if err != nil && ctx.Err() == nil && waiting.Err() != nil {
		return context.Cause(waiting)
	}
	return err
}

func (r *run) uncordonNode(node string) steps.Step {
	return r.step("uncordon-node", node, func(ctx context.Context, watch steps.Watch) error { return r.nodes.Uncordon(ctx, watch, node) })
}

type kubeletState struct {
	restarts               int
	unit, process, journal string
}

func (r *run) kubeletState(ctx context.Context, node string) (kubeletState, error) {
	said, err := ask(ctx, r.hostOf[node], kubeletStateScript, nil)
	restarts, _ := strconv.Atoi(said["restarts"]) // systemd before 235 does not count them
	return kubeletState{restarts: restarts, unit: strings.TrimSpace(said["unit"]), process: said["process"], journal: said["journal"]}, err
}

func (k kubeletState) evidence(node string) steps.Evidence {
	text := k.unit
	if k.process != "" {
		text += "; process state " + k.process
	}
	return steps.Evidence{Title: "the kubelet on " + node, Text: text + "\n" + k.journal}
}
