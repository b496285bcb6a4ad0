//go:build lab

package builtin_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/upgraded/upgraded/plugins"
	"github.com/upgraded/upgraded/plugins/finding"
	"github.com/upgraded/upgraded/plugins/host"
	"github.com/upgraded/upgraded/plugins/plugintest"
	"github.com/upgraded/upgraded/test/apiserver"
)

func TestIncidentChecksThroughThePluginHostOnARealAPIServer(t *testing.T) {
	server, p := apiserver.Start(t, "1.34.3"), start(t, "")
	core, create := server.Client.CoreV1(), metav1.CreateOptions{}
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// settle repeats a check, as a gate does, until its one complaint has text in it, or with "" until it has none.
	settle := func(check, text string) (findings []plugins.Finding) {
		_ = wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			findings = finding.Blocking(p.Run(t.Context(), host.Environment{API: server.Config}, plugins.Preflight, "", check))
			return text == "" && len(findings) == 0 || text != "" && len(findings) == 1 && strings.Contains(findings[0].Message, text), nil
		})
		return findings
	}

	backend := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "metrics.k8s.io/v1beta1", "resources": []}`)
	}))
	defer backend.Close()
	plugintest.Want(t, settle("metrics-api", ""))
	must(core.RESTClient().Post().AbsPath("/apis/apiregistration.k8s.io/v1/apiservices").SetHeader("Content-Type", "application/json").
		Body(fmt.Appendf(nil, `{"metadata": {"name": "v1beta1.metrics.k8s.io"}, "spec": {"group": "metrics.k8s.io", "version": "v1beta1",
			"groupPriorityMinimum": 100, "versionPriority": 100, "insecureSkipTLSVerify": true,
			"service": {"namespace": "kube-system", "name": "metrics", "port": %d}}}`, backend.Listener.Addr().(*net.TCPAddr).Port)).DoRaw(t.Context()))
	plugintest.Want(t, settle("metrics-api", "ServiceNotFound"), "block v1beta1.metrics.k8s.io: Service kube-system/metrics does not exist")
	must(core.Services("kube-system").Create(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "metrics"}, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "localhost"},
	}, create))
	plugintest.Want(t, settle("metrics-api", ""))
	backend.Close()
	plugintest.Want(t, settle("metrics-api", "does not answer"), "block v1beta1.metrics.k8s.io")

	// The real controller decides which nodes get a pod: the cordoned one does, and the tainted one does not.
	for name, spec := range map[string]corev1.NodeSpec{
		"cordoned": {Unschedulable: true, Taints: []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}},
		"tainted":  {Taints: []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}},
	} {
		node, err := core.Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, create)
		must(node, err)
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeNotReady })
		must(core.Nodes().Update(t.Context(), node, metav1.UpdateOptions{}))
	}
	labels := map[string]string{"k8s-app": "kube-proxy"}
	must(server.Client.AppsV1().DaemonSets("kube-system").Create(t.Context(), &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: "kube-proxy"},
		Spec: appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{HostNetwork: true, Containers: []corev1.Container{{Name: "proxy", Image: "proxy"}}},
		}},
	}, create))
	plugintest.Want(t, settle("sdn-health", "has no pod"), "block kube-system/kube-proxy@cordoned: has no pod")
	server.StartControllers(t, "daemonset")
	plugintest.Want(t, settle("sdn-health", "Pending"), "block kube-system/kube-proxy@cordoned: not Ready (Pending)")
	pods, err := core.Pods("kube-system").List(t.Context(), metav1.ListOptions{})
	must(pods, err)
	for _, pod := range pods.Items {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		must(core.Pods("kube-system").UpdateStatus(t.Context(), &pod, metav1.UpdateOptions{}))
	}
	plugintest.Want(t, settle("sdn-health", ""))
}
