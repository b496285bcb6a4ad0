package cluster

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// labelIndex finds objects by label, so that many selectors over many objects do not cost their product.
type labelIndex[T hasLabels] map[labelKey][]T

type hasLabels interface {
	GetNamespace() string
	GetLabels() map[string]string
}

// labelKey with only a namespace stands for all of that namespace.
type labelKey struct{ namespace, key, value string }

func (index labelIndex[T]) add(object T) {
	all := labelKey{namespace: object.GetNamespace()}
	index[all] = append(index[all], object)
	for key, value := range object.GetLabels() {
		k := labelKey{all.namespace, key, value}
		index[k] = append(index[k], object)
	}
}

// narrowest returns a superset of the objects that meet all requirements. It must not be changed.
func (index labelIndex[T]) narrowest(namespace string, requirements labels.Requirements) []T {
	best := [][]T{index[labelKey{namespace: namespace}]}
	fewest := len(best[0])
	for _, r := range requirements {
		if r.Operator() != selection.Equals && r.Operator() != selection.In {
			continue
		}
		var lists [][]T
		count := 0
		for _, value := range r.Values().List() {
			list := index[labelKey{namespace, r.Key(), value}]
			lists, count = append(lists, list), count+len(list)
		}
		if count < fewest {
			best, fewest = lists, count
		}
	}
	if len(best) == 1 {
		return best[0]
	}
	return slices.Concat(best...)
}

func (index labelIndex[T]) matching(namespace string, selector labels.Selector) []T {
	requirements, selects := selector.Requirements()
	if !selects {
		return nil
	}
	var matches []T
	for _, object := range index.narrowest(namespace, requirements) {
		if selector.Matches(labels.Set(object.GetLabels())) {
			matches = append(matches, object)
		}
	}
	return matches
}
