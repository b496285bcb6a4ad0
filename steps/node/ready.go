package node

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/upgraded/upgraded/internal/kube"
	"github.com/upgraded/upgraded/steps"
)

// AwaitReady returns once the node is Ready with a kubelet at version, and its DaemonSet pods are ready.
//
// A kubelet posts its version and its conditions in one patch. So beside the new version,
// Ready is the new kubelet's own word, and no clocks need comparing.
func (c *Cluster) AwaitReady(ctx context.Context, watch steps.Watch, name, version string) error {
	view := c.View.Follow()
	defer view.Stop()
	wait := readiness{Cluster: c, watch: watch, version: version, restarts: restarts{}}
	for read := time.Now(); ; {
		if err := c.syncView(ctx, watch); err != nil {
			return err
		}
		node, pods := view.Node(name), view.PodsOn(name)
		blocker, certain := wait.judge(node, pods)
		if blocker == nil || certain || node == nil || time.Since(read) >= recheckEvery {
			var err error
			if node, err = c.getNode(ctx, watch, name); err != nil {
				return err
			}
			if pods, err = c.getPods(ctx, watch, name); err != nil {
				return err
			}
			if blocker, certain = wait.judge(node, pods); certain {
				return blocker
			}
			if blocker == nil {
				return nil
			}
			read = time.Now()
		}
		watch.Waiting(*blocker)
		if err := await(ctx, view.Changed(), recheckEvery); err != nil {
			return fmt.Errorf("wait for %s: %w", name, err)
		}
	}
}

// readiness is what one AwaitReady has seen so far.
type readiness struct {
	*Cluster
	watch    steps.Watch
	version  string
	restarts restarts
	// best is the most that has been ready at once: the node, plus its DaemonSet pods. Only a new best is progress.
	best int
}

func (r *readiness) judge(node *corev1.Node, pods []*corev1.Pod) (blocker *steps.Blocker, certain bool) {
	if node == nil {
		return notReady("the node", "is not registered"), false
	}
	if running := node.Status.NodeInfo.KubeletVersion; release(running) != release(r.version) {
		return notReady(node.Name, fmt.Sprintf("reports kubelet %s, not %s", running, r.version)), false
	}
	if ready := readyCondition(node); ready.Status != corev1.ConditionTrue {
		return notReady(node.Name, strings.TrimSuffix("is not Ready: "+ready.Message, ": ")), false
	}
	score := 1
	for _, pod := range pods {
		if !kube.OfDaemonSet(pod) {
			continue
		}
		if kube.PodReady(pod) {
			score++
		} else if !r.Baseline.excuses(pod) && !r.Waivers.Cover(WorkloadsCheck, kube.Workload(pod)) {
			if found, sure := r.restarts.judge(pod); blocker == nil || sure && !certain {
				found.Cause = fmt.Sprintf("on %s, %s", node.Name, found.Cause)
				found.Remedy += orWaive(kube.Workload(pod))
				blocker, certain = &found, sure
			}
		}
	}
	if score > r.best {
		r.best = score
		r.watch.Progress(fmt.Sprintf("%s is Ready at %s; DaemonSet pods ready: %d", node.Name, r.version, score-1))
	}
	return blocker, certain
}

func notReady(node, what string) *steps.Blocker {
	return &steps.Blocker{Reason: steps.ReasonNodeNotReady, Cause: node + " " + what, Remedy: "see `journalctl -u kubelet` on " + node}
}

// release reduces "v1.34.3+build" to "1.34.3".
func release(version string) string {
	version, _, _ = strings.Cut(strings.TrimPrefix(version, "v"), "+")
	return version
}

// readyCondition returns the zero condition if the node has none.
func readyCondition(node *corev1.Node) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return corev1.NodeCondition{}
}
