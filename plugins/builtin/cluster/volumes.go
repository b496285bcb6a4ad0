package cluster

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/upgraded/upgraded/internal/kube"
	"github.com/upgraded/upgraded/plugins"
	api "github.com/upgraded/upgraded/plugins/kube"
)

// slowDetach is well past the time that storage systems take.
const slowDetach = 5 * time.Minute

func checkVolumes(ctx context.Context, env *plugins.Env) ([]plugins.Finding, error) {
	attachments, err := listServed[storagev1.VolumeAttachment](ctx, env,
		"/apis/storage.k8s.io/v1/volumeattachments", "/apis/storage.k8s.io/v1beta1/volumeattachments")
	if len(attachments) == 0 || err != nil {
		return nil, err
	}
	used, err := volumesInUse(ctx, env)
	if err != nil {
		return nil, err
	}
	drained := drainedNodes(env)
	var findings []plugins.Finding
	for _, a := range attachments {
		node, volume := a.Spec.NodeName, a.Spec.Source.PersistentVolumeName
		subject := a.Name
		if volume != nil {
			subject = *volume
		}
		// A failure on a node that is not drained holds up only the pod that wants the volume.
		report := plugins.Warn
		if drained.Has(node) {
			report = plugins.Block
		}
		remedy := fmt.Sprintf("see `kubectl describe volumeattachment %s` and the logs of CSI driver %s", a.Name, a.Spec.Attacher)
		switch {
		case a.Status.DetachError != nil:
			findings = append(findings, report(subject, fmt.Sprintf("the volume fails to detach from %s: %s", node, a.Status.DetachError.Message), remedy))
		case a.DeletionTimestamp != nil:
			if time.Since(a.DeletionTimestamp.Time) > slowDetach {
				findings = append(findings, report(subject, fmt.Sprintf("the volume has been detaching from %s for %s", node, age(a.DeletionTimestamp.Time)), remedy))
			}
		case a.Status.AttachError != nil && !a.Status.Attached:
			findings = append(findings, plugins.Warn(subject, fmt.Sprintf("the volume fails to attach to %s: %s", node, a.Status.AttachError.Message), remedy))
		case volume != nil && a.Status.Attached && !used.Has(volumeOnNode{*volume, node}):
			findings = append(findings, plugins.Warn(subject,
				fmt.Sprintf("the volume is attached to %s, where no pod uses it; a pod that needs it elsewhere would wait", node), remedy))
		}
	}
	return findings, nil
}

type volumeOnNode struct{ volume, node string }

func volumesInUse(ctx context.Context, env *plugins.Env) (sets.Set[volumeOnNode], error) {
	volumes, err := boundVolumes(ctx, env)
	if err != nil {
		return nil, err
	}
	pods, err := api.Pods(ctx, env)
	used := sets.New[volumeOnNode]()
	for i := range pods {
		if pod := &pods[i]; !kube.Finished(pod) {
			for _, volume := range volumes.of(pod) {
				used.Insert(volumeOnNode{volume.Name, pod.Spec.NodeName})
			}
		}
	}
	return used, err
}

// volumesByClaim is keyed by "namespace/name".
type volumesByClaim map[string]*corev1.PersistentVolume

func boundVolumes(ctx context.Context, env *plugins.Env) (volumesByClaim, error) {
	volumes, err := api.List[corev1.PersistentVolume](ctx, env, "/api/v1/persistentvolumes")
	bound := volumesByClaim{}
	for i := range volumes {
		// A released volume still names its claim, which may have been made anew.
		if claim := volumes[i].Spec.ClaimRef; claim != nil && volumes[i].Status.Phase == corev1.VolumeBound {
			bound[claim.Namespace+"/"+claim.Name] = &volumes[i]
		}
	}
	return bound, err
}

func (bound volumesByClaim) of(pod *corev1.Pod) []*corev1.PersistentVolume {
	var volumes []*corev1.PersistentVolume
	for i := range pod.Spec.Volumes {
		claim := ""
		if v := &pod.Spec.Volumes[i]; v.PersistentVolumeClaim != nil {
			claim = v.PersistentVolumeClaim.ClaimName
		} else if v.Ephemeral != nil {
			claim = ephemeral.VolumeClaimName(pod, v)
		}
		if volume := bound[pod.Namespace+"/"+claim]; volume != nil {
			volumes = append(volumes, volume)
		}
	}
	return volumes
}
