package node

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestPickerFollowsTheCluster(t *testing.T) {
	shut := newBudget("disk", "disk", 0)
	shut.Status.ExpectedPods = shut.Status.DesiredHealthy
	big := func(p *corev1.Pod) {
		p.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("2")}}}}
	}
	inFixture(t, func(f *fixture) {
		picker := f.Picker()
		want := func(want, why string, waiting string, inFlight ...string) {
			f.t.Helper()
			synctest.Wait()
			if got := picker.Pick(f.t.Context(), []string{waiting}, inFlight); got != want {
				f.t.Errorf("picked %q; want %q, since %s", got, want, why)
			}
		}
		setCPU := func(cpu string) {
			f.changeNode("spare", func(n *corev1.Node) {
				n.Status.Allocatable = corev1.ResourceList{"cpu": resource.MustParse(cpu), "pods": resource.MustParse("110")}
			})
		}
		setCPU("4")
		want("", "w1 needs the budget", "w2", "w1")
		f.remove("cart-1")
		want("w2", "the budget is free", "w2", "w1")
		setCPU("1")
		want("", "its pod has nowhere to go", "w2", "w1")
		setCPU("4")
		want("storage", "nothing is in flight", "storage")
		f.remove("disk-1")
		want("", "storage goes alone", "w2", "storage")
	}, newNode("spare"), newNode("storage"), newBudget("cart", "cart", 1), shut,
		newPod("cart-1", "w1"), newPod("cart-2", "w2", big), newPod("disk-1", "storage"))
}

func TestPickerNoticesBudgetsThatComeAndChange(t *testing.T) {
	inFixture(t, func(f *fixture) {
		picker, budget := f.Picker(), newBudget("cart", "cart", 1)
		want := func(want, why string) {
			f.t.Helper()
			synctest.Wait()
			if got := picker.Pick(f.t.Context(), []string{"w2"}, []string{"w1"}); got != want {
				f.t.Errorf("picked %q; want %q, since %s", got, want, why)
			}
		}
		f.changeNode("spare", func(n *corev1.Node) { n.Status.Allocatable = corev1.ResourceList{"pods": resource.MustParse("110")} })
		want("w2", "there is no budget")
		must(f.t, f.api.Tracker().Add(budget))
		time.Sleep(summaryLife)
		want("", "w1 needs the new budget")
		budget.Status.DisruptionsAllowed = 2
		_, err := f.api.PolicyV1().PodDisruptionBudgets(budget.Namespace).UpdateStatus(f.t.Context(), budget, metav1.UpdateOptions{})
		must(f.t, err)
		want("w2", "the budget has room for both")
	}, newNode("spare"), newPod("cart-1", "w1"), newPod("cart-2", "w2"))
}
