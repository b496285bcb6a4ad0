//go:build lab

package e2e

import (
	"bufio"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/upgraded/upgraded/internal/remote"
	"github.com/upgraded/upgraded/test/lab"
)

// TestLab runs no upgrade. It shows that the lab's faults are real, and that the Watcher and the assertions see them.
func TestLab(t *testing.T) {
	c := boot(t, lab.Options{Planes: 3, Workers: 3, Spares: 1})
	for _, test := range []struct {
		name string
		run  func(*cluster)
	}{
		{"is sealed off", labIsSealedOff},
		{"an idle cluster is unchanged and not upgraded", idleClusterIsNotUpgraded},
		{"leftovers are noticed", leftoversAreNoticed},
		{"SSH faults", sshFaultsBite},
		{"a drain is seen", drainIsSeen},
		{"a power cut and a frozen member are seen", outagesAreSeen},
	} {
		t.Run(test.name, func(t *testing.T) {
			own := *c
			own.t = t
			own.observe()
			defer own.watcher.Stop()
			test.run(&own)
		})
	}
}

func (c *cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) expectFaults(found faults, wants ...string) {
	c.t.Helper()
	for _, want := range wants {
		if !strings.Contains(strings.Join(found, "\n"), want) {
			c.t.Errorf("want a fault with %q, got %q", want, found)
		}
	}
}

func labIsSealedOff(c *cluster) {
	if routes, err := c.Command(interrupted, "ip", "route", "show", "default").Output(); err != nil || len(routes) > 0 {
		c.t.Errorf("want no default route, got %q, %v", routes, err)
	}
	if units := c.on("spare1", "find /sys/fs/cgroup -name kubelet.service -o -name kubepods"); units != "" {
		c.t.Errorf("a host with no kubelet sees the cgroups of others:\n%s", units)
	}
	if options := c.on("spare1", "findmnt --noheadings --output VFS-OPTIONS --target /proc/sys/vm"); !strings.HasPrefix(options, "ro,") {
		c.t.Errorf("the kernel's settings are mounted %s", options)
	}
}

func idleClusterIsNotUpgraded(c *cluster) {
	now := c.snapshot()
	c.report(c.versionFaults(now, lab.Current))
	c.expectFaults(c.versionFaults(now, lab.NextMinor), "kubelet of w3", "package kubeadm on cp2", "kubeadm-config", "etcd-cp3 runs", "coredns runs")
	c.expectFaults(c.certificateFaults(now), "apiserver.crt on cp1 was not renewed")
	c.assertUnchanged()
	c.report(harm(c.watcher.Stop(), nil))
}

func leftoversAreNoticed(c *cluster) {
	c.on("w1", `mkdir "$1"; apt-mark unhold kubelet`, remote.WorkDir)
	c.kubectl("taint", "node", "w1", "upgraded.io/test:PreferNoSchedule")
	c.kubectl("annotate", "node", "w1", "upgraded.io/test=1")
	c.kubectl("create", "configmap", "upgraded-test")
	c.expectFaults(c.asFoundFaults(c.snapshot()), "/var/lib/upgraded", "w1 has holds", "w1 has taints", "marked upgraded.io/test", "ConfigMap/upgraded-test")
}

func sshFaultsBite(c *cluster) {
	dial := func() (net.Conn, error) { return c.Dial(interrupted, "tcp", lab.Address("w1")+":22") }
	open := func() net.Conn {
		connection, err := dial()
		c.check(err)
		c.t.Cleanup(func() { connection.Close() })
		_, err = bufio.NewReader(connection).ReadString('\n')
		c.check(err)
		return connection
	}
	// sshd answers a client's greeting at once.
	greet := func(connection net.Conn) error {
		c.check(connection.SetDeadline(time.Now().Add(2 * time.Second)))
		if _, err := connection.Write([]byte("SSH-2.0-test\r\n")); err != nil {
			return err
		}
		_, err := connection.Read(make([]byte, 1))
		return err
	}

	connection := open()
	count, err := c.ResetSSH(interrupted, "w1")
	if got := greet(connection); err != nil || count != 1 || !errors.Is(got, syscall.ECONNRESET) {
		c.t.Errorf("ResetSSH = %d, %v, and the connection gives: %v", count, err, got)
	}

	connection = open()
	count, err = c.DropSSH(interrupted, "w1")
	if got := greet(connection); err != nil || count != 1 || !errors.Is(got, os.ErrDeadlineExceeded) {
		c.t.Errorf("DropSSH = %d, %v, and the connection gives: %v", count, err, got)
	}
	c.check(c.SSH(interrupted, "w1", "true").Run())

	unblock, err := c.BlockSSH(interrupted, "w1")
	c.check(err)
	if c.SSH(interrupted, "w1", "true").Run() == nil {
		c.t.Error("SSH works while it is blocked")
	}
	c.check(unblock())
	c.check(c.SSH(interrupted, "w1", "true").Run())
}

func drainIsSeen(c *cluster) {
	pods := strings.Fields(c.kubectl("get", "pods", "--selector=app=web", "--field-selector=spec.nodeName=w2", "--output=name"))
	c.kubectl("drain", "w2", "--ignore-daemonsets", "--pod-selector=app=web")
	c.kubectl("uncordon", "w2")
	c.check(c.WaitSettled(interrupted))
	seen := c.watcher.Stop()
	c.report(harm(seen, nil))
	if seen.PeakCordonedWorkers != 1 || seen.Evictions != len(pods) || seen.FewestReadyWebPods != lab.WebReplicas-1 {
		c.t.Errorf("want one cordon and %d evictions, one at a time; saw: %s", len(pods), seen)
	}
}

func outagesAreSeen(c *cluster) {
	const bootID = "cat /proc/sys/kernel/random/boot_id"
	before := c.on("w3", bootID)
	c.check(c.Reboot(interrupted, "w3"))
	if c.on("w3", bootID) == before {
		c.t.Error("w3 has kept its boot id")
	}

	c.check(c.PowerOff(interrupted, "cp1"))
	thaw, err := c.Freeze(interrupted, "cp2", "etcd")
	c.check(err)
	// Longer than the Watcher waits for a member.
	time.Sleep(7 * time.Second)
	c.check(thaw())
	c.check(c.PowerOn(interrupted, "cp1"))
	c.check(c.WaitSettled(interrupted))

	seen := c.watcher.Stop()
	c.expectFaults(harm(seen, nil), "2 etcd members were down", "API servers were down", "web requests failed")
	if !slices.ContainsFunc(seen.Incidents, func(incident string) bool { return strings.Contains(incident, "etcd on cp1 is back") }) {
		c.t.Errorf("want cp1's etcd back, got %q", seen.Incidents)
	}
}
