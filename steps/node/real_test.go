//go:build lab

package node

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/upgraded/upgraded/internal/kube"
	"github.com/upgraded/upgraded/steps"
	"github.com/upgraded/upgraded/test/apiserver"
)

// TestDrainAgainstARealControlPlane has real evictions, budgets and ReplicaSets. Only the scheduler and the kubelets are played.
func TestDrainAgainstARealControlPlane(t *testing.T) {
	server := apiserver.Start(t, "1.34.3")
	server.StartControllers(t, "deployment", "replicaset", "disruption")
	kubeconfig, err := os.ReadFile(server.Kubeconfig)
	must(t, err)
	api, err := kube.New(kubeconfig, []kube.Server{{Node: "cp1", Address: strings.TrimPrefix(server.Config.Host, "https://")}})
	must(t, err)
	defer api.Close()
	c, watch := &Cluster{API: api, View: kube.NewView(api)}, &recorder{}
	defer c.View.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	created := func(_ metav1.Object, err error) { t.Helper(); must(t, err) }
	deploy := func(app string, replicas int32, node string) {
		labels := map[string]string{"app": app}
		created(api.AppsV1().Deployments("default").Create(ctx, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: app}, Spec: appsv1.DeploymentSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "c", Image: "none"}}}},
		}}, metav1.CreateOptions{}))
	}
	protect := func(name string, maxUnavailable int32) {
		created(api.PolicyV1().PodDisruptionBudgets("default").Create(ctx, &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: policyv1.PodDisruptionBudgetSpec{
			MaxUnavailable: new(intstr.FromInt32(maxUnavailable)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
		}}, metav1.CreateOptions{}))
	}
	until := func(condition func() bool) {
		t.Helper()
		must(t, wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) { return condition(), nil }))
	}
	for _, name := range []string{"w1", "w2"} {
		created(api.CoreV1().Nodes().Create(ctx, newNode(name), metav1.CreateOptions{}))
	}
	must(t, c.View.Sync(ctx))
	fewestReady := make(chan int, 1)
	playing, stopPlaying := context.WithCancel(ctx)
	defer stopPlaying()
	go func() { fewestReady <- playNodes(playing, c) }()
	deploy("web", 6, "")
	deploy("dns", 2, "")
	deploy("pinned", 1, "w1")
	protect("web", 1)
	until(func() bool {
		budget := c.View.Budget("default", "web")
		return budget != nil && budget.Room() == 1 && len(c.View.PodsOn("w1")) == 9
	})
	c.Baseline, err = c.TakeBaseline(ctx)
	must(t, err)

	must(t, c.Taint(ctx, watch, []string{"w1", "w2"}))
	for range 2 {
		began := time.Now()
		must(t, c.Drain(ctx, watch, "w1"))
		t.Logf("drained in %s", time.Since(began))
	}
	must(t, c.AwaitWorkloads(ctx, watch))
	if left := c.View.PodsOn("w1"); len(left) != 1 || kube.Workload(left[0]) != "default/pinned" {
		t.Errorf("%d pods are left; want the pinned one", len(left))
	}
	must(t, c.AwaitReady(ctx, watch, "w1", "1.33.4"))
	must(t, c.Uncordon(ctx, watch, "w1"))
	if node, err := c.getNode(ctx, watch, "w1"); err != nil || node.Spec.Unschedulable || TaintedByUs(node) || len(node.Annotations) > 0 {
		t.Errorf("w1 is left as %v, %v", node, err)
	}

	protect("second", 0)
	until(func() bool { return c.View.Budget("default", "second") != nil })
	wantBlocker(t, c.Drain(ctx, watch, "w2"), steps.ReasonEvictionDenied, "default/second, default/web")
	must(t, api.PolicyV1().PodDisruptionBudgets("default").Delete(ctx, "web", metav1.DeleteOptions{}))
	drained := make(chan error, 1)
	go func() { drained <- c.Drain(ctx, watch, "w2") }()
	until(func() bool {
		return strings.Contains(watch.last().Cause, "default/second: 6 of 6 pods are healthy, and it needs 6")
	})
	if evidence := fmt.Sprint(c.ExplainDrain(ctx, "w2")); !strings.Contains(evidence, "budget default/second") || strings.Contains(evidence, "cannot be read") {
		t.Errorf("the evidence is %s", evidence)
	}
	stopPlaying()
	if fewest := <-fewestReady; fewest != 5 {
		t.Errorf("at worst %d web pods were ready; want 5", fewest)
	}
	cancel()
	if err := <-drained; err == nil {
		t.Error("w2 was drained past a shut budget")
	}
}

// playNodes binds, starts and stops pods with no delay. It returns the fewest web pods that were ready after all had been.
func playNodes(ctx context.Context, c *Cluster) (fewest int) {
	pods := c.API.CoreV1().Pods("default")
	for fewest = -1; ; {
		changed, ready := c.View.Changed(), 0
		// A call that fails has met a newer pod, which is then played.
		for pod := range c.View.Pods() {
			switch {
			case pod.DeletionTimestamp != nil:
				_ = pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
			case pod.Spec.NodeName == "":
				target := corev1.ObjectReference{Name: "w1"}
				if c.View.Node("w1").Spec.Unschedulable {
					target.Name = "w2"
				}
				_ = pods.Bind(ctx, &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: target}, metav1.CreateOptions{})
			case !kube.PodReady(pod):
				_, _ = pods.Patch(ctx, pod.Name, "application/merge-patch+json",
					[]byte(`{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`), metav1.PatchOptions{}, "status")
			case pod.Labels["app"] == "web":
				ready++
			}
		}
		if fewest < 0 && ready == 6 || ready < fewest {
			fewest = ready
		}
		if await(ctx, changed, time.Second) != nil {
			return fewest
		}
	}
}
