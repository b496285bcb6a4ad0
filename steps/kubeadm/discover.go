package kubeadm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/upgraded/upgraded/internal/remote"
	"github.com/upgraded/upgraded/plugins"
	"github.com/upgraded/upgraded/steps"
	"github.com/upgraded/upgraded/steps/node"
)

const controlPlaneLabel = "node-role.kubernetes.io/control-plane"

// member is a Node together with its host. A Node that is excluded may have none.
type member struct {
	steps.Node
	machine
	// marked says that an earlier run left its cordon or taint here.
	marked bool
}

func (c *cluster) Discover(ctx context.Context) (steps.Spec, error) {
	spec := steps.Spec{Distribution: plugins.Kubeadm, Identity: c.identity}
	var wanted *target
	if text := cmp.Or(c.request.To, c.world.Inventory.Version); text != "" {
		parsed, err := parseTarget(text)
		if err != nil {
			return spec, err
		}
		wanted = &parsed
	}
	machines, err := c.inspectAll(ctx)
	if err != nil {
		return spec, &steps.InputError{Err: err}
	}
	var found record
	if found.Planes, err = planesOf(machines); err != nil {
		return spec, err
	}
	clients, err := c.attach(found.Planes)
	if err != nil {
		return spec, err
	}
	members, err := c.matchNodes(ctx, clients.api, machines)
	if err != nil {
		return spec, err
	}
	config, err := readConfiguration(ctx, clients.api)
	if err != nil {
		return spec, err
	}
	found.Configured = config.version

	seen, hosts := sightings(members, config.version)
	if wanted == nil {
		running := slices.MaxFunc(found.Planes, func(a, b plane) int { return compareVersions(a.Version, b.Version) })
		wanted = &target{minor: minor(running.Version)}
	}
	found.Hops, err = route(seen, *wanted, func(t target) (string, error) { return offeredEverywhere(ctx, hosts, t) })
	if err != nil {
		return spec, err
	}
	spec.From, spec.To = slices.MinFunc(seen, bySighting).version, found.Hops[len(found.Hops)-1]
	for _, m := range members {
		spec.Nodes = append(spec.Nodes, m.Node)
		if !m.Excluded && (m.Version != spec.To || !m.packages.at(spec.To) || m.marked || m.interrupted) {
			found.Due = append(found.Due, dueNode{Name: m.Name, Kubeadm: m.packages.Kubeadm, Kubectl: m.packages.Kubectl != ""})
		}
	}
	spec.UpToDate = spec.From == spec.To && len(found.Due) == 0

	if found.NoHandover, err = c.proveRendering(ctx, config, machines); err != nil {
		return spec, err
	}
	if err := found.noteAddons(ctx, clients.api, config); err != nil {
		return spec, err
	}
	if found.Baseline, err = (&node.Cluster{API: clients.api, View: clients.view}).TakeBaseline(ctx); err != nil {
		return spec, fmt.Errorf("record the workloads' health: %w", err)
	}
	if count, err := countWatchers(ctx, clients.api, found.Planes); err == nil {
		found.Watchers = count
	}
	spec.Detail, err = json.Marshal(found)
	return spec, err
}

// inspectAll returns the hosts in inventory order, each machine once.
func (c *cluster) inspectAll(ctx context.Context) ([]machine, error) {
	hosts := c.nodeHosts()
	var mu sync.Mutex
	byHost := map[string]machine{}
	err := remote.Each(ctx, hosts, func(ctx context.Context, host remote.Host) error {
		m, err := inspect(ctx, host)
		switch {
		case err != nil && c.excludes(host.Name(), m.node):
			return nil
		case err != nil:
			return err
		case m.clusterID != "" && m.clusterID != c.identity.ClusterID:
			return errors.New("its certificate authority is another cluster's; an inventory must list one cluster")
		case inPodOn(m):
			return errors.New("upgraded runs in a pod on this node, and its drain would stop the run; start it outside the cluster")
		}
		mu.Lock()
		defer mu.Unlock()
		byHost[host.Name()] = m
		return nil
	})
	if err != nil {
		return nil, err
	}
	var machines []machine
	byNode := map[string]machine{}
	for _, host := range hosts {
		m, inspected := byHost[host.Name()]
		twin, taken := byNode[m.node]
		switch {
		case !inspected, taken && twin.bootID == m.bootID:
		case taken:
			return nil, fmt.Errorf("%s and %s are different machines, and both are Node %s; take the stale one out of the inventory", twin.host.Name(), host.Name(), m.node)
		default:
			byNode[m.node] = m
			machines = append(machines, m)
		}
	}
	return machines, nil
}

func inPodOn(m machine) bool {
	if os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		return false
	}
	own, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return err == nil && strings.TrimSpace(string(own)) == m.bootID
}

