package kubeadm

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/upgraded/upgraded/internal/remote"
	pluginhost "github.com/upgraded/upgraded/plugins/host"
	"github.com/upgraded/upgraded/steps"
	"github.com/upgraded/upgraded/steps/node"
)

// record is what discovery learnt beyond steps.Spec. It is stored, so its JSON is a promise, and it holds no secrets.
type record struct {
	// Hops has one version for each minor on the way, and ends with the target.
	Hops   []string `json:"hops"`
	Planes []plane  `json:"planes"`
	// Configured is the version that kubeadm-config named.
	Configured string `json:"configured"`
	// Due lists the nodes that have work to be done, in inventory order.
	Due []dueNode `json:"due"`
	// NoHandover says why plain kubeadm replaces the control plane. Empty means that the handover does.
	NoHandover string `json:"noHandover,omitempty"`
	// An add-on that the cluster lacks must not come back.
	NoCoreDNS   bool          `json:"noCoreDNS,omitempty"`
	NoKubeProxy bool          `json:"noKubeProxy,omitempty"`
	Baseline    node.Baseline `json:"baseline"`
	// Watchers is how many clients watched endpoints. Zero means that the API servers would not say.
	Watchers int `json:"watchers,omitempty"`
}

// plane is a control-plane node.
type plane struct {
	Node string `json:"node"`
	Host string `json:"host"`
	// Hostname begins the identity under which its components hold leases.
	Hostname string `json:"hostname"`
	// API and Etcd are host:port, as seen from the host.
	API  string `json:"api"`
	Etcd string `json:"etcd"`
	// Version is the oldest among its manifests, and Newest the newest.
	Version string `json:"version"`
	Newest  string `json:"newest"`
}

type dueNode struct {
	Name string `json:"name"`
	// Kubeadm is the installed version.
	Kubeadm string `json:"kubeadm"`
	// Kubectl says whether that package is installed, and so to be upgraded.
	Kubectl bool `json:"kubectl,omitempty"`
}

// run is a cluster together with what discovery resolved: all that a step needs.
type run struct {
	*cluster
	*clients
	steps.Run
	record
	nodes *node.Cluster
	// hostOf has the nodes that are not excluded.
	hostOf map[string]remote.Host
	due    map[string]dueNode
	// restarted is the control-plane node that was last restarted: the best home for etcd's leadership.
	restarted string
	// watchersBack is true from the wait for the API's clients until the next restart of a server.
	watchersBack atomic.Bool

	describeOnce sync.Once
	described    pluginhost.Environment
}

func (c *cluster) newRun(stored steps.Run) (*run, error) {
	for _, n := range stored.Spec.Nodes {
		if n.ControlPlane && c.excludes(n.Name, n.Host) {
			return nil, cannotExclude(n.Name)
		}
	}
	return c.newPartialRun(stored)
}

// newPartialRun can do without a control-plane node, as a restore or an abort must when one is lost for good.
func (c *cluster) newPartialRun(stored steps.Run) (*run, error) {
	r := &run{cluster: c, Run: stored, hostOf: map[string]remote.Host{}, due: map[string]dueNode{}}
	if err := json.Unmarshal(stored.Spec.Detail, &r.record); err != nil {
		return nil, fmt.Errorf("read the stored run: %w", err)
	}
	for _, due := range r.Due {
		r.due[due.Name] = due
	}
	excluded := sets.New[string]()
	for _, n := range stored.Spec.Nodes {
		if n.Excluded || c.excludes(n.Name, n.Host) {
			excluded.Insert(n.Name)
			continue
		}
		if r.hostOf[n.Name] = c.world.Host(n.Host); r.hostOf[n.Name] == nil {
			return nil, badInput("%s no longer lists %s, the host of node %s; put it back, or pass --exclude %[3]s", c.request.Inventory, n.Host, n.Name)
		}
	}
	for _, name := range c.request.Exclude {
		known := slices.ContainsFunc(stored.Spec.Nodes, func(n steps.Node) bool { return n.Name == name || n.Host == name })
		if !known && c.world.Host(name) == nil {
			return nil, badInput("--exclude %s names neither a Node nor an inventory host; check its spelling", name)
		}
	}
	r.Planes = slices.DeleteFunc(r.Planes, func(p plane) bool { return r.hostOf[p.Node] == nil })
	if len(r.Planes) == 0 {
		return nil, badInput("--exclude leaves no control-plane node; keep at least one")
	}
	var err error
	if r.clients, err = c.attach(r.Planes); err != nil {
		return nil, err
	}
	r.nodes = &node.Cluster{API: r.api, View: r.view, Waivers: c.request.Waivers, Baseline: r.Baseline, Excluded: excluded}
	return r, nil
}

func (c *cluster) excludes(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(c.request.Exclude, name) })
}

func cannotExclude(name string) error {
	return badInput("%s cannot be excluded: every API server must be upgraded before any kubelet; repair it, or remove it from the cluster", name)
}

// included lists the nodes that the run may touch, in inventory order.
func (r *run) included() []steps.Node {
	return slices.DeleteFunc(slices.Clone(r.Spec.Nodes), func(n steps.Node) bool { return r.hostOf[n.Name] == nil })
}

func (r *run) plane(name string) (plane, bool) {
	i := slices.IndexFunc(r.Planes, func(p plane) bool { return p.Node == name })
	if i < 0 {
		return plane{}, false
	}
	return r.Planes[i], true
}

func (r *run) isDue(name string) bool {
	_, due := r.due[name]
	return due
}

// found returns a node as discovery saw it.
func (r *run) found(name string) steps.Node {
	return r.Spec.Nodes[slices.IndexFunc(r.Spec.Nodes, func(n steps.Node) bool { return n.Name == name })]
}

// passed reports whether the control plane had left the hop behind at the start, which only workers then go through.
func (r *run) passed(hop string) bool {
	return older(hop, r.Configured) || slices.ContainsFunc(r.Planes, func(p plane) bool { return older(hop, p.Newest) })
}
