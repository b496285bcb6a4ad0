package kubeadm

import (
	"slices"

	"github.com/upgraded/upgraded/internal/schedule"
)

// cappedGroups resolves the caps on inventory groups to the workers of the run.
func (r *run) cappedGroups() ([]schedule.Group, error) {
	var groups []schedule.Group
	for _, capped := range r.request.GroupCaps {
		members := map[string]bool{}
		for _, host := range r.world.Inventory.Hosts {
			if capped.Group == "all" || slices.Contains(host.Groups, capped.Group) {
				members[host.Name] = true
			}
		}
		if len(members) == 0 {
			return nil, badInput("--max-unavailable-in names group %s, which has no host of the cluster in %s; check its spelling", capped.Group, r.request.Inventory)
		}
		group := schedule.Group{Name: capped.Group}
		for _, n := range r.included() {
			if members[n.Host] && !n.ControlPlane {
				group.Nodes = append(group.Nodes, n.Name)
			}
		}
		var err error
		if group.Cap, err = schedule.Window(capped.Limit, len(group.Nodes)); err != nil {
			return nil, badInput("group %s: %v", capped.Group, err)
		}
		groups = append(groups, group)
	}
	return groups, nil
}
