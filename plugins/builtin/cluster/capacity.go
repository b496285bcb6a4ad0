package cluster

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/upgraded/upgraded/internal/kube"
	"github.com/upgraded/upgraded/plugins"
	api "github.com/upgraded/upgraded/plugins/kube"
)

const makeRoom = "add or uncordon a node that these pods can run on (see their requests, selectors, tolerations and volumes)"

func checkCapacity(ctx context.Context, env *plugins.Env) ([]plugins.Finding, error) {
	evicted, err := evictedPods(ctx, env)
	if len(evicted) == 0 || err != nil {
		return nil, err
	}
	place, err := loadPlacement(ctx, env)
	if err != nil {
		return nil, err
	}
	budgets, err := loadBudgets(ctx, env)
	if err != nil {
		return nil, err
	}
	byNode, replicas := map[string][]*corev1.Pod{}, map[string]int{}
	for _, pod := range evicted {
		if rescheduled(pod) {
			byNode[pod.Spec.NodeName] = append(byNode[pod.Spec.NodeName], pod)
		}
	}
	pods, err := api.Pods(ctx, env)
	for i := range pods {
		if kube.PodReady(&pods[i]) {
			replicas[kube.Workload(&pods[i])]++
		}
	}
	stranded, homeless := map[string][]*corev1.Pod{}, sets.New[*corev1.Pod]()
	for node, pods := range byNode {
		likely, certain := place.stranded(pods)
		stranded[node] = likely
		homeless.Insert(certain...)
	}
	findings, reported := deadlocks(budgets, homeless)
	for _, node := range sortedKeys(stranded) {
		findings = append(findings, outages(node, slices.DeleteFunc(stranded[node], reported.Has), replicas)...)
	}
	return findings, err
}

func loadPlacement(ctx context.Context, env *plugins.Env) (*placement, error) {
	nodes, err := api.Nodes(ctx, env)
	if err != nil {
		return nil, err
	}
	pods, err := api.Pods(ctx, env)
	if err != nil {
		return nil, err
	}
	volumes, err := boundVolumes(ctx, env)
	return newPlacement(nodes, pods, volumes), err
}

// rescheduled reports whether a controller will ask for the same pod again. An operator's pod may belong to its node.
func rescheduled(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && slices.Contains([]string{"ReplicaSet", "StatefulSet", "ReplicationController", "Job"}, owner.Kind)
}

// deadlocks finds budgets that will close in mid-drain and stay closed, and returns the pods that it reported.
func deadlocks(budgets []budget, homeless sets.Set[*corev1.Pod]) ([]plugins.Finding, sets.Set[*corev1.Pod]) {
	var findings []plugins.Finding
	reported := sets.New[*corev1.Pod]()
	for _, b := range budgets {
		// A budget with no room at all is the budgets check's to report.
		if !b.current() || b.room() <= 0 || operatorOf(b) != "" {
			continue
		}
		byNode := map[string][]*corev1.Pod{}
		for _, pod := range b.guarded {
			if homeless.Has(pod) && kube.PodReady(pod) {
				byNode[pod.Spec.NodeName] = append(byNode[pod.Spec.NodeName], pod)
			}
		}
		var stuck []string
		for node, pods := range byNode {
			if len(pods) > b.room() {
				stuck = append(stuck, fmt.Sprintf("%d on %s", len(pods), node))
				reported.Insert(pods...)
			}
		}
		if len(stuck) > 0 {
			findings = append(findings, plugins.Block(nameOf(b),
				fmt.Sprintf("the drain can never finish: the budget lets %d of its pods be down, and no other node can take the %s", b.room(), some(stuck)),
				makeRoom+", or relax the budget and accept the outage"))
		}
	}
	return findings, reported
}

// outages warns of workloads that lose more than one ready pod, or their only one, while node is out.
// One member of several waiting for its own node is how such workloads are meant to be upgraded.
func outages(node string, stranded []*corev1.Pod, replicas map[string]int) []plugins.Finding {
	down := map[string]int{}
	for _, pod := range stranded {
		if kube.PodReady(pod) {
			down[kube.Workload(pod)]++
		}
	}
	var hit []string
	for workload, count := range down {
		if count > 1 || count == replicas[workload] {
			hit = append(hit, fmt.Sprintf("%s (%d of %d)", workload, count, replicas[workload]))
		}
	}
	if len(hit) == 0 {
		return nil
	}
	return []plugins.Finding{plugins.Warn(node, "while this node is out, these pods will likely have nowhere to run: "+some(hit), makeRoom+", or accept the outage")}
}
