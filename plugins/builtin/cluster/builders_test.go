package cluster

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/upgraded/upgraded/plugins"
	"github.com/upgraded/upgraded/plugins/plugintest"
)

type objects = []runtime.Object

// newCluster is cp1, w1 and w2 on their way from 1.33.4 to 1.34.3. A Node among more replaces the one of its name.
func newCluster(more ...runtime.Object) plugintest.Cluster {
	c := plugintest.Cluster{Upgrade: plugins.Upgrade{From: "1.33.4", To: "1.34.3"}, Objects: more, Handlers: map[string]http.HandlerFunc{}}
	for _, name := range []string{"cp1", "w1", "w2"} {
		c.Nodes = append(c.Nodes, plugins.Node{Name: name, Host: name, ControlPlane: name == "cp1", Version: "1.33.4"})
		if !slices.ContainsFunc(more, func(o runtime.Object) bool { n, ok := o.(*corev1.Node); return ok && n.Name == name }) {
			c.Objects = append(c.Objects, newNode(name))
		}
	}
	c.Ask = func(string, string) ([]byte, error) { return []byte(`{"gitVersion":"v1.33.4"}`), nil }
	return c
}

func named(name string) plugins.Check {
	checks := Checks()
	return checks[slices.IndexFunc(checks, func(c plugins.Check) bool { return c.Describe().Name == name })]
}

func wantPreflight(t *testing.T, c plugintest.Cluster, check string, wants ...string) {
	t.Helper()
	plugintest.Want(t, c.Run(t, named(check), plugins.Preflight, ""), wants...)
}

func with[T any](object T, changes ...func(T)) T {
	for _, change := range changes {
		change(object)
	}
	return object
}

func metaOf(name string) metav1.ObjectMeta {
	namespace, short, namespaced := strings.Cut(name, "/")
	if !namespaced {
		namespace, short = "", name
	}
	return metav1.ObjectMeta{Namespace: namespace, Name: short, UID: types.UID(name)}
}

func ago(d time.Duration) *metav1.Time { return &metav1.Time{Time: time.Now().Add(-d)} }

func newNode(name string, changes ...func(*corev1.Node)) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metaOf(name), Status: corev1.NodeStatus{
		Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10"), corev1.ResourcePods: resource.MustParse("110")},
	}}
	node.Labels = map[string]string{corev1.LabelHostname: name}
	if strings.HasPrefix(name, "cp") {
		node.Labels[controlPlaneRole] = ""
		node.Spec.Taints = []corev1.Taint{{Key: controlPlaneRole, Effect: corev1.TaintEffectNoSchedule}}
	}
	return with(node, changes...)
}

func cordoned(node *corev1.Node) { node.Spec.Unschedulable = true }
func down(node *corev1.Node)     { node.Status.Conditions[0].Status = corev1.ConditionUnknown }

// newPod is a Ready pod. "shop/web-1" belongs to Deployment web and has the label app=web.
func newPod(name, node string, changes ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metaOf(name),
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: "main"}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
	app, _, _ := strings.Cut(pod.Name, "-")
	pod.Labels = map[string]string{"app": app, "pod-template-hash": "5d8f"}
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: app + "-5d8f", Controller: new(true)}}
	return with(pod, changes...)
}

func bare(pod *corev1.Pod)     { pod.OwnerReferences = nil }
func daemon(pod *corev1.Pod)   { pod.OwnerReferences[0].Kind = "DaemonSet" }
func finished(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded }

func unreadyFor(d time.Duration) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Status.Conditions[0] = corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: *ago(d)}
	}
}

func labelled(key, value string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Labels[key] = value }
}

func at(address string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Status.PodIP = address }
}

func needs(name corev1.ResourceName, quantity string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{name: resource.MustParse(quantity)}
	}
}

func mounts(source corev1.VolumeSource) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: source})
	}
}

func claims(name string) func(*corev1.Pod) {
	return mounts(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}})
}

func newVolume(name, claim string) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: metaOf(name),
		Spec:       corev1.PersistentVolumeSpec{ClaimRef: &corev1.ObjectReference{Namespace: "shop", Name: claim}},
		Status:     corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
	}
}

func kubeadmConfig(text string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metaOf("kube-system/kubeadm-config"), Data: map[string]string{"ClusterConfiguration": text}}
}

func fromYAML(text string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), object); err != nil {
		panic(err)
	}
	return object
}

func answer(value any) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(value) }
}

// scenario is a cluster's objects and what one check should make of them.
type scenario struct {
	objects objects
	wants   []string
}

func runScenarios(t *testing.T, check string, scenarios map[string]scenario) {
	t.Helper()
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) { wantPreflight(t, newCluster(s.objects...), check, s.wants...) })
	}
}
