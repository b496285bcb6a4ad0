package cluster

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// enoughHomes ends the search for nodes that could take a pod. With so many, capacity is not in question.
const enoughHomes = 64

// placement estimates where the scheduler could put evicted pods. It leaves out pod affinity,
// topology spread and host ports, so it errs towards finding room.
type placement struct {
	nodes   labelIndex[*home]
	volumes volumesByClaim
	// columns numbers the resource names, so that amounts are slices.
	columns map[corev1.ResourceName]int
	homes   map[string][]*home
}

// home is a node that takes pods.
type home struct {
	*corev1.Node
	// free is its room now, and drained its room with only the pods that never move.
	free, drained []int64
}

// amount is how much of one resource a pod asks for, in thousandths.
type amount struct {
	Column int
	Milli  int64
}

// shape is all that decides where a pod can run. Pods of one shape share one search.
type shape struct {
	Requests    []amount
	Labels      map[string]string
	Required    []*corev1.NodeSelector
	Tolerations []corev1.Toleration
	// Alone asks for room on nodes that have been drained themselves.
	Alone bool
}

func newPlacement(nodes []corev1.Node, pods []*podSummary, volumes volumesByClaim) *placement {
	// Column 0 is for resources that no node offers.
	p := &placement{labelIndex[*home]{}, volumes, map[corev1.ResourceName]int{"": 0}, map[string][]*home{}}
	for i := range nodes {
		for name := range nodes[i].Status.Allocatable {
			if _, known := p.columns[name]; !known {
				p.columns[name] = len(p.columns)
			}
		}
	}
	byName := map[string]*home{}
	for i := range nodes {
		if !open(&nodes[i]) {
			continue
		}
		h := &home{Node: &nodes[i], free: make([]int64, len(p.columns))}
		for name, quantity := range h.Status.Allocatable {
			h.free[p.columns[name]] = quantity.MilliValue()
		}
		h.drained, byName[h.Name] = slices.Clone(h.free), h
		p.nodes.add(h)
	}
	for _, pod := range pods {
		if h := byName[pod.node]; h != nil && pod.live() {
			requests := p.requests(pod)
			take(h.free, requests)
			if !pod.moves {
				take(h.drained, requests)
			}
		}
	}
	return p
}

// stranded returns those of one node's pods that find no place on the others. It is certain
// of a pod that no other node could take even after a drain of its own.
func (p *placement) stranded(pods []*podSummary) (likely, certain []*podSummary) {
	left := map[*home][]int64{}
pods:
	for _, pod := range pods {
		s := p.shapeOf(pod)
		homes := p.homesFor(s)
		if len(homes) == enoughHomes {
			continue
		}
		elsewhere := func(h *home) bool { return h.Name != pod.node }
		for _, h := range homes {
			if left[h] == nil {
				left[h] = slices.Clone(h.free)
			}
			if elsewhere(h) && fits(left[h], s.Requests) {
				take(left[h], s.Requests)
				continue pods
			}
		}
		likely = append(likely, pod)
		s.Alone = true
		// A pod with priority can make room by preempting others.
		if pod.priority > 0 {
			s.Requests = nil
		}
		if !slices.ContainsFunc(p.homesFor(s), elsewhere) {
			certain = append(certain, pod)
		}
	}
	return likely, certain
}

func (p *placement) shapeOf(pod *podSummary) shape {
	s := shape{Requests: p.requests(pod), Labels: pod.nodeSelector, Tolerations: pod.tolerations}
	if pod.required != nil {
		s.Required = append(s.Required, pod.required)
	}
	for _, claim := range pod.claims {
		if volume := p.volumes.of(pod, claim); volume != nil && volume.required != nil && !claim.ephemeral {
			s.Required = append(s.Required, volume.required)
		}
	}
	return s
}

func (p *placement) requests(pod *podSummary) []amount {
	amounts := []amount{{p.columns[corev1.ResourcePods], 1000}}
	for name, milli := range pod.requests {
		amounts = append(amounts, amount{p.columns[name], milli})
	}
	slices.SortFunc(amounts, func(a, b amount) int { return a.Column - b.Column })
	return amounts
}

// homesFor returns up to enoughHomes nodes that could take one pod of this shape.
func (p *placement) homesFor(s shape) []*home {
	key, _ := json.Marshal(s)
	homes, known := p.homes[string(key)]
	if known {
		return homes
	}
	byLabel := labels.SelectorFromValidatedSet(s.Labels)
	narrowing, _ := byLabel.Requirements()
	var required []*nodeaffinity.LazyErrorNodeSelector
	for _, selector := range s.Required {
		required = append(required, nodeaffinity.NewLazyErrorNodeSelector(selector))
		narrowing = append(narrowing, pins(selector)...)
	}
	for _, h := range p.nodes.narrowest("", narrowing) {
		misses := func(selector *nodeaffinity.LazyErrorNodeSelector) bool {
			matches, _ := selector.Match(h.Node)
			return !matches
		}
		room := h.free
		if s.Alone {
			room = h.drained
		}
		if fits(room, s.Requests) && tolerates(s.Tolerations, h.Node) && byLabel.Matches(labels.Set(h.Labels)) && !slices.ContainsFunc(required, misses) {
			if homes = append(homes, h); len(homes) == enoughHomes {
				break
			}
		}
	}
	p.homes[string(key)] = homes
	return homes
}

// pins returns label values that every node matching the selector must have.
func pins(selector *corev1.NodeSelector) labels.Requirements {
	if len(selector.NodeSelectorTerms) != 1 {
		return nil
	}
	var requirements labels.Requirements
	for _, e := range selector.NodeSelectorTerms[0].MatchExpressions {
		if r, err := labels.NewRequirement(e.Key, selection.In, e.Values); err == nil && e.Operator == corev1.NodeSelectorOpIn {
			requirements = append(requirements, *r)
		}
	}
	return requirements
}

func fits(free []int64, requests []amount) bool {
	return !slices.ContainsFunc(requests, func(a amount) bool { return a.Milli > free[a.Column] })
}

func take(free []int64, requests []amount) {
	for _, a := range requests {
		free[a.Column] -= a.Milli
	}
}

// open reports whether the scheduler would consider the node.
func open(node *corev1.Node) bool { return nodeReady(node) && !node.Spec.Unschedulable }

func tolerates(tolerations []corev1.Toleration, node *corev1.Node) bool {
	for i := range node.Spec.Taints {
		taint := &node.Spec.Taints[i]
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !schedulinghelper.TolerationsTolerateTaint(klog.Logger{}, tolerations, taint, true) {
			return false
		}
	}
	return true
}
