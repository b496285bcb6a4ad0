//go:build lab

package e2e

import (
	"testing"

	"github.com/upgraded/upgraded/test/lab"
)

func TestMinorUpgradeOfThreePlusThree(t *testing.T) {
	c := boot(t, lab.Options{Planes: 3, Workers: 3})
	c.kubectl("taint", "node", "w2", "example.com/spot:PreferNoSchedule")
	c.on("w3", "apt-mark unhold kubectl")

	c.start(lab.NextMinor, "--on-halt=exit").expectExit(0)

	c.assertUpgraded(lab.NextMinor)
	if seen := c.watcher.Stop(); seen.PeakCordonedWorkers != 1 || seen.Evictions < lab.WebReplicas {
		t.Errorf("want one worker drained at a time, and every web pod evicted; saw: %s", seen)
	}
	got := c.status()
	if got.State != "succeeded" || len(got.Nodes) != len(c.Nodes()) {
		t.Errorf("want a status of succeeded with every node, got:\n%s", got.Raw)
	}
}

func TestPatchUpgradeThenNothingToDo(t *testing.T) {
	c := boot(t, lab.Options{Version: lab.EarlyPatch})

	c.start(lab.NextMinor, "--on-halt=exit").expectExit(0)
	c.assertUpgraded(lab.NextMinor)

	c.found = nil
	again := c.start(lab.NextMinor, "--on-halt=exit")
	again.expectExit(0)
	again.waitOutput("nothing to do")
	c.assertUnchanged()
}

func TestSameCommandFinishesAfterKill(t *testing.T) {
	c := boot(t, lab.Options{})

	// The worst moment for a lone control plane: its API server has been stopped, and no new one has started.
	first := c.start(lab.NextMinor, "--on-halt=exit")
	c.waitFor("the API server to stop", func() bool {
		return first.exited() || c.on("cp1", "pidof kube-apiserver || true") == ""
	})
	if first.exited() {
		t.Fatalf("upgraded exited with status %d before it could be killed", first.wait())
	}
	first.kill()

	c.start(lab.NextMinor, "--on-halt=exit").expectExit(0)
	c.assertUpgraded(lab.NextMinor)
}

func TestPlainKubeadm(t *testing.T) {
	c := boot(t, lab.Options{Offer: []string{lab.EarlyPatch, lab.NextMinor}})

	// Not the newest patch on offer, which apt would choose by itself.
	c.start(lab.EarlyPatch, "--control-plane=kubeadm", "--on-halt=exit").expectExit(0)

	// kubeadm replaces etcd under a running API server, and the kubelets connected to that miss their heartbeats.
	c.assertUpgraded(lab.EarlyPatch, workerOutage)
}
