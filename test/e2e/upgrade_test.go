//go:build lab

package e2e

import (
	"strings"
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
	c.on("cp1", `mkdir /etc/patches && echo 'metadata: {labels: {patched: "yes"}}' >/etc/patches/kube-scheduler.yaml &&
		sed -i 's/^    tier: control-plane/&\n    patched: "yes"/' /etc/kubernetes/manifests/kube-scheduler.yaml`)
	c.on("w1", "mkdir /etc/patches")
	c.waitFor("the patched scheduler", func() bool {
		return c.kubectl("get", "pods", "--namespace=kube-system", "--selector=patched", "--field-selector=status.phase=Running", "--output=name") != ""
	})

	unpatched := c.start(lab.NextMinor, "--on-halt=exit")
	unpatched.expectExit(3)
	unpatched.waitOutput("label patched would be lost")

	c.start(lab.NextMinor, "--patches=/etc/patches", "--on-halt=exit").expectExit(0)
	c.assertUpgraded(lab.NextMinor)
	c.on("cp1", "grep -q patched /etc/kubernetes/manifests/kube-scheduler.yaml")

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

func TestThreeMinorsInOneRun(t *testing.T) {
	c := boot(t, lab.Options{Version: "1.31.4", Workers: 2, Offer: []string{"1.32.3", lab.Current, lab.NextMinor}})

	run := c.start(lab.NextMinor, "--on-halt=exit", "--verbose")
	run.expectExit(0)

	c.assertUpgraded(lab.NextMinor)
	for _, worker := range c.Workers() {
		if drains := strings.Count(run.output(), worker+" drain-node: started"); drains != 1 {
			t.Errorf("%s was drained %d times, want once", worker, drains)
		}
	}
}
