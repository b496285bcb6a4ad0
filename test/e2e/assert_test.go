//go:build lab

package e2e

import (
	_ "embed"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgraded/upgraded/test/lab"
)

//go:embed testdata/describe-host.sh
var describeHost string

// renewable are the files of a control-plane host that hold a certificate which an upgrade renews.
var renewable = []string{
	"admin.conf", "controller-manager.conf", "scheduler.conf",
	"pki/apiserver.crt", "pki/apiserver-etcd-client.crt", "pki/apiserver-kubelet-client.crt", "pki/front-proxy-client.crt",
	"pki/etcd/server.crt", "pki/etcd/peer.crt", "pki/etcd/healthcheck-client.crt",
}

// snapshot is the state of the Nodes and their hosts, by name.
type snapshot struct {
	nodes map[string]corev1.Node
	hosts map[string]hostState
}

// hostState is what describe-host.sh prints.
type hostState struct{ packages, holds, files, leftovers map[string]string }

func (c *cluster) snapshot() *snapshot {
	c.t.Helper()
	taken := &snapshot{nodes: map[string]corev1.Node{}, hosts: map[string]hostState{}}
	for _, name := range c.Nodes() {
		c.retry("read node "+name, func() error {
			node, err := c.Client.CoreV1().Nodes().Get(interrupted, name, metav1.GetOptions{})
			if err == nil {
				taken.nodes[name] = *node
			}
			return err
		})
		kinds := map[string]map[string]string{"package": {}, "hold": {}, "file": {}, "leftover": {}}
		for line := range strings.Lines(c.on(name, describeHost)) {
			fields := strings.Fields(line)
			kinds[fields[0]][fields[1]] = fields[2]
		}
		taken.hosts[name] = hostState{kinds["package"], kinds["hold"], kinds["file"], kinds["leftover"]}
	}
	return taken
}

// tolerance is harm that a test's own fault does, and that upgraded is not to blame for.
type tolerance int

const (
	// workerOutage allows NotReady workers, failed web requests and fewer web pods than the budget keeps.
	workerOutage tolerance = iota
	// secondMemberDown allows more than one etcd member and one API server to be down.
	secondMemberDown
)

// assertUpgraded checks that everything is at version, that all else is as found, and that users saw no harm.
func (c *cluster) assertUpgraded(version string, tolerated ...tolerance) {
	c.t.Helper()
	if err := c.WaitSettled(interrupted); err != nil {
		c.t.Fatal(err)
	}
	now := c.snapshot()
	c.report(c.versionFaults(now, version))
	c.report(c.certificateFaults(now))
	c.report(c.asFoundFaults(now))
	seen := c.watcher.Stop()
	c.t.Logf("in %.0f s: %s", seen.Seconds, seen)
	c.report(harm(seen, tolerated))
}

// assertUnchanged checks that no host and no Node differs from what was found, and that users saw nothing.
func (c *cluster) assertUnchanged() {
	c.t.Helper()
	now := c.snapshot()
	c.report(c.asFoundFaults(now))
	for name, host := range now.hosts {
		if found := c.found.hosts[name]; !maps.Equal(host.packages, found.packages) || !maps.Equal(host.files, found.files) {
			c.t.Errorf("no-surprise: %s has changed:\nfound %v\n  now %v", name, found, host)
		}
	}
	if seen := c.watcher.Stop(); seen.Evictions+seen.PeakCordonedWorkers+seen.MostAPIServersDown+seen.MostEtcdMembersDown > 0 {
		c.t.Errorf("no-surprise: the cluster was disrupted: %s", seen)
	}
}

// faults are sentences, each of which starts with the guarantee that was broken.
type faults []string

func (f *faults) unless(holds bool, format string, args ...any) {
	if !holds {
		*f = append(*f, fmt.Sprintf(format, args...))
	}
}

func (c *cluster) report(found faults) {
	c.t.Helper()
	for _, fault := range found {
		c.t.Error(fault)
	}
}

