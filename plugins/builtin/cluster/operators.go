package cluster

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgraded/upgraded/plugins"
)

const (
	longhorn = "longhorn"
	rook     = "rook"
)

// operatorOf names the operator that keeps a budget closed on purpose, and moves its pod
// or opens the budget once the node is cordoned. For any other budget it returns "".
func operatorOf(b budget) string {
	switch {
	case b.guarded[0].labels["longhorn.io/component"] == "instance-manager":
		return longhorn
	case strings.HasPrefix(b.Name, "rook-ceph-osd"):
		return rook
	case strings.HasPrefix(b.Name, "kubevirt-disruption-budget-"):
		return "kubevirt"
	// A lone database instance has no replica to switch over to.
	case b.replicated:
		return "postgresql"
	}
	return ""
}

// databaseOf names the PostgreSQL cluster that CloudNativePG or Zalando's operator runs the pod for, or returns "".
func databaseOf(pod hasLabels) string {
	labels := pod.GetLabels()
	if name := labels["cnpg.io/cluster"]; name != "" && labels["cnpg.io/instanceName"] != "" {
		return pod.GetNamespace() + "/" + name
	}
	if labels["spilo-role"] != "" {
		return pod.GetNamespace() + "/" + labels["cluster-name"]
	}
	return ""
}

// storageHealth warns of the states in which a storage operator keeps its budgets closed.
func storageHealth(ctx context.Context, env *plugins.Env, operator string) ([]plugins.Finding, error) {
	switch operator {
	case longhorn:
		return longhornHealth(ctx, env)
	case rook:
		return cephHealth(ctx, env)
	}
	return nil, nil
}

func longhornHealth(ctx context.Context, env *plugins.Env) ([]plugins.Finding, error) {
	volumes, err := listServed[struct {
		Metadata metav1.ObjectMeta
		Spec     struct{ NumberOfReplicas int }
		Status   struct{ Robustness string }
	}](ctx, env, "/apis/longhorn.io/v1beta2/volumes")
	var fragile []string
	for _, volume := range volumes {
		if volume.Spec.NumberOfReplicas == 1 || volume.Status.Robustness == "degraded" || volume.Status.Robustness == "faulted" {
			fragile = append(fragile, volume.Metadata.Name)
		}
	}
	if len(fragile) == 0 {
		return nil, err
	}
	return []plugins.Finding{plugins.Warn(longhorn,
		"Longhorn holds up the drain of a node with a volume's last healthy replica, and these are degraded or have just one: "+some(fragile),
		"rebuild or add replicas, or choose a node-drain-policy in Longhorn that allows it")}, nil
}

func cephHealth(ctx context.Context, env *plugins.Env) ([]plugins.Finding, error) {
	clusters, err := listServed[struct {
		Metadata metav1.ObjectMeta
		Status   struct{ Ceph struct{ Health string } }
	}](ctx, env, "/apis/ceph.rook.io/v1/cephclusters")
	var findings []plugins.Finding
	for _, cluster := range clusters {
		if health := cluster.Status.Ceph.Health; health != "" && health != "HEALTH_OK" {
			findings = append(findings, plugins.Warn(nameOf(&cluster.Metadata),
				fmt.Sprintf("Ceph reports %s, and Rook holds up drains while data is recovering", health), "see `ceph health detail`, and let recovery finish first"))
		}
	}
	return findings, err
}
