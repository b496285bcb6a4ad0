package cluster

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/upgraded/upgraded/plugins"
	"github.com/upgraded/upgraded/plugins/facts"
	"github.com/upgraded/upgraded/plugins/plugintest"
)

// network is how a fake pod network differs from a healthy one.
type network struct {
	objects objects
	// status is what becomes of a fresh pod on each node.
	status map[string]string
	// cut lists the peers that reach nothing, and the address prefixes that nobody reaches.
	cut   []string
	event string
}

func (n network) build(t *testing.T) (plugintest.Cluster, *fakeControllers) {
	c := newCluster(append(n.objects, kubeadmConfig("networking: {podSubnet: 10.244.0.0/16}"))...)
	status := map[string]string{"cp1": "{podIP: 10.244.11.9}", "w1": "{podIP: 10.244.21.9}", "w2": "{podIP: 10.244.22.9}"}
	maps.Copy(status, n.status)
	c.Facts = map[string]facts.Host{"cp1": {}, "w1": {}, "w2": {}}
	c.Exec = func(peer string, command plugins.Command) ([]byte, error) {
		time.Sleep(time.Millisecond)
		if slices.ContainsFunc(n.cut, func(cut string) bool { return cut == peer || strings.HasPrefix(command.Args[0], cut) }) {
			return []byte("No route to host\n"), nil
		}
		return []byte("reached\n"), nil
	}
	if n.event != "" {
		c.Handlers["GET /api/v1/namespaces/kube-system/events"] = answer(corev1.EventList{Items: []corev1.Event{{Reason: "FailedCreatePodSandBox", Message: n.event}}})
	}
	return c, acceptProbes(t, c, func(pod *unstructured.Unstructured) string {
		node, _, _ := unstructured.NestedString(pod.Object, "spec", "nodeName")
		return status[node]
	})
}

func TestPodNetworkGate(t *testing.T) {
	dns := newPod("kube-system/coredns-1", "cp1", at("10.244.11.2"))
	bridge, none := map[string]string{"w1": "{podIP: 172.17.0.2}"}, map[string]string{"w1": ""}
	pool := fromYAML(`{apiVersion: crd.projectcalico.org/v1, kind: IPPool, metadata: {name: p}, spec: {cidr: 172.17.0.0/16}}`)
	policy := fromYAML(`{apiVersion: crd.projectcalico.org/v1, kind: GlobalNetworkPolicy, metadata: {name: deny}}`)
	for name, test := range map[string]struct {
		network
		wants []string
	}{
		"healthy":                      {network{objects: objects{dns}}, nil},
		"a Docker bridge address":      {network{objects: objects{dns}, status: bridge}, []string{"block w1: 172.17.0.2, outside the cluster's pod ranges (10.244.0.0/16)"}},
		"a Calico pool":                {network{objects: objects{dns, pool}, status: bridge}, nil},
		"a plugin with its own ranges": {network{objects: objects{newPod("shop/web-1", "w2", at("172.17.9.9"))}, status: bridge}, nil},
		"an address in use":            {network{objects: objects{newPod("shop/web-1", "w2", at("10.244.21.9"))}}, []string{"block w1: shop/web-1 on w2 has too"}},
		"an address once used":         {network{objects: objects{newPod("shop/web-1", "w2", at("10.244.21.9"), finished)}}, nil},
		"no sandbox":                   {network{status: none, event: `failed to find plugin "bridge"`}, []string{"block w1: failed to find plugin"}},
		"a silent kubelet":             {network{status: none}, []string{"block w1: reported nothing"}},
		"unreachable":                  {network{cut: []string{"10.244.21."}}, []string{"block w1: from w2 (No route to host) or from cp1"}},
		"one broken peer":              {network{cut: []string{"w2"}}, nil},
		"a policy hides every probe":   {network{objects: objects{policy, newNode("w2", notUpgraded)}, cut: []string{"10."}}, []string{"warn w1: network policy"}},
		"no untouched node to compare": {network{objects: objects{policy}, cut: []string{"10."}}, []string{"block w1: cannot be reached"}},
		"a policy is no excuse":        {network{objects: objects{policy}, cut: []string{"w1", "10.244.21."}}, []string{"block w1: cannot be reached"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, _ := test.build(t)
				plugintest.Want(t, c.Run(t, named("pod-network"), plugins.Gate, "w1"), test.wants...)
			})
		})
	}
}

func notUpgraded(node *corev1.Node) { node.Status.NodeInfo.KubeletVersion = "v1.33.4" }

