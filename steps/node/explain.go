package node

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/upgraded/upgraded/internal/kube"
	"github.com/upgraded/upgraded/steps"
)

// Evidence is read at 3 a.m., so it is cut to this many pods in a list, pods with events, and events for each.
const listedPods, podsWithEvents, eventsPerPod = 20, 5, 8

// ExplainDrain gathers what holds a drain: the node's state, the pods still on it, their budgets, and recent events.
func (c *Cluster) ExplainDrain(ctx context.Context, name string) []steps.Evidence {
	var evidence []steps.Evidence
	add := func(title string, lines []string) {
		if len(lines) > listedPods {
			lines = append(lines[:listedPods], fmt.Sprintf("and %d more", len(lines)-listedPods))
		}
		if len(lines) > 0 {
			evidence = append(evidence, steps.Evidence{Title: title, Text: strings.Join(lines, "\n")})
		}
	}
	pods, err := c.listPods(ctx, name)
	if err != nil {
		add("the API does not answer, so what follows may be old", []string{err.Error()})
		pods = c.View.PodsOn(name)
	}
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !holdsDrain(pod) })
	var terminating, unevicted, needed []*corev1.Pod
	var podLines, budgetLines []string
	covered := sets.New[string]()
	for _, pod := range pods {
		podLines = append(podLines, describePod(pod))
		if pod.DeletionTimestamp != nil {
			terminating = append(terminating, pod)
			continue
		}
		unevicted = append(unevicted, pod)
		for _, budget := range c.View.BudgetsOf(pod) {
			if line := describeBudget(&budget.PodDisruptionBudget); !slices.Contains(budgetLines, line) {
				budgetLines = append(budgetLines, line)
			}
			// What keeps a budget closed is usually a pod elsewhere that does not become ready.
			if owner := kube.Owner(pod); owner != "" && !covered.Has(owner) {
				covered.Insert(owner)
				needed = append(needed, slices.DeleteFunc(c.View.PodsOf(owner), func(other *corev1.Pod) bool {
					return kube.PodReady(other) || kube.Finished(other) || other.Spec.NodeName == name
				})...)
			}
		}
	}
	add("pods still on "+name, podLines)
	add("their disruption budgets", budgetLines)
	var neededLines []string
	for _, pod := range needed {
		neededLines = append(neededLines, describePod(pod))
	}
	add("unready pods that those budgets wait for", neededLines)
	if node := c.View.Node(name); node != nil {
		ready := readyCondition(node)
		lines := []string{strings.TrimSpace(fmt.Sprintf("Ready=%s %s", ready.Status, ready.Message))}
		for _, volume := range sets.List(volumesOn(node)) {
			lines = append(lines, "has volume "+string(volume))
		}
		add("node "+name, lines)
	}
	if telling := slices.Concat(terminating, needed, unevicted); err == nil {
		for _, pod := range telling[:min(len(telling), podsWithEvents)] {
			add("events of pod "+nameOf(pod), c.events(ctx, pod))
		}
	}
	return evidence
}

func describePod(pod *corev1.Pod) string {
	text := nameOf(pod) + " is ready"
	if !kube.PodReady(pod) {
		text = nameOf(pod) + " " + trouble(pod)
	}
	if pod.DeletionTimestamp != nil {
		text += ", and was due to be gone at " + pod.DeletionTimestamp.UTC().Format(time.RFC3339)
	}
	if len(pod.Finalizers) > 0 {
		text += "; finalizers: " + strings.Join(pod.Finalizers, ", ")
	}
	return text
}

func (c *Cluster) events(ctx context.Context, pod *corev1.Pod) []string {
	list, err := c.API.CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("involvedObject.uid", string(pod.UID)).String(),
	})
	if err != nil {
		return []string{"cannot be read: " + err.Error()}
	}
	var lines []string
	for _, event := range list.Items {
		when := event.LastTimestamp.Time
		if when.IsZero() {
			when = event.EventTime.Time
		}
		lines = append(lines, fmt.Sprintf("%s %s %s: %s", when.UTC().Format(time.RFC3339), event.Type, event.Reason, event.Message))
	}
	slices.Sort(lines)
	return lines[max(0, len(lines)-eventsPerPod):]
}
