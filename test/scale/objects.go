//go:build linux

package main

import (
	"context"
	_ "embed"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"

	"github.com/upgraded/upgraded/test/lab"
)

const (
	from, to  = lab.Current, lab.NextMinor
	planeNode = "cp1"
	registry  = "registry.test"

	replicas         = 10
	appsPerNamespace = 10
	// budgetLabel tells the observer how many of a pod's replicas may be unavailable.
	budgetLabel = "may-lose"
)

var (
	// mayLose is the budget of each application in turn.
	mayLose = []int{1, 3, 5}

	components = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}

	//go:embed worker/var/lib/kubelet/config.yaml
	kubeletConfig string
)

func image(name string) string {
	tag := map[string]string{"etcd": "3.6.5-0", "coredns": "v1.12.1", "pause": "3.10.1"}[name]
	if tag == "" {
		tag = "v" + to
	}
	return registry + "/" + name + ":" + tag
}

func systemImages() []string {
	var images []string
	for _, name := range append([]string{"kube-proxy", "coredns", "pause"}, components...) {
		images = append(images, image(name))
	}
	return images
}

// create returns a function that makes the object.
func create[T any](ctx context.Context, call func(context.Context, T, metav1.CreateOptions) (T, error), object T) func() error {
	return func() error {
		_, err := call(ctx, object, metav1.CreateOptions{})
		return err
	}
}

// populate makes what kubeadm would have left, and a workload. It returns how many pods will then run.
func populate(ctx context.Context, client kubernetes.Interface, nodes []string, apps int) (pods int, err error) {
	const system = metav1.NamespaceSystem
	var group errgroup.Group
	group.SetLimit(8)
	core := client.CoreV1()
	for _, name := range nodes {
		group.Go(create(ctx, core.Nodes().Create, newNode(name)))
	}
	for i := 0; i < apps; i += appsPerNamespace {
		group.Go(create(ctx, core.Namespaces().Create, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespaceOf(i)}}))
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}

	group.Go(create(ctx, core.ConfigMaps(system).Create, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kubelet-config"}, Data: map[string]string{"kubelet": kubeletConfig}}))
	group.Go(create(ctx, core.ConfigMaps(system).Create, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kubeadm-config"}, Data: map[string]string{
		"ClusterConfiguration": fmt.Sprintf("{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, kubernetesVersion: v%s, imageRepository: %s, networking: {podSubnet: %s}}", to, registry, podRange),
	}}))
	for _, component := range components {
		mirror := template(component, map[string]string{"tier": "control-plane"})
		mirror.Name, mirror.Annotations = component+"-"+planeNode, map[string]string{corev1.MirrorPodAnnotationKey: "static"}
		mirror.Spec.NodeName, mirror.Spec.HostNetwork = planeNode, true
		group.Go(create(ctx, core.Pods(system).Create, &corev1.Pod{ObjectMeta: mirror.ObjectMeta, Spec: mirror.Spec}))
	}
	proxy := template("kube-proxy", map[string]string{"k8s-app": "kube-proxy"})
	proxy.Spec.HostNetwork, proxy.Spec.Tolerations = true, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	group.Go(create(ctx, client.AppsV1().DaemonSets(system).Create, &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: "kube-proxy"},
		Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: proxy.Labels}, Template: proxy},
	}))
	group.Go(create(ctx, client.AppsV1().Deployments(system).Create, newDeployment("coredns", 2, map[string]string{"k8s-app": "kube-dns"})))

	for i := range apps {
		lose := mayLose[i%len(mayLose)]
		name := fmt.Sprintf("app-%d", i)
		app := newDeployment(name, replicas, map[string]string{"app": name, budgetLabel: fmt.Sprint(lose)})
		group.Go(create(ctx, client.AppsV1().Deployments(namespaceOf(i)).Create, app))
		group.Go(create(ctx, client.PolicyV1().PodDisruptionBudgets(namespaceOf(i)).Create, &policyv1.PodDisruptionBudget{
			ObjectMeta: app.ObjectMeta,
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: app.Spec.Selector, MaxUnavailable: new(intstr.FromInt(lose))},
		}))
	}
	return len(components) + len(nodes) + 2 + apps*replicas, group.Wait()
}

func namespaceOf(app int) string { return fmt.Sprintf("team-%d", app/appsPerNamespace) }

func template(name string, labels map[string]string) corev1.PodTemplateSpec {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi")}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: name, Image: image(name), Resources: corev1.ResourceRequirements{Requests: requests}}}},
	}
}

func newDeployment(name string, replicas int32, labels map[string]string) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: template(name, labels)},
	}
}

func firstVersion(node string) string {
	if node == planeNode {
		return to
	}
	return from
}

func newNode(name string) *corev1.Node {
	room := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("16"), corev1.ResourceMemory: resource.MustParse("64Gi"), corev1.ResourcePods: resource.MustParse("110")}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux"}},
		Status: corev1.NodeStatus{
			Capacity: room, Allocatable: room,
			NodeInfo: corev1.NodeSystemInfo{KubeletVersion: "v" + firstVersion(name), ContainerRuntimeVersion: "containerd://2.1.4"},
			Conditions: []corev1.NodeCondition{
				{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now()},
			},
		},
	}
	for _, tagged := range systemImages() {
		digested := tagged[:strings.LastIndex(tagged, ":")] + "@sha256:" + strings.Repeat("0", 64)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{digested, tagged}, SizeBytes: 1 << 25})
	}
	if name == planeNode {
		const role = "node-role.kubernetes.io/control-plane"
		node.Labels[role], node.Spec.Taints = "", []corev1.Taint{{Key: role, Effect: corev1.TaintEffectNoSchedule}}
	}
	return node
}
