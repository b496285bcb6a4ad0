package cluster

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgraded/upgraded/plugins"
	"github.com/upgraded/upgraded/plugins/plugintest"
)

// generated serves count objects in pages, without keeping them.
func generated[T any](count int, object func(i int) T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var page struct {
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []T             `json:"items"`
		}
		from, _ := strconv.Atoi(r.URL.Query().Get("continue"))
		for i := from; i < min(from+500, count); i++ {
			page.Items = append(page.Items, object(i))
		}
		if from+500 < count {
			page.Metadata.Continue = strconv.Itoa(from + 500)
		}
		answer(page)(w, r)
	}
}

// BenchmarkLargeCluster has 30 pods to a node in one namespace, a budget for every six, and one in ten pinned to its node.
// It includes encoding and decoding the lists.
func BenchmarkLargeCluster(b *testing.B) {
	for _, nodes := range []int{500, 5000} {
		c := plugintest.Cluster{Upgrade: plugins.Upgrade{From: "1.33.4", To: "1.34.3"}, Handlers: map[string]http.HandlerFunc{
			"/api/v1/nodes": generated(nodes, func(i int) *corev1.Node { return newNode(fmt.Sprint("w", i)) }),
			"/api/v1/pods": generated(30*nodes, func(i int) *corev1.Pod {
				pod := newPod(fmt.Sprintf("shop/app%d-%d", i/6, i), fmt.Sprint("w", i%nodes), needs(corev1.ResourceCPU, fmt.Sprintf("%dm", 100+i/6%400)))
				if i/6%10 == 0 {
					pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: pod.Spec.NodeName}
				}
				return pod
			}),
			"/apis/policy/v1/poddisruptionbudgets": generated(5*nodes, func(i int) *policyv1.PodDisruptionBudget {
				return newBudget(fmt.Sprint("shop/app", i), 6, 5, 6, func(b *policyv1.PodDisruptionBudget) { b.Spec.Selector.MatchLabels["app"] = b.Name })
			}),
		}}
		for i := range nodes {
			c.Nodes = append(c.Nodes, plugins.Node{Name: fmt.Sprint("w", i), Version: "1.33.4"})
		}
		b.Run(fmt.Sprint(nodes, " nodes"), func(b *testing.B) {
			for b.Loop() {
				env := c.Env(b, plugins.Preflight, "")
				for _, name := range []string{"nodes", "budgets", "capacity", "bare-pods", "empty-dir", "stuck-pods"} {
					if findings, err := named(name).Run(b.Context(), env); len(findings) > 0 || err != nil {
						b.Fatalf("%s: %d findings, %v", name, len(findings), err)
					}
				}
			}
		})
	}
}
