package kubeadm

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/upgraded/upgraded/internal/schedule"
	"github.com/upgraded/upgraded/steps"
)

// stagingWindow is how many hosts download at once, which spares the mirror and the registry.
const stagingWindow = 50

// quorumLimit is why control-plane nodes go one at a time.
const quorumLimit = "etcd's quorum"

func (c *cluster) Plan(stored steps.Run) (steps.Plan, error) {
	r, err := c.newRun(stored)
	if err != nil {
		return steps.Plan{}, err
	}
	planes, canary, workers := r.dueNodes()
	window, err := schedule.Window(c.request.MaxUnavailable, len(r.included())-len(r.Planes))
	if err != nil {
		return steps.Plan{}, &steps.InputError{Err: err}
	}
	groups, err := r.cappedGroups()
	if err != nil {
		return steps.Plan{}, err
	}

	phases := []steps.Phase{{
		Name: "stage", Summary: "download packages and images on every host; nothing is installed",
		Tasks: tasks(r.staged(), r.stageSteps), Window: stagingWindow, Estimate: time.Minute,
	}}
	for _, hop := range r.Hops {
		phases = append(phases, r.controlPlanePhases(hop)...)
		if hop != r.Spec.To {
			phases = append(phases, steps.Phase{
				Name: "configure-workers", Hop: hop, Summary: "step each worker's configuration through this minor; none is drained",
				Tasks: tasks(r.behind(hop), func(node string) []steps.Step { return []steps.Step{r.configureWorker(node, hop)} }), Window: stagingWindow, Estimate: 5 * time.Second,
			})
		}
	}
	phases = append(phases,
		steps.Phase{
			Name: "control-plane-kubelets", Summary: "drain each control-plane node and upgrade its kubelet",
			Tasks: upgrading(tasks(planes, r.kubeletSteps)), Picker: leadersLast{run: r, drains: true}, Estimate: 40 * time.Second, Variant: r.kubeletVariant(planes),
			Limit: quorumLimit, Outages: r.outages(r.changingMinor(planes)), OutageLike: "control-plane",
		},
		steps.Phase{
			Name: "prepare-workers", Summary: "steer evicted pods away from nodes still to be done, and give kube-proxy a minute to roll out",
			Tasks: []steps.Task{{Steps: []steps.Step{r.taintNodes(slices.Concat(canary, workers)), r.awaitKubeProxy()}}}, Estimate: 10 * time.Second,
		},
		steps.Phase{
			Name: "canary", Summary: "drain, upgrade and prove one worker",
			Tasks: upgrading(tasks(canary, r.kubeletSteps)), Estimate: time.Minute, Variant: r.kubeletVariant(canary),
		},
		steps.Phase{
			Name: "workers", Summary: "drain, upgrade and prove the other workers", Limit: "--max-unavailable", Variant: r.kubeletVariant(workers),
			Tasks: upgrading(tasks(workers, r.kubeletSteps)), Window: window, Picker: r.nodes.Picker(groups...), Estimate: time.Minute,
		},
		steps.Phase{
			Name: "verify", Summary: "confirm every version, and that controllers and DNS work",
			Tasks: []steps.Task{{Steps: []steps.Step{r.verifyVersions(), r.runFinalChecks(), r.removeMarks()}}}, Estimate: 10 * time.Second,
		},
	)
	phases = slices.DeleteFunc(phases, func(p steps.Phase) bool { return len(p.Tasks) == 0 })
	if first := slices.IndexFunc(phases, func(p steps.Phase) bool { return p.Name != "stage" && p.Name != "back-up" }); first >= 0 {
		phases[first].NoReturn = true
	}
	return steps.Plan{Phases: phases, Notes: r.notes(len(r.changingMinor(planes)) > 0), Hops: r.Hops, Premises: r.premises()}, nil
}

// controlPlanePhases take every API server through one hop.
func (r *run) controlPlanePhases(hop string) []steps.Phase {
	var all, behind []string
	for _, p := range r.Planes {
		all = append(all, p.Node)
		if older(p.Version, hop) {
			behind = append(behind, p.Node)
		}
	}
	if r.passed(hop) {
		return nil
	}
	backUp := steps.Phase{
		Name: "back-up", Hop: hop, Summary: "copy a verified etcd snapshot and the hosts' configuration to this machine",
		Tasks: []steps.Task{{Steps: []steps.Step{r.backUp(hop)}}}, Window: 2, Estimate: 10 * time.Second,
	}
	if len(behind) == 0 && !older(r.Configured, hop) && !slices.ContainsFunc(all, r.isDue) {
		return []steps.Phase{backUp}
	}
	// kubeadm's first node is the one that runs "upgrade apply", so these go in order.
	finish := steps.Phase{
		Name: "kubeadm", Hop: hop, Summary: "run kubeadm upgrade on each control-plane node",
		Tasks: tasks(all, func(node string) []steps.Step { return []steps.Step{r.runKubeadm(node, hop)} }), Estimate: 3 * time.Minute,
	}
	if planes, _, _ := r.dueNodes(); hop == r.Spec.To {
		// kubeadm rolls CoreDNS, whose pods linger when evicted. On a worker that wait overlaps the rest of the drain.
		finish.Tasks[0].Steps = slices.Insert(finish.Tasks[0].Steps, 0, r.taintNodes(planes))
	}
	if len(behind) > 0 && hop != r.Hops[0] {
		backUp.Tasks = append(backUp.Tasks, steps.Task{Node: all[0], Steps: []steps.Step{r.approveUpgrade(all[0], hop)}})
	}
	if r.NoHandover != "" {
		finish.Variant, finish.Limit, finish.Outages = "plain", quorumLimit, r.outages(behind)
		return []steps.Phase{backUp, finish}
	}
	finish.Summary, finish.Estimate = "let kubeadm update its configuration and the add-ons; it finds the manifests done", 5*time.Second
	return []steps.Phase{backUp, {
		Name: "control-plane", Hop: hop, Summary: "replace etcd, the API server and the controllers",
		Tasks:  tasks(behind, func(node string) []steps.Step { return []steps.Step{r.handOver(node, hop)} }),
		Picker: leadersLast{run: r}, Estimate: 20 * time.Second, Limit: quorumLimit, Outages: r.outages(behind),
	}, finish}
}

