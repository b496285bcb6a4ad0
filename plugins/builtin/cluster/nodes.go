package cluster

import (
	"cmp"
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/upgraded/upgraded/plugins"
	api "github.com/upgraded/upgraded/plugins/kube"
)

const controlPlaneRole = "node-role.kubernetes.io/control-plane"

func checkNodes(ctx context.Context, env *plugins.Env) ([]plugins.Finding, error) {
	nodes, err := api.Nodes(ctx, env)
	if err != nil {
		return nil, err
	}
	inScope, ready := sets.New[string](), sets.New[string]()
	for _, node := range env.InScope() {
		inScope.Insert(node.Name)
	}
	var findings []plugins.Finding
	for i := range nodes {
		node := &nodes[i]
		_, controlPlane := node.Labels[controlPlaneRole]
		switch {
		case nodeReady(node) && inScope.Has(node.Name):
			ready.Insert(node.Name)
			findings = append(findings, pressures(node)...)
		case nodeReady(node):
		case controlPlane:
			findings = append(findings, notReady(node, "; kubeadm upgrades nothing while a control-plane node is NotReady"))
		case inScope.Has(node.Name):
			findings = append(findings, notReady(node, ", or leave it out with --exclude "+node.Name))
		}
	}
	if env.Distribution == plugins.Kubeadm {
		findings = append(findings, healthJob(nodes)...)
	}
	silent, err := silentKubelets(ctx, env, ready)
	return append(findings, silent...), err
}

func notReady(node *corev1.Node, more string) plugins.Finding {
	why := cmp.Or(nodeCondition(node, corev1.NodeReady).Message, "its kubelet has never reported")
	return plugins.Block(node.Name, "the node is NotReady: "+why, "see `journalctl -u kubelet` there and repair it"+more)
}

func pressures(node *corev1.Node) []plugins.Finding {
	var findings []plugins.Finding
	for _, pressure := range []struct {
		kind   corev1.NodeConditionType
		report func(subject, message, remedy string) plugins.Finding
		remedy string
	}{
		{corev1.NodeDiskPressure, plugins.Block, "free disk space there: the kubelet admits no pod, and deletes images as they are pulled"},
		{corev1.NodeNetworkUnavailable, plugins.Block, "repair the network plugin on this node"},
		{corev1.NodeMemoryPressure, plugins.Warn, "free memory there, or the node takes no pods from those being drained"},
		{corev1.NodePIDPressure, plugins.Warn, "end the processes that use up its process IDs, or the node takes no pods from those being drained"},
	} {
		if condition := nodeCondition(node, pressure.kind); condition.Status == corev1.ConditionTrue {
			findings = append(findings, pressure.report(node.Name, fmt.Sprintf("the node reports %s: %s", pressure.kind, condition.Message), pressure.remedy))
		}
	}
	return findings
}

// healthJob foresees kubeadm's CreateJob check, which is skipped only when every node is cordoned.
func healthJob(nodes []corev1.Node) []plugins.Finding {
	tolerations := []corev1.Toleration{{Key: controlPlaneRole, Effect: corev1.TaintEffectNoSchedule}}
	var tried []string
	for i := range nodes {
		node := &nodes[i]
		if open(node) && tolerates(tolerations, node) {
			return nil
		}
		if !node.Spec.Unschedulable {
			tried = append(tried, node.Name)
		}
	}
	if len(tried) == 0 {
		return nil
	}
	return []plugins.Finding{plugins.Block("health-job",
		"kubeadm's health Job tolerates only the control-plane taint, and each uncordoned node is NotReady or has another: "+some(tried),
		"uncordon a Ready node, or remove a NoSchedule taint from one for the upgrade")}
}

// silentKubelets finds Ready nodes that have stopped renewing their lease. A node's clock may be wrong,
// so a lease that looks old is watched for one renewal period before it counts.
func silentKubelets(ctx context.Context, env *plugins.Env, ready sets.Set[string]) ([]plugins.Finding, error) {
	leases, err := listServed[coordinationv1.Lease](ctx, env, "/apis/coordination.k8s.io/v1/namespaces/"+corev1.NamespaceNodeLease+"/leases")
	if err != nil {
		return nil, err
	}
	renewed := map[string]*metav1.MicroTime{}
	var period time.Duration
	for _, lease := range leases {
		if !ready.Has(lease.Name) || lease.Spec.RenewTime == nil || lease.Spec.LeaseDurationSeconds == nil {
			continue
		}
		// A kubelet renews four times in a lease's duration.
		if every := time.Duration(*lease.Spec.LeaseDurationSeconds) * time.Second / 4; time.Since(lease.Spec.RenewTime.Time) > 2*every {
			renewed[lease.Name], period = lease.Spec.RenewTime, max(period, every)
		}
	}
	if len(renewed) == 0 {
		return nil, nil
	}
	end := time.Now().Add(period + 2*time.Second)
	err = wait.PollUntilContextCancel(ctx, time.Second, false, func(ctx context.Context) (bool, error) {
		now, err := api.Live(env).CoordinationV1().Leases(corev1.NamespaceNodeLease).List(ctx, metav1.ListOptions{})
		if err != nil {
			return false, fmt.Errorf("list node leases: %w", err)
		}
		for _, lease := range now.Items {
			if !lease.Spec.RenewTime.Equal(renewed[lease.Name]) {
				delete(renewed, lease.Name)
			}
		}
		return len(renewed) == 0 || time.Now().After(end), nil
	})
	if err != nil {
		return nil, err
	}
	var findings []plugins.Finding
	for _, name := range sortedKeys(renewed) {
		findings = append(findings, plugins.Block(name, "the node reads Ready, but its kubelet last renewed its lease "+age(renewed[name].Time)+" ago",
			"see `journalctl -u kubelet` there, and check that the controller manager runs: it should have marked the node NotReady"))
	}
	return findings, nil
}