func TestAPolicyExcusesAGateOnlyIfItDidInPreflight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := fromYAML(`{apiVersion: crd.projectcalico.org/v1, kind: GlobalNetworkPolicy, metadata: {name: any}}`)
		check := named("pod-network")
		run := func(n network, stage plugins.Stage, node string, wants ...string) {
			t.Helper()
			c, _ := n.build(t)
			plugintest.Want(t, c.Run(t, check, stage, node), wants...)
		}
		silent := network{objects: objects{policy}, cut: []string{"10."}}
		run(silent, plugins.Preflight, "", "warn cp1", "warn w1", "warn w2")
		run(silent, plugins.Gate, "w1", "warn w1: network policy")

		run(network{objects: objects{policy}}, plugins.Preflight, "")
		silent.objects = objects{policy, newNode("w2", notUpgraded)}
		run(silent, plugins.Gate, "w1", "block w1: cannot be reached")
	})
}

func TestAGateReadsOnlyTheFirstPods(t *testing.T) {
	c, _ := network{status: map[string]string{"w1": "{podIP: 172.17.0.2}"}}.build(t)
	c.Handlers["GET /api/v1/pods"] = func(w http.ResponseWriter, r *http.Request) {
		var page corev1.PodList
		if r.FormValue("continue") != "" {
			t.Error("the gate asked for a second page")
		} else if r.FormValue("fieldSelector") == "" {
			page.Items, page.Continue = slices.Repeat([]corev1.Pod{*newPod("shop/web-1", "w2", at("172.17.9.9"))}, podsSampled), "more"
		}
		answer(page)(w, r)
	}
	plugintest.Want(t, c.Run(t, named("pod-network"), plugins.Gate, "w1"))
}

func TestPodNetworkPreflight(t *testing.T) {
	onHost := func(p *corev1.Pod) { p.Spec.HostNetwork = true }
	dns := newPod("kube-system/coredns-1", "cp1", at("10.244.11.2"))
	for name, test := range map[string]struct {
		network
		wants []string
	}{
		"healthy":     {network{objects: objects{dns, newPod("shop/agent-1", "w1", onHost, at("192.0.2.1")), newPod("shop/proxy-1", "w1", onHost, at("192.0.2.1"))}}, nil},
		"a full node": {network{status: map[string]string{"w1": "{phase: Failed, reason: OutOfpods}"}}, nil},
		"a dead node": {network{objects: objects{dns, newNode("w1", down), newPod("shop/web-1", "w1", at("10.244.11.2"))}, status: map[string]string{"w1": ""}}, nil},
		"the same bridge address on two nodes": {
			network{objects: objects{dns, newPod("shop/web-1", "w1", at("172.17.0.2")), newPod("shop/web-2", "w2", at("172.17.0.2"))}},
			[]string{"block 172.17.0.2: shop/web-1 on w1, shop/web-2 on w2", "block w1: outside", "block w2: outside"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, _ := test.build(t)
				wantPreflight(t, c, "pod-network", test.wants...)
			})
		})
	}
}

func TestTwoFreshPodsWithOneAddressBlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := network{status: map[string]string{"w2": "{podIP: 10.244.21.9}"}}.build(t)
		if found := c.Run(t, named("pod-network"), plugins.Preflight, ""); len(found) != 1 || !found[0].Blocks() || !strings.Contains(found[0].Message, "and so did one") {
			t.Errorf("findings = %+v", found)
		}
	})
}

func TestPeersThatCannotBeAskedProveNothing(t *testing.T) {
	c, _ := network{}.build(t)
	c.Exec = func(string, plugins.Command) ([]byte, error) { return nil, errors.New("connection lost") }
	plugintest.Want(t, c.Run(t, named("pod-network"), plugins.Gate, "w1"), "unknown w1: connection lost")
}

func TestProbesAreLetThroughADefaultDeny(t *testing.T) {
	c, fake := network{objects: objects{&networkingv1.NetworkPolicy{ObjectMeta: metaOf("kube-system/deny")}}}.build(t)
	plugintest.Want(t, c.Run(t, named("pod-network"), plugins.Gate, "w1"))
	if want := []string{"Job", "NetworkPolicy", "Pod"}; !slices.Equal(fake.created, want) {
		t.Errorf("created %v; want %v", fake.created, want)
	}
}

func TestCNIFiles(t *testing.T) {
	cni := func(configs ...facts.CNIConfig) facts.CNI {
		return facts.CNI{ConfDir: "/etc/cni/net.d", BinDirs: []string{"/opt/cni/bin"}, Binaries: []string{"bridge"}, Configs: configs}
	}
	good, needy := facts.CNIConfig{Plugins: []string{"bridge"}}, facts.CNIConfig{Plugins: []string{"bridge", "host-local"}}
	plugintest.Want(t, cniFaults("w1", facts.CNI{}))
	plugintest.Want(t, cniFaults("w1", cni(good, needy)))
	plugintest.Want(t, cniFaults("w1", cni()), "block w1: no CNI configuration")
	plugintest.Want(t, cniFaults("w1", cni(facts.CNIConfig{Malformed: true})), "block w1: not valid JSON")
	plugintest.Want(t, cniFaults("w1", cni(needy, good)), "block w1: host-local, missing from /opt/cni/bin")
}
