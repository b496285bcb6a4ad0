package node

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/upgraded/upgraded/steps"
)

// What a run leaves on a Node while it works. It lives there, so that a take-over with no state can remove it.
const (
	// cordonedKey says that the cordon is ours. Its value is the time.
	cordonedKey = "upgraded.io/cordoned"
	// drainedKey says that the pods which ignore the cordon have been evicted once, and may stay if they return.
	drainedKey = "upgraded.io/drained"
	// pendingKey is the taint on nodes still to be done.
	pendingKey = "upgraded.io/pending"
)

// taintAtOnce is how many Nodes are tainted at a time, and taintReport after how many that is reported.
const taintAtOnce, taintReport = 16, 100

// fieldManager is the name under which the API server records the fields that a run has set.
const fieldManager = "upgraded"

// CordonedByUs reports whether the node is cordoned, and by a run rather than by an administrator.
// The annotation outlives a `kubectl uncordon`, so the managed fields decide wherever they name the cordon's owner.
func CordonedByUs(node *corev1.Node) bool {
	var owners []string
	for _, entry := range node.ManagedFields {
		if manages(entry, "unschedulable") {
			owners = append(owners, entry.Manager)
		}
	}
	return node.Spec.Unschedulable && metav1.HasAnnotation(node.ObjectMeta, cordonedKey) &&
		(len(owners) == 0 || slices.Contains(owners, fieldManager))
}

func manages(entry metav1.ManagedFieldsEntry, field string) bool {
	return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`"`))
}

// AnnotatedByUs reports whether the node has a run's annotations, which may have outlived its cordon.
func AnnotatedByUs(node *corev1.Node) bool {
	return metav1.HasAnnotation(node.ObjectMeta, cordonedKey) || metav1.HasAnnotation(node.ObjectMeta, drainedKey)
}

// TaintedByUs reports whether the node carries the taint of nodes still to be done.
func TaintedByUs(node *corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, ourTaint) }

func ourTaint(taint corev1.Taint) bool { return taint.Key == pendingKey }

// nodePatch is a JSON merge patch, in which null removes an annotation.
type nodePatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Unschedulable *bool           `json:"unschedulable,omitempty"`
		Taints        *[]corev1.Taint `json:"taints,omitempty"`
	} `json:"spec"`
}

func (p *nodePatch) untaint(node *corev1.Node) {
	if TaintedByUs(node) {
		p.Spec.Taints = new(slices.DeleteFunc(slices.Clone(node.Spec.Taints), ourTaint))
	}
}

// amend reads the Node and applies what decide asks for, provided that nobody has changed the Node in between.
func (c *Cluster) amend(ctx context.Context, watch steps.Watch, verb, name string, decide func(*corev1.Node, *nodePatch)) (node *corev1.Node, changed bool, err error) {
	nodes := c.API.CoreV1().Nodes()
	err = persist(ctx, watch, verb+" "+name, func(ctx context.Context) error {
		if node, err = nodes.Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		var patch nodePatch
		patch.Metadata.ResourceVersion, patch.Metadata.Annotations = node.ResourceVersion, map[string]*string{}
		decide(node, &patch)
		if len(patch.Metadata.Annotations) == 0 && patch.Spec.Unschedulable == nil && patch.Spec.Taints == nil {
			return nil
		}
		body, err := json.Marshal(patch)
		if err != nil {
			return err
		}
		node, err = nodes.Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: fieldManager})
		changed = err == nil
		return err
	})
	return node, changed, err
}

// Cordon keeps new pods off the node. A cordon that is already there stays its owner's.
func (c *Cluster) Cordon(ctx context.Context, watch steps.Watch, node string) error {
	_, err := c.cordon(ctx, watch, node)
	return err
}

func (c *Cluster) cordon(ctx context.Context, watch steps.Watch, name string) (*corev1.Node, error) {
	// One patch: after a crash between two, we could not tell our cordon from an administrator's.
	node, changed, err := c.amend(ctx, watch, "cordon", name, func(node *corev1.Node, patch *nodePatch) {
		if !node.Spec.Unschedulable {
			patch.Spec.Unschedulable = new(true)
			patch.Metadata.Annotations[cordonedKey] = new(time.Now().UTC().Format(time.RFC3339))
			patch.Metadata.Annotations[drainedKey] = nil
		}
	})
	if changed {
		c.countMoves(name)
		watch.Progress("cordoned " + name)
	}
	return node, err
}

// Uncordon removes all that a run put on the node: its cordon, its taint and its annotations.
func (c *Cluster) Uncordon(ctx context.Context, watch steps.Watch, name string) error {
	node, changed, err := c.amend(ctx, watch, "uncordon", name, func(node *corev1.Node, patch *nodePatch) {
		if CordonedByUs(node) {
			patch.Spec.Unschedulable = new(false)
		}
		for _, key := range []string{cordonedKey, drainedKey} {
			if metav1.HasAnnotation(node.ObjectMeta, key) {
				patch.Metadata.Annotations[key] = nil
			}
		}
		patch.untaint(node)
	})
	switch {
	case err != nil:
		return unlessGone(err)
	case node.Spec.Unschedulable:
		watch.Progress(name + " keeps the cordon that an administrator gave it")
	case changed:
		watch.Progress(name + " takes pods again")
	}
	return nil
}

// Taint makes the scheduler prefer other nodes to these, so that an evicted pod lands on an upgraded node and moves once.
func (c *Cluster) Taint(ctx context.Context, watch steps.Watch, nodes []string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(taintAtOnce)
	var done atomic.Int64
	for _, name := range nodes {
		group.Go(func() error {
			_, _, err := c.amend(ctx, watch, "taint", name, func(node *corev1.Node, patch *nodePatch) {
				if !TaintedByUs(node) {
					patch.Spec.Taints = new(append(node.Spec.Taints, corev1.Taint{Key: pendingKey, Effect: corev1.TaintEffectPreferNoSchedule}))
				}
			})
			if err := unlessGone(err); err != nil {
				return err
			}
			if n := int(done.Add(1)); n%taintReport == 0 || n == len(nodes) {
				watch.Progress(fmt.Sprintf("marked %d of %d nodes as still to be done", n, len(nodes)))
			}
			return nil
		})
	}
	return group.Wait()
}

// Untaint removes the taint that Taint added, and nothing else.
func (c *Cluster) Untaint(ctx context.Context, watch steps.Watch, node string) error {
	_, changed, err := c.amend(ctx, watch, "untaint", node, func(node *corev1.Node, patch *nodePatch) { patch.untaint(node) })
	if changed {
		watch.Progress("removed the run's taint from " + node)
	}
	return unlessGone(err)
}

// unlessGone forgives a Node that has been deleted: there is nothing on it to add or remove.
func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