func (c *cluster) versionFaults(now *snapshot, version string) (f faults) {
	c.t.Helper()
	for _, name := range c.Nodes() {
		kubelet := now.nodes[name].Status.NodeInfo.KubeletVersion
		f.unless(kubelet == "v"+version, "target: the kubelet of %s is %s", name, kubelet)
		for pkg, state := range now.hosts[name].packages {
			f.unless(strings.HasPrefix(state, "installed="+version+"-"), "target: package %s on %s is %s", pkg, name, state)
		}
	}
	config := c.kubectl("get", "configmap/kubeadm-config", "--namespace=kube-system", "--output=jsonpath={.data.ClusterConfiguration}")
	f.unless(strings.Contains(config, "\nkubernetesVersion: v"+version+"\n"), "target: kubeadm-config is\n%s", config)

	images, err := c.Images(interrupted, version)
	if err != nil {
		c.t.Fatal(err)
	}
	// One line for each of the control plane's and the add-ons' pods, and for the add-ons' templates.
	running := c.kubectl("get", "pods,deployments,daemonsets", "--namespace=kube-system", "--output=go-template="+
		`{{range .items}}{{if not .metadata.deletionTimestamp}}{{$name := .metadata.name}}`+
		`{{range (or .spec.template .).spec.containers}}{{$name}} {{.image}}{{"\n"}}{{end}}{{end}}{{end}}`)
	for line := range strings.Lines(running) {
		name, image, _ := strings.Cut(strings.TrimSpace(line), " ")
		f.unless(slices.Contains(images, image), "target: %s runs %s", name, image)
	}
	return f
}

func (c *cluster) certificateFaults(now *snapshot) (f faults) {
	for _, name := range c.Planes() {
		before, after := c.found.hosts[name].files, now.hosts[name].files
		for _, file := range renewable {
			path := "/etc/kubernetes/" + file
			f.unless(after[path] != "" && after[path] != before[path], "target: %s on %s was not renewed", path, name)
		}
		const authority = "/etc/kubernetes/pki/ca.crt"
		f.unless(after[authority] == before[authority], "as-found: the certificate authority on %s has changed", name)
	}
	return f
}

func (c *cluster) asFoundFaults(now *snapshot) (f faults) {
	c.t.Helper()
	for _, name := range c.Nodes() {
		node, foundNode := now.nodes[name], c.found.nodes[name]
		f.unless(node.Spec.Unschedulable == foundNode.Spec.Unschedulable, "as-found: %s has unschedulable=%t", name, node.Spec.Unschedulable)
		f.unless(reflect.DeepEqual(taints(node), taints(foundNode)), "as-found: %s has taints %v, and had %v", name, taints(node), taints(foundNode))
		for _, key := range slices.Concat(slices.Sorted(maps.Keys(node.Annotations)), slices.Sorted(maps.Keys(node.Labels))) {
			f.unless(!strings.Contains(key, "upgraded"), "as-found: %s is still marked %s", name, key)
		}
		host, foundHost := now.hosts[name], c.found.hosts[name]
		f.unless(maps.Equal(host.holds, foundHost.holds), "as-found: %s has holds %v, and had %v", name, host.holds, foundHost.holds)
		f.unless(len(host.leftovers) == 0, "as-found: %s still has %v", name, host.leftovers)
	}
	objects := c.kubectl("get", "namespaces,pods,services,configmaps,secrets,jobs,cronjobs,deployments,replicasets,daemonsets,leases",
		"--all-namespaces", `--output=go-template={{range .items}}{{if not .metadata.deletionTimestamp}}{{.kind}}/{{.metadata.name}} {{end}}{{end}}`)
	for _, object := range strings.Fields(objects) {
		f.unless(!strings.Contains(object, "upgraded"), "as-found: %s is still there", object)
	}
	return f
}

func taints(node corev1.Node) []string {
	var written []string
	for _, taint := range node.Spec.Taints {
		written = append(written, taint.ToString())
	}
	slices.Sort(written)
	return written
}

// harm holds what a Watcher saw against the guarantees. Failed API probes are none: a restart may cut off a request.
func harm(seen lab.Report, tolerated []tolerance) (f faults) {
	f.unless(seen.Web.Asked > 0 && seen.FewestReadyWebPods >= 0, "the Watcher saw nothing")
	f.unless(len(seen.KubeletsAhead) == 0, "skew: the kubelets of %v were newer than an API server", seen.KubeletsAhead)
	if !slices.Contains(tolerated, secondMemberDown) {
		f.unless(seen.MostEtcdMembersDown <= 1, "quorum: %d etcd members were down at once", seen.MostEtcdMembersDown)
		f.unless(seen.MostAPIServersDown <= 1, "quorum: %d API servers were down at once", seen.MostAPIServersDown)
	}
	if !slices.Contains(tolerated, workerOutage) {
		f.unless(seen.Web.Failed == 0, "budgets: %d of %d web requests failed", seen.Web.Failed, seen.Web.Asked)
		f.unless(seen.FewestReadyWebPods >= lab.WebReplicas-1, "budgets: only %d web pods were ready", seen.FewestReadyWebPods)
		f.unless(len(seen.NotReadyWorkers) == 0, "budgets: workers %v were NotReady", seen.NotReadyWorkers)
	}
	return f
}
