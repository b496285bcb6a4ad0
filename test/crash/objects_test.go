package crash

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

type object interface {
	runtime.Object
	metav1.Object
}

// shelves has each resource's objects by name, which is unique across namespaces here.
// Neither a shelf nor an object is changed once it is stored, so a copy of the map is a snapshot.
type shelves map[string][]object

// objects is what etcd holds. An object's resource version is its place in the log.
type objects struct {
	shelves shelves
	log     []revision
	// changed is closed and replaced whenever the log grows.
	changed chan struct{}
}

type revision struct {
	resource string
	kind     watch.EventType
	object   object
}

func (w *world) find(resource, name string) (int, bool) {
	return slices.BinarySearchFunc(w.shelves[resource], name, func(o object, name string) int { return strings.Compare(o.GetName(), name) })
}

// get returns nil if there is no such object.
func get[T object](w *world, resource, name string) (found T) {
	if i, ok := w.find(resource, name); ok {
		found = w.shelves[resource][i].(T)
	}
	return found
}

func all[T object](w *world, resource string) []T {
	list := make([]T, len(w.shelves[resource]))
	for i, o := range w.shelves[resource] {
		list[i] = o.(T)
	}
	return list
}

// update stores an edited copy.
func update[T object](w *world, resource string, old T, edit func(T)) {
	next := old.DeepCopyObject().(T)
	edit(next)
	w.put(resource, next)
}

func (w *world) put(resource string, o object) {
	shelf := slices.Clone(w.shelves[resource])
	if i, exists := w.find(resource, o.GetName()); exists {
		shelf[i] = o
		w.commit(shelf, revision{resource, watch.Modified, o})
	} else {
		o.SetUID(types.UID("uid-" + strconv.Itoa(len(w.log))))
		w.commit(slices.Insert(shelf, i, o), revision{resource, watch.Added, o})
	}
}

func (w *world) remove(resource string, o object) {
	i, _ := w.find(resource, o.GetName())
	w.commit(slices.Delete(slices.Clone(w.shelves[resource]), i, i+1), revision{resource, watch.Deleted, o.DeepCopyObject().(object)})
}

func (w *world) commit(shelf []object, r revision) {
	w.shelves[r.resource], w.log = shelf, append(w.log, r)
	r.object.SetResourceVersion(strconv.Itoa(len(w.log)))
	close(w.changed)
	w.changed = make(chan struct{})
	w.wake()
}

// snapshot returns the content of a snapshot's file, and its revision.
func (w *world) snapshot() (string, int64) {
	w.snapshots = append(w.snapshots, maps.Clone(w.shelves))
	return strconv.Itoa(len(w.snapshots) - 1), int64(len(w.log))
}

func (w *world) restore(snapshot string) {
	saved := w.snapshots[must(strconv.Atoi(snapshot))]
	for resource, shelf := range w.shelves {
		for _, o := range shelf {
			w.remove(resource, o)
		}
		for _, o := range saved[resource] {
			restored := o.DeepCopyObject().(object)
			w.put(resource, restored)
			restored.SetResourceVersion(o.GetResourceVersion())
		}
	}
}
