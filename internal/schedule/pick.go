package schedule

import "slices"

// maxCapacityChecks bounds the work of one choice in a cluster that is nearly full.
const maxCapacityChecks = 16

// Pick returns the first waiting node that can drain beside those in flight, or "" if there is none.
// With nothing in flight it always returns a node; alone then says that no other should join it.
//
// No choice lets drains wait on each other in a circle. A node never takes room in a budget
// that an earlier one still needs, so the earliest drain gets on as it would by itself,
// provided that evicted pods find a place. That is what the rules on capacity and picky pods are for.
func Pick(cluster Cluster, waiting, inFlight []string) (node string, alone bool) {
	f := survey(cluster, inFlight)
	if len(waiting) == 0 || len(inFlight) == 1 && f.shuts(cluster.Node(inFlight[0])) {
		return "", false
	}
	checks := 0
	for _, name := range waiting {
		candidate := cluster.Node(name)
		if !f.admits(candidate) {
			continue
		}
		if len(inFlight) == 0 || f.fits(name, candidate) {
			return name, false
		}
		if checks++; checks == maxCapacityChecks {
			break
		}
	}
	if len(inFlight) > 0 {
		return "", false
	}
	// A budget that is merely spent may recover while others drain. One that is shut may open only after
	// the cordon, as a storage operator's does, and there is no telling what else that operator then needs.
	for _, name := range waiting {
		if !f.shuts(cluster.Node(name)) {
			return name, false
		}
	}
	return waiting[0], true
}

// flight sums up the nodes in flight.
type flight struct {
	cluster Cluster
	names   map[string]bool
	zones   []string
	// claims counts the pods that they have yet to evict, by budget.
	claims map[string]int
	// load and largest describe those pods, by pool.
	load, largest map[string]Resources
	// gambling says that one of them waits for picky pods to be replaced.
	gambling bool

	budgets map[string]Budget
}

func survey(cluster Cluster, inFlight []string) *flight {
	f := &flight{
		cluster: cluster, names: map[string]bool{}, claims: map[string]int{}, budgets: map[string]Budget{},
		load: map[string]Resources{}, largest: map[string]Resources{},
	}
	for _, name := range inFlight {
		node := cluster.Node(name)
		f.names[name] = true
		if node.Zone != "" && !slices.Contains(f.zones, node.Zone) {
			f.zones = append(f.zones, node.Zone)
		}
		for budget, share := range node.Budgets {
			f.claims[budget] += share.Pods
		}
		f.load[node.Pool], f.largest[node.Pool] = f.load[node.Pool].Plus(node.Load), f.largest[node.Pool].Max(node.Largest)
		f.gambling = f.gambling || f.gambles(node)
	}
	return f
}

func (f *flight) budget(name string) Budget {
	budget, known := f.budgets[name]
	if !known {
		budget = f.cluster.Budget(name)
		f.budgets[name] = budget
	}
	return budget
}

func (f *flight) shuts(node *Node) bool {
	for name := range node.Budgets {
		if f.budget(name).Shut {
			return true
		}
	}
	return false
}

// gambles reports whether the node's drain can end only after picky pods have been replaced elsewhere.
// Two such nodes might each be the only place for the other's pods.
func (f *flight) gambles(node *Node) bool {
	for name, share := range node.Budgets {
		if share.Picky && share.Pods > f.budget(name).Room {
			return true
		}
	}
	return false
}

// admits applies every rule but capacity.
func (f *flight) admits(node *Node) bool {
	if node.Zone != "" && slices.ContainsFunc(f.zones, func(zone string) bool { return zone != node.Zone }) {
		return false
	}
	for name, share := range node.Budgets {
		need := 1
		if claimed := f.claims[name]; claimed > 0 {
			need = claimed + share.Pods
		}
		if f.budget(name).Room < need {
			return false
		}
	}
	return !f.gambling || !f.gambles(node)
}

// fits reports whether the rest of the node's pool has room for its pods and for those still in flight.
func (f *flight) fits(name string, node *Node) bool {
	load, largest := f.load[node.Pool].Plus(node.Load), f.largest[node.Pool].Max(node.Largest)
	if load[Pods] == 0 {
		return true
	}
	placed := 0.0
	for _, other := range f.cluster.NodeNames() {
		if other == name || f.names[other] {
			continue
		}
		if host := f.cluster.Node(other); host.Open && host.Pool == node.Pool {
			if placed += portion(host.Free, load, largest); placed >= 1 {
				return true
			}
		}
	}
	return false
}

// portion estimates what part of load a host takes. Its scarcest resource decides,
// and a gap too small for the largest pod counts as lost.
func portion(free, load, largest Resources) float64 {
	bySum, slots := 1.0, load[Pods]
	for resource, need := range load {
		if need > 0 {
			bySum = min(bySum, float64(free[resource]-largest[resource])/float64(need))
			slots = min(slots, free[resource]/largest[resource])
		}
	}
	// The margin keeps three thirds from adding up to less than one.
	return max(0, bySum, float64(slots)/float64(load[Pods])*(1+1e-9))
}
