package schedule

import (
	"maps"
	"slices"
)

// maxRounds bounds a forecast's work, since each round looks at every waiting node.
const maxRounds = 200

// Round is nodes that can drain together.
type Round struct {
	Nodes []string
	// LimitedBy names what keeps the next node out. It is empty where the window is full or no node is left.
	LimitedBy string
}

// Forecast returns the first rounds in which Pick would take the waiting nodes,
// if each round ended before the next began and left the cluster as it is now.
func Forecast(cluster Cluster, waiting []string, window int) []Round {
	waiting = slices.Clone(waiting)
	var rounds []Round
	for len(waiting) > 0 && len(rounds) < maxRounds {
		var round Round
		// Whom Pick passes over stays out as the round grows, so the search goes on from where it stood.
		for from := 0; len(round.Nodes) < max(1, window) && len(waiting) > 0; {
			name, _ := Pick(cluster, waiting[from:], round.Nodes)
			if name == "" {
				round.LimitedBy = survey(cluster, round.Nodes).obstacle(round.Nodes[0], waiting)
				break
			}
			from += slices.Index(waiting[from:], name)
			waiting, round.Nodes = slices.Delete(waiting, from, from+1), append(round.Nodes, name)
		}
		rounds = append(rounds, round)
	}
	return rounds
}

// obstacle says why none of waiting can join a flight that began with first.
func (f *flight) obstacle(first string, waiting []string) string {
	for _, name := range slices.Sorted(maps.Keys(f.cluster.Node(first).Budgets)) {
		if f.budget(name).Shut {
			return "budget " + name + ", which allows no eviction"
		}
	}
	next := slices.IndexFunc(waiting, func(name string) bool {
		zone := f.cluster.Node(name).Zone
		return zone == "" || len(f.zones) == 0 || slices.Contains(f.zones, zone)
	})
	if next < 0 {
		return "the end of zone " + f.zones[0]
	}
	node := f.cluster.Node(waiting[next])
	for _, name := range slices.Sorted(maps.Keys(node.Budgets)) {
		if !f.admits(&Node{Budgets: map[string]Share{name: {Pods: node.Budgets[name].Pods}}}) {
			return "budget " + name
		}
	}
	if f.gambling && f.gambles(node) {
		return "pods that few nodes can take"
	}
	return "spare capacity"
}
