package kubeadm

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/upgraded/upgraded/internal/inventory"
	"github.com/upgraded/upgraded/internal/remote"
	"github.com/upgraded/upgraded/steps"
)

func TestThePlanCountsTheAPIsOutages(t *testing.T) {
	for name, c := range map[string]struct {
		planes     int
		hops       []string
		noHandover string
		want       int
	}{
		"three nodes keep quorum":       {3, []string{"1.33.4", "1.34.3"}, "", 0},
		"each hop, and the kubelet":     {1, []string{"1.33.4", "1.34.3"}, "", 3},
		"the same with plain kubeadm":   {1, []string{"1.33.4", "1.34.3"}, "it was asked for", 3},
		"a kubelet's patch causes none": {1, []string{"1.32.4"}, "", 1},
		"either of two breaks quorum":   {2, []string{"1.33.4"}, "", 4},
	} {
		const from = "1.32.3"
		spec := steps.Spec{From: from, To: c.hops[len(c.hops)-1]}
		found := record{Hops: c.hops, Configured: from, NoHandover: c.noHandover}
		for i := range c.planes {
			node := fmt.Sprint("cp", i)
			spec.Nodes = append(spec.Nodes, steps.Node{Name: node, Host: node, ControlPlane: true, Version: from})
			found.Planes, found.Due = append(found.Planes, plane{Node: node, Version: from}), append(found.Due, dueNode{Name: node, Kubeadm: from})
		}
		spec.Detail, _ = json.Marshal(found)
		world := World{Inventory: &inventory.Inventory{}, Host: func(string) remote.Host { return struct{ remote.Host }{} }}
		plan, err := (&cluster{world: world, clients: &clients{}}).Plan(steps.Run{Spec: spec})
		outages := 0
		for _, phase := range plan.Phases {
			outages += phase.Outages
		}
		if err != nil || outages != c.want {
			t.Errorf("%s: %d outages, %v; want %d", name, outages, err, c.want)
		}
	}
}
