package cluster

import (
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// removal says in which minor a version of a kind stops being served.
type removal struct {
	minor       uint
	replacement string
}

func (r removal) advice() string {
	if r.replacement == "" {
		return "a version that the target serves"
	}
	return r.replacement
}

// removals come from k8s.io/api, and from this table for the types that it has dropped or never had.
var removals = sync.OnceValue(func() map[schema.GroupVersionKind]removal {
	kind := schema.FromAPIVersionAndKind
	known := map[schema.GroupVersionKind]removal{
		kind("extensions/v1beta1", "PodSecurityPolicy"):                  {16, "Pod Security admission"},
		kind("policy/v1beta1", "PodSecurityPolicy"):                      {25, "Pod Security admission"},
		kind("apiextensions.k8s.io/v1beta1", "CustomResourceDefinition"): {22, "apiextensions.k8s.io/v1"},
		kind("apiregistration.k8s.io/v1beta1", "APIService"):             {22, "apiregistration.k8s.io/v1"},
		kind("autoscaling/v2beta1", "HorizontalPodAutoscaler"):           {25, "autoscaling/v2"},
		kind("autoscaling/v2beta2", "HorizontalPodAutoscaler"):           {26, "autoscaling/v2"},
		kind("scheduling.k8s.io/v1alpha2", "Workload"):                   {minor: 37},
		kind("scheduling.k8s.io/v1alpha2", "PodGroup"):                   {minor: 37},
	}
	for gvk, goType := range scheme.Scheme.AllKnownTypes() {
		object := reflect.New(goType).Interface()
		removed, ok := object.(interface{ APILifecycleRemoved() (major, minor int) })
		if !ok {
			continue
		}
		_, minor := removed.APILifecycleRemoved()
		r := removal{minor: uint(minor)}
		if replaced, ok := object.(interface {
			APILifecycleReplacement() schema.GroupVersionKind
		}); ok {
			r.replacement = replaced.APILifecycleReplacement().GroupVersion().String()
		}
		known[gvk] = r
	}
	// A replacement may since have been removed itself.
	for gvk, r := range known {
		if stable := (schema.GroupVersion{Group: gvk.Group, Version: "v1"}); scheme.Scheme.Recognizes(stable.WithKind(gvk.Kind)) && gvk.Group != "autoscaling" {
			r.replacement = stable.String()
			known[gvk] = r
		}
	}
	return known
})

// removedBy reports whether a server of that minor no longer serves the kind in this version.
func removedBy(minor uint, kind schema.GroupVersionKind) (removal, bool) {
	r, known := removals()[kind]
	return r, known && r.minor <= minor
}
