package node

import (
	"context"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/upgraded/upgraded/plugins/finding"
	"github.com/upgraded/upgraded/steps"
)

func deployment(name string, replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Spec: appsv1.DeploymentSpec{Replicas: &replicas}}
}

func (f *fixture) takeBaseline() {
	var err error
	f.Baseline, err = f.TakeBaseline(f.t.Context())
	must(f.t, err)
}

func (f *fixture) awaitReady(version string) call {
	return f.start(func(ctx context.Context) error { return f.AwaitReady(ctx, f.watch, "w1", version) })
}

func (f *fixture) awaitWorkloads(ctx context.Context) error { return f.AwaitWorkloads(ctx, f.watch) }

func TestAwaitReadyNeedsTheNewKubeletAndItsDaemons(t *testing.T) {
	inFixture(t, func(f *fixture) {
		f.takeBaseline()
		f.put(newPod("proxy-1", "w1", daemon, starting))
		f.put(newPod("newcomer-1", "w1", daemon, starting))
		wait := f.awaitReady("1.34.3")
		wait.waits(steps.ReasonNodeNotReady, "w1 reports kubelet v1.33.4, not 1.34.3")
		f.changeNode("w1", func(n *corev1.Node) {
			n.Status.NodeInfo.KubeletVersion = "v1.34.3"
			n.Status.Conditions[0].Status, n.Status.Conditions[0].Message = corev1.ConditionFalse, "no CNI"
		})
		wait.waits(steps.ReasonNodeNotReady, "w1 is not Ready: no CNI")
		f.changeNode("w1", func(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionTrue })
		wait.waits(steps.ReasonWorkloads, "shop/proxy-1 is not ready")
		f.put(newPod("proxy-1", "w1", daemon))
		must(f.t, wait.ends())
	}, newPod("proxy-1", "w1", daemon), newPod("broken-1", "w1", daemon, crashed(900)), newPod("proxy-2", "w2", daemon, starting))
}

func TestACrashLoopIsCertainAfterThreeWitnessedRestarts(t *testing.T) {
	inFixture(t, func(f *fixture) {
		f.takeBaseline()
		f.put(newPod("proxy-1", "w1", daemon, crashed(40)))
		wait := f.awaitReady("1.33.4")
		f.put(newPod("proxy-1", "w1", daemon, crashed(42)))
		wait.waits(steps.ReasonCrashLoop, "restarted 42 times")
		f.put(newPod("proxy-1", "w1", daemon, crashed(43)))
		wantBlocker(f.t, wait.ends(), steps.ReasonCrashLoop, "logs proxy-1 -c main --previous")
		f.Waivers = finding.Waivers{{Check: WorkloadsCheck, Subject: "shop/proxy"}}
		must(f.t, f.awaitReady("1.33.4").ends())
	}, newPod("proxy-1", "w1", daemon))
}

func TestAwaitWorkloadsAsksForNoMoreThanThereWas(t *testing.T) {
	inFixture(t, func(f *fixture) {
		f.takeBaseline()
		for _, pod := range []string{"cart-2", "deleted-1", "shrunk-2"} {
			f.remove(pod)
		}
		f.put(newPod("cart-3", "w2", starting))
		f.put(newPod("newcomer-1", "w2", starting))
		time.Sleep(time.Millisecond)
		wait := f.start(f.awaitWorkloads)
		wait.waits(steps.ReasonWorkloads, "Deployment shop/cart has 1 ready pods and needs 2: pod shop/cart-3 is not ready")
		f.put(newPod("cart-3", "w2"))
		must(f.t, wait.ends())

		f.put(newPod("cart-3", "w2", crashed(1)))
		time.Sleep(time.Millisecond)
		wait = f.start(f.awaitWorkloads)
		f.put(newPod("cart-3", "w2", crashed(4)))
		wantBlocker(f.t, wait.ends(), steps.ReasonCrashLoop, "--waive workloads:shop/cart")
	}, newPod("cart-1", "w1"), newPod("cart-2", "w1"), deployment("cart", 9), newPod("deleted-1", "w1"),
		newPod("shrunk-1", "w1"), newPod("shrunk-2", "w1"), deployment("shrunk", 1),
		newPod("broken-1", "w1"), newPod("broken-2", "w1", crashed(900)), deployment("broken", 2))
}

func TestAwaitMovedLeavesOtherDrainsTheirOwnPods(t *testing.T) {
	inFixture(t, func(f *fixture) {
		f.takeBaseline()
		must(f.t, f.drain(f.t.Context()))
		must(f.t, f.Drain(f.t.Context(), f.watch, "w2"))
		awaitMoved := func(node string) call {
			return f.start(func(ctx context.Context) error { return f.AwaitMoved(ctx, f.watch, node) })
		}
		wait := awaitMoved("w1")
		wait.waits(steps.ReasonWorkloads, "shop/cart has 1 ready pods")
		f.put(newPod("cart-4", "w3"))
		must(f.t, wait.ends())
		wait = awaitMoved("w2")
		wait.waits(steps.ReasonWorkloads, "shop/cart has 2 ready pods")
		f.put(newPod("cart-5", "w3"))
		wait.waits(steps.ReasonWorkloads, "shop/mail has 0 ready pods")
	}, newPod("cart-1", "w1"), newPod("cart-2", "w2"), newPod("cart-3", "w3"), newPod("mail-1", "w2"), deployment("cart", 3), deployment("mail", 1))
}

func TestPodsOnAnExcludedNodeAreExcusedAndExcuseNoOthers(t *testing.T) {
	daemonSet := func(name string, desired int32) *appsv1.DaemonSet {
		return &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: desired}}
	}
	inFixture(t, func(f *fixture) {
		f.takeBaseline()
		f.Excluded = sets.New("w2")
		f.put(newPod("proxy-2", "w2", daemon, starting))
		f.put(newPod("cart-2", "w2", starting, func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Now()) }))
		f.put(newPod("logs-1", "w1", daemon, starting))
		f.put(newPod("proxy-1", "w1", daemon, starting))
		time.Sleep(time.Millisecond)
		wait := f.start(f.awaitWorkloads)
		wait.waits(steps.ReasonWorkloads, "shop/logs has 0 ready pods and needs 1: pod shop/logs-1")
		f.put(newPod("logs-1", "w1", daemon))
		wait.waits(steps.ReasonWorkloads, "shop/proxy has 0 ready pods and needs 1: pod shop/proxy-1")
		f.put(newPod("proxy-1", "w1", daemon))
		wait.waits(steps.ReasonWorkloads, "shop/cart has 1 ready pods and needs 2")
		f.put(newPod("cart-3", "w1"))
		must(f.t, wait.ends())
	}, newPod("proxy-1", "w1", daemon), newPod("proxy-2", "w2", daemon), daemonSet("proxy", 2),
		newPod("logs-1", "w1", daemon), newPod("logs-2", "w2", daemon, starting), daemonSet("logs", 2),
		newPod("cart-1", "w1"), newPod("cart-2", "w2"), deployment("cart", 2))
}