func (r *run) stageSteps(node string) []steps.Step {
	first := r.Hops[0]
	if node == r.Planes[0].Node && slices.ContainsFunc(r.Planes, func(p plane) bool { return older(p.Version, first) }) {
		// The approval mostly waits for pods, which it can do while the other hosts download.
		return []steps.Step{r.stagePackages(node), r.approveUpgrade(node, first), r.stageImages(node)}
	}
	return []steps.Step{r.stagePackages(node), r.stageImages(node)}
}

func (r *run) kubeletSteps(node string) []steps.Step {
	return []steps.Step{
		r.cordonNode(node),
		r.drainNode(node),
		r.upgradeKubelet(node),
		r.awaitNode(node),
		r.gateNode(node),
		r.uncordonNode(node),
		r.awaitWorkloads(node),
	}
}

func tasks(nodes []string, stepsOf func(node string) []steps.Step) []steps.Task {
	var list []steps.Task
	for _, node := range nodes {
		list = append(list, steps.Task{Node: node, Steps: stepsOf(node)})
	}
	return list
}

func upgrading(list []steps.Task) []steps.Task {
	for i := range list {
		list[i].Upgrades = true
	}
	return list
}

// dueNodes sorts the nodes that have work to be done. The canary is chosen before exclusions,
// so that excluding it on a resume moves no other node to another phase.
func (r *run) dueNodes() (planes, canary, workers []string) {
	chosen := false
	for _, due := range r.Due {
		_, isPlane := r.plane(due.Name)
		group := &workers
		if isPlane {
			group = &planes
		} else if !chosen {
			group, chosen = &canary, true
		}
		if r.hostOf[due.Name] != nil {
			*group = append(*group, due.Name)
		}
	}
	return planes, canary, workers
}

// staged lists the nodes that need the staged kubeadm: every control-plane node, and the due workers.
func (r *run) staged() []string {
	var nodes []string
	for _, n := range r.included() {
		if n.ControlPlane || r.isDue(n.Name) {
			nodes = append(nodes, n.Name)
		}
	}
	return nodes
}

// behind lists the workers whose kubeadm has not been through the hop's minor.
func (r *run) behind(hop string) []string {
	_, canary, workers := r.dueNodes()
	return slices.DeleteFunc(slices.Concat(canary, workers), func(node string) bool { return minor(r.due[node].Kubeadm) >= minor(hop) })
}

// changingMinor lists those of nodes whose kubelet goes to another minor, which restarts every static pod.
func (r *run) changingMinor(nodes []string) []string {
	among := sets.New(nodes...)
	var changing []string
	for _, n := range r.Spec.Nodes {
		if among.Has(n.Name) && (n.Version == "" || minor(n.Version) != minor(r.Spec.To)) {
			changing = append(changing, n.Name)
		}
	}
	return changing
}

// outages is how often the API is down when these control-plane nodes restart: etcd needs three members to spare one.
func (r *run) outages(restarting []string) int {
	if len(r.Planes) >= 3 {
		return 0
	}
	return len(restarting)
}

// kubeletVariant keeps the times of nodes that were not drained apart from the others'.
func (r *run) kubeletVariant(nodes []string) string {
	if r.request.SkipPatchDrain && len(r.changingMinor(nodes)) == 0 {
		return "undrained"
	}
	return ""
}

func (r *run) premises() map[string]string {
	premises := map[string]string{"the version in ConfigMap kubeadm-config": r.Configured}
	for _, p := range r.Planes {
		premises["the control plane on "+p.Node] = p.Version
	}
	return premises
}

func (r *run) notes(planeKubelets bool) []string {
	var notes []string
	replaced := slices.ContainsFunc(r.Planes, func(p plane) bool { return older(p.Version, r.Spec.To) })
	if len(r.Planes) < 3 && (replaced || planeKubelets) {
		notes = append(notes, fmt.Sprintf("With %d etcd member(s) there is no quorum while one restarts: the API will be down each time that the control plane, "+
			"or its kubelet, is replaced. Running pods keep running.", len(r.Planes)))
	}
	if r.NoHandover != "" && replaced {
		notes = append(notes, "Plain kubeadm replaces the control plane, because "+r.NoHandover+". It restarts etcd under a running API server, "+
			"which takes minutes for each node, and can make healthy nodes NotReady.")
	}
	return notes
}
