//go:build lab

// Package inlab tests the checks that need kubelets and a pod network. It boots a lab, which the other tests do not.
package inlab

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/upgraded/upgraded/plugins"
	"github.com/upgraded/upgraded/plugins/builtin/cluster"
	"github.com/upgraded/upgraded/plugins/facts"
	"github.com/upgraded/upgraded/plugins/plugintest"
	"github.com/upgraded/upgraded/test/lab"
)

type site struct {
	*lab.Lab
	plugintest.Cluster
}

func TestChecksInARealCluster(t *testing.T) {
	s := boot(t)
	t.Run("healthy", func(t *testing.T) {
		plugintest.Want(t, s.run(t, plugins.Preflight, ""))
		s.kubectl(t, "cordon", "w1")
		for range 3 {
			plugintest.Want(t, s.run(t, plugins.Gate, "w1"))
		}
		plugintest.Want(t, s.run(t, plugins.Final, ""))
	})
	t.Run("restricted pod security", func(t *testing.T) {
		s.kubectl(t, "label", "namespace", "kube-system", "pod-security.kubernetes.io/enforce=restricted")
		plugintest.Want(t, s.run(t, plugins.Gate, "w1"))
	})
	t.Run("an image that the node lacks", func(t *testing.T) {
		s := s
		s.ProbeImage = "registry.k8s.io/absent:1"
		plugintest.Want(t, s.run(t, plugins.Gate, "w1"))
	})
	for name, test := range map[string]struct{ fault, repair, want string }{
		"dropped packets":  {"iptables -I FORWARD -o cni0 -j DROP", "iptables -D FORWARD -o cni0 -j DROP", "cannot be reached"},
		"no route":         {"iptables -I FORWARD -o cni0 -j REJECT --reject-with icmp-host-unreachable", "iptables -D FORWARD 1", "No route to host"},
		"a missing binary": {"mv /usr/lib/cni/bridge /root", "mv /root/bridge /usr/lib/cni", "failed to find plugin"},
		"a Docker bridge address": {
			`sed 's/cni0/docker0/; s/"lab"/"other"/; s|10[.0-9]*/24|172.17.0.0/16|' /etc/cni/net.d/*.conflist >/root/first; cp /root/first /etc/cni/net.d/00-other.conflist`,
			"rm /etc/cni/net.d/00-other.conflist", "172.17.0.2, outside",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s.on(t, "w1", test.fault)
			plugintest.Want(t, s.run(t, plugins.Gate, "w1"), "block w1: "+test.want)
			s.on(t, "w1", test.repair)
			plugintest.Want(t, s.run(t, plugins.Gate, "w1"))
		})
	}
	t.Run("nothing is left", func(t *testing.T) {
		if left := s.kubectl(t, "get", "all,networkpolicies", "-A", "-o", "name"); strings.Contains(left, "upgraded-probe") {
			t.Errorf("probes are left among:\n%s", left)
		}
	})
	t.Run("no DNS, and a lone worker", func(t *testing.T) {
		s.kubectl(t, "cordon", "cp1", "w2")
		s.kubectl(t, "-n", "kube-system", "scale", "deployment", "coredns", "--replicas=0")
		s.kubectl(t, "-n", "kube-system", "wait", "pods", "-l", "k8s-app=kube-dns", "--for=delete")
		plugintest.Want(t, s.run(t, plugins.Preflight, ""), "block dns: no answer", "block default/web: can never finish")
	})
}

func boot(t *testing.T) site {
	l, err := lab.Up(t.Context(), lab.Options{Version: lab.Current, Planes: 1, Workers: 2, Offer: []string{lab.Current}, Log: t.Output()})
	must(t, err)
	t.Cleanup(func() { must(t, l.Down()) })
	s := site{Lab: l}
	s.From, s.To, s.Facts = lab.Current, lab.NextMinor, map[string]facts.Host{}
	for _, name := range l.Nodes() {
		s.Cluster.Nodes = append(s.Cluster.Nodes, plugins.Node{Name: name, Host: name, ControlPlane: slices.Contains(l.Planes(), name), Version: lab.Current})
		s.Facts[name] = facts.Host{}
	}
	s.API, err = clientcmd.BuildConfigFromFlags("", l.Kubeconfig())
	must(t, err)
	s.API.Dial = l.Dial
	s.Ask = func(_, path string) ([]byte, error) {
		return l.Client.CoreV1().RESTClient().Get().AbsPath(path).DoRaw(t.Context())
	}
	s.Cluster.Exec = func(node string, command plugins.Command) ([]byte, error) {
		var quoted []string
		for _, word := range append([]string{"sh", "-c", command.Script, command.Name}, command.Args...) {
			quoted = append(quoted, "'"+strings.ReplaceAll(word, "'", `'\''`)+"'")
		}
		ssh := l.SSH(t.Context(), node, quoted...)
		ssh.Stdin = bytes.NewReader(command.Stdin)
		return ssh.Output()
	}
	return s
}

// run calls the stage's checks at once, on one snapshot, as the daemon does.
func (s site) run(t *testing.T, stage plugins.Stage, node string) []plugins.Finding {
	checks, env, started := cluster.Checks(), s.Env(t, stage, node), time.Now()
	found := make([][]plugins.Finding, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		if d := check.Describe(); slices.Contains(d.Stages, stage) {
			running.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), d.Timeout)
				defer cancel()
				var err error
				if found[i], err = check.Run(ctx, env); err != nil {
					t.Errorf("%s: %v", d.Name, err)
				}
			})
		}
	}
	running.Wait()
	findings := slices.Concat(found...)
	t.Logf("%s took %s and found %+v", stage, time.Since(started).Round(time.Millisecond), findings)
	return findings
}

func (s site) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	output, err := s.Kubectl(t.Context(), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("kubectl %v: %v: %s", args, err, output)
	}
	return string(output)
}

func (s site) on(t *testing.T, host, script string) {
	t.Helper()
	_, err := s.Lab.Exec(t.Context(), host, script)
	must(t, err)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
