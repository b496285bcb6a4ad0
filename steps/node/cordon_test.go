package node

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
)

func TestANodeIsLeftAsFound(t *testing.T) {
	for _, cordoned := range []bool{false, true} {
		inFixture(t, func(f *fixture) {
			ctx := f.t.Context()
			f.changeNode("w1", func(n *corev1.Node) {
				n.Annotations = map[string]string{"rack": "7"}
				n.Spec = corev1.NodeSpec{Unschedulable: cordoned, Taints: []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}}
			})
			found := f.node("w1")
			for range 2 {
				must(f.t, f.Taint(ctx, f.watch, []string{"w1", "w2", "deleted"}))
				must(f.t, f.Cordon(ctx, f.watch, "w1"))
			}
			if n := f.node("w1"); !n.Spec.Unschedulable || CordonedByUs(n) == cordoned || !TaintedByUs(n) || len(n.Spec.Taints) != 2 {
				f.t.Errorf("marked as %v %v", n.Annotations, n.Spec)
			}
			must(f.t, f.Uncordon(ctx, f.watch, "w1"))
			must(f.t, f.Untaint(ctx, f.watch, "w2"))
			if n := f.node("w1"); !equality.Semantic.DeepEqual(n, found) || TaintedByUs(f.node("w2")) {
				f.t.Errorf("left as %v %v, and %v", n.Annotations, n.Spec, f.node("w2").Spec)
			}
		})
	}
}

func TestAnAdministratorWhoCordonsFirstKeepsTheCordon(t *testing.T) {
	inFixture(t, func(f *fixture) {
		f.api.PrependReactor("patch", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) {
			f.changeNode("w1", func(n *corev1.Node) { n.Spec.Unschedulable = true })
			return true, nil, apierrors.NewConflict(nodesResource.GroupResource(), "w1", errors.New("modified"))
		})
		if must(f.t, f.Cordon(f.t.Context(), f.watch, "w1")); CordonedByUs(f.node("w1")) {
			f.t.Error("the cordon was claimed")
		}
	})
}

func TestAnOutageIsRiddenOutAndARefusalIsNot(t *testing.T) {
	inFixture(t, func(f *fixture) {
		failures := []error{errors.New("refused"), apierrors.NewServiceUnavailable("etcd"), apierrors.NewForbidden(nodesResource.GroupResource(), "w1", errors.New("policy"))}
		f.api.PrependReactor("get", "nodes", func(clienttesting.Action) (_ bool, _ runtime.Object, err error) {
			err, failures = failures[0], failures[1:]
			return true, nil, err
		})
		if err := f.Cordon(f.t.Context(), f.watch, "w1"); !apierrors.IsForbidden(err) {
			f.t.Errorf("got %v; want the refusal", err)
		}
	})
}

func TestAStaleAnnotationDoesNotClaimALaterCordon(t *testing.T) {
	for manager, stays := range map[string]bool{"kubectl": true, fieldManager: false} {
		inFixture(t, func(f *fixture) {
			f.changeNode("w1", func(n *corev1.Node) {
				n.Annotations, n.Spec.Unschedulable = map[string]string{cordonedKey: "2026-01-01T00:00:00Z"}, true
				n.ManagedFields = []metav1.ManagedFieldsEntry{
					{Manager: fieldManager, FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:annotations":{"f:upgraded.io/cordoned":{}}}}`)},
					{Manager: manager, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:unschedulable":{}}}`)},
				}
			})
			must(f.t, f.Cordon(f.t.Context(), f.watch, "w1"))
			must(f.t, f.Uncordon(f.t.Context(), f.watch, "w1"))
			if n := f.node("w1"); n.Spec.Unschedulable != stays || AnnotatedByUs(n) {
				f.t.Errorf("a cordon by %s is left as %v %v", manager, n.Annotations, n.Spec)
			}
		})
	}
}
