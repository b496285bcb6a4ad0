//go:build lab

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/upgraded/upgraded/state"
	"github.com/upgraded/upgraded/test/lab"
)

func TestRestore(t *testing.T) {
	c := boot(t, lab.Options{Planes: 3, Workers: 1})
	c.kubectl("create", "configmap", "before-backup", "--from-literal=kept=yes")
	oldEtcd := c.etcdVersion("cp1")

	c.start(lab.NextMinor, "--on-halt=exit").expectExit(0)
	c.check(c.WaitSettled(interrupted))
	c.report(c.versionFaults(c.snapshot(), lab.NextMinor))
	if c.etcdVersion("cp1") == oldEtcd {
		t.Fatalf("etcd is still %s, so the restore would not take it back across a minor", oldEtcd)
	}
	c.kubectl("create", "configmap", "after-backup")

	c.logf("every etcd member loses its data")
	for _, host := range c.Planes() {
		c.on(host, `pids=$(pidof etcd kube-apiserver)
			kill -STOP $pids
			head -c 65536 /dev/urandom >/var/lib/etcd/member/snap/db
			kill -KILL $pids`)
	}
	if c.Kubectl(interrupted, "get", "configmap/after-backup", "--request-timeout=5s").Run() == nil {
		t.Fatal("the API still answers")
	}

	c.upgraded("restore", "--confirm", c.run().ClusterName, "--on-halt=exit").expectExit(0)
	if run := c.run(); run.Kind != state.Restore || run.State != state.Succeeded || run.To != lab.Current {
		t.Errorf("want a restore to %s that has succeeded, got:\n%s", lab.Current, c.status().Raw)
	}
	c.check(c.WaitSettled(interrupted))
	now := c.snapshot()
	c.report(c.versionFaults(now, lab.Current))
	c.report(c.asFoundFaults(now))
	c.report(c.configurationFaults(now))
	for _, host := range c.Planes() {
		c.expectAPIServer(host, lab.Current)
		c.retry("read etcd's version", func() error {
			if version := c.etcdVersion(host); version != oldEtcd {
				return fmt.Errorf("%s has %s, and had %s", host, version, oldEtcd)
			}
			return nil
		})
	}
	if kept := c.kubectl("get", "configmap/before-backup", "--output=jsonpath={.data.kept}"); kept != "yes" {
		t.Errorf("the object written before the backup holds %q", kept)
	}
	if later := c.kubectl("get", "configmap/after-backup", "--ignore-not-found", "--output=name"); later != "" {
		t.Errorf("%s has survived the restore", later)
	}

	// The restored statuses are as old as the backup. Only new pods prove the controllers, the kubelets and kube-proxy.
	c.kubectl("rollout", "restart", "deployment/web")
	c.kubectl("rollout", "status", "deployment/web", "--timeout=3m")
	c.check(c.WaitSettled(interrupted))
}

// etcdVersion is what the running member says of itself and of its cluster.
func (c *cluster) etcdVersion(host string) string {
	c.t.Helper()
	return c.on(host, `cd /etc/kubernetes/pki/etcd
		curl --silent --show-error --fail --cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key https://127.0.0.1:2379/version`)
}

// configurationFaults compares the manifests, the repositories and the kubelets' configuration with those found.
func (c *cluster) configurationFaults(now *snapshot) (f faults) {
	for name, host := range now.hosts {
		found := c.found.hosts[name].files
		for _, files := range []map[string]string{found, host.files} {
			for path := range files {
				for _, prefix := range []string{"/etc/kubernetes/manifests/", "/etc/apt/", "/var/lib/kubelet/"} {
					f.unless(!strings.HasPrefix(path, prefix) || host.files[path] == found[path], "restore: %s on %s is not as it was", path, name)
				}
			}
		}
	}
	return f
}
