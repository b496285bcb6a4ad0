package cluster

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/upgraded/upgraded/internal/kube"
	"github.com/upgraded/upgraded/plugins"
	api "github.com/upgraded/upgraded/plugins/kube"
)

// A deletion timestamp is the end of the grace period. A pod that outlives it is late, and then stuck.
const (
	lateAfter  = 10 * time.Second
	stuckAfter = time.Minute
)

func checkStuckPods(ctx context.Context, env *plugins.Env) ([]plugins.Finding, error) {
	pods, err := api.Pods(ctx, env)
	drained := drainedNodes(env)
	var findings []plugins.Finding
	for i := range pods {
		pod := &pods[i]
		if pod.DeletionTimestamp == nil || !drained.Has(pod.Spec.NodeName) || time.Since(pod.DeletionTimestamp.Time) < lateAfter {
			continue
		}
		message := fmt.Sprintf("the pod is still Terminating on %s, %s after its grace period", pod.Spec.NodeName, age(pod.DeletionTimestamp.Time))
		remedy := fmt.Sprintf("on %s, see `journalctl -u kubelet` and whether `crictl ps` answers", pod.Spec.NodeName)
		if len(pod.Finalizers) > 0 {
			message += ", held by finalizer " + strings.Join(pod.Finalizers, ", ")
			remedy = "repair the controller that owns the finalizer; if it is gone for good, remove the finalizer from the pod"
		}
		// A drain does not wait for a finished pod.
		report := plugins.Warn
		if time.Since(pod.DeletionTimestamp.Time) > stuckAfter && !kube.Finished(pod) {
			report = plugins.Block
		}
		findings = append(findings, report(nameOf(pod), message, remedy))
	}
	return findings, err
}