// planesOf goes by the manifests: inventories often list control-plane hosts among the workers too.
func planesOf(machines []machine) ([]plane, error) {
	var planes []plane
	for _, m := range machines {
		if !m.runsControlPlane() {
			continue
		}
		if err := m.manifests.complete(); err != nil {
			return nil, badInput("%s: %w", m.host.Name(), err)
		}
		oldest, newest, err := m.manifests.versions()
		if err != nil {
			return nil, badInput("%s: %w", m.host.Name(), err)
		}
		planes = append(planes, plane{
			Node: m.node, Host: m.host.Name(), Hostname: m.hostname, Version: oldest, Newest: newest,
			API: m.manifests[apiServerName].apiAddress(), Etcd: m.manifests[etcdName].etcdAddress(),
		})
	}
	if len(planes) == 0 {
		return nil, badInput("no host has a control plane in /etc/kubernetes/manifests; check the inventory and --exclude")
	}
	return planes, nil
}

func (m machine) runsControlPlane() bool {
	return m.manifests[apiServerName].Pod != nil || m.manifests[managerName].Pod != nil || m.manifests[schedulerName].Pod != nil
}

// matchNodes requires one host for each Node that is not excluded, and one Node for each host.
func (c *cluster) matchNodes(ctx context.Context, api API, machines []machine) ([]member, error) {
	hostless := map[string]member{}
	nodes, err := listNodes(ctx, api)
	if err != nil {
		return nil, fmt.Errorf("%w; an API server must be up before an upgrade can start", err)
	}
	for _, n := range nodes {
		version, _ := plainVersion(n.Status.NodeInfo.KubeletVersion)
		_, labelled := n.Labels[controlPlaneLabel]
		hostless[n.Name] = member{
			Node:   steps.Node{Name: n.Name, Version: version, ControlPlane: labelled, Excluded: c.excludes(n.Name)},
			marked: node.CordonedByUs(n) || node.TaintedByUs(n),
		}
	}

	var members []member
	var problems []error
	for _, m := range machines {
		matched, found := hostless[m.node]
		delete(hostless, m.node)
		if !found {
			if !c.excludes(m.host.Name(), m.node) {
				problems = append(problems, fmt.Errorf("%s is no Node: its kubelet is %s, which the cluster does not have; join it again, take it out of the inventory, or pass --exclude %[1]s", m.host.Name(), m.node))
			}
			continue
		}
		if matched.ControlPlane && !m.runsControlPlane() {
			problems = append(problems, fmt.Errorf("%s is labelled %s: %w", m.host.Name(), controlPlaneLabel, m.manifests.complete()))
		}
		matched.machine, matched.Host, matched.ControlPlane = m, m.host.Name(), m.runsControlPlane()
		matched.Excluded = c.excludes(m.node, m.host.Name())
		members = append(members, matched)
	}
	matched := len(members)
	for _, m := range hostless {
		members = append(members, m)
	}
	slices.SortFunc(members[matched:], func(a, b member) int { return cmp.Compare(a.Name, b.Name) })
	for _, m := range members {
		switch {
		case m.ControlPlane && m.Excluded:
			problems = append(problems, cannotExclude(m.Name))
		case m.Host == "" && !m.Excluded:
			problems = append(problems, fmt.Errorf("node %s has no host in the inventory; add it, or pass --exclude %[1]s", m.Name))
		}
	}
	if len(problems) > 0 {
		return nil, &steps.InputError{Err: errors.Join(problems...)}
	}
	return members, nil
}

// sightings lists every version in the part of the cluster that the run may change, and that part's hosts.
func sightings(members []member, configured string) (seen []sighting, hosts []remote.Host) {
	see := func(text, what string) {
		if version, ok := plainVersion(text); ok {
			seen = append(seen, sighting{version, what})
		}
	}
	for _, m := range members {
		if m.Excluded {
			continue
		}
		hosts = append(hosts, m.host)
		if m.ControlPlane {
			oldest, newest, _ := m.manifests.versions()
			see(newest, "the control plane on "+m.Name)
			see(oldest, "the control plane on "+m.Name)
		}
		see(m.Version, "the kubelet on "+m.Name)
		see(m.packages.Kubelet, "the kubelet package on "+m.Name)
		see(m.packages.Kubeadm, "the kubeadm package on "+m.Name)
	}
	see(configured, "the version in ConfigMap kubeadm-config")
	return seen, hosts
}

func (r *record) noteAddons(ctx context.Context, api API, config configuration) error {
	_, dnsErr := api.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, coreDNSName, metav1.GetOptions{})
	_, proxyErr := api.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, kubeProxyName, metav1.GetOptions{})
	r.NoCoreDNS = config.DNS.Disabled || apierrors.IsNotFound(dnsErr)
	r.NoKubeProxy = config.Proxy.Disabled || apierrors.IsNotFound(proxyErr)
	for _, err := range []error{dnsErr, proxyErr} {
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("look for the add-ons: %w", err)
		}
	}
	return nil
}

func listNodes(ctx context.Context, api API) ([]*corev1.Node, error) {
	var nodes []*corev1.Node
	list := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return api.CoreV1().Nodes().List(ctx, options)
	})
	err := list.EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		n := object.(*corev1.Node)
		n.Status.Images = nil
		if !n.Spec.Unschedulable {
			n.ManagedFields = nil // They are kept only to tell whose a cordon is.
		}
		nodes = append(nodes, n)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the Nodes: %w", err)
	}
	return nodes, nil
}
