package cluster

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/upgraded/upgraded/plugins"
)

// corefile is what kubeadm 1.33 writes, open for one more line.
const corefile = `.:53 {
    errors
    health {
       lameduck 5s
    }
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa {
       pods insecure
       fallthrough in-addr.arpa ip6.arpa
       ttl 30
    }
    prometheus :9153
    forward . /etc/resolv.conf {
       max_concurrent 1000
    }
    cache 30 {
       disable success cluster.local
       disable denial cluster.local
    }
    loop
    reload
    loadbalance
`

func newCoreDNS(tag, plugin string, changes ...func(*appsv1.Deployment)) objects {
	deployment := &appsv1.Deployment{ObjectMeta: metaOf(coreDNS)}
	deployment.Labels = map[string]string{"k8s-app": "kube-dns"}
	deployment.Spec.Template.Spec.Containers = []corev1.Container{{Image: "mirror:5000/coredns/coredns:" + tag}}
	return objects{with(deployment, changes...), &corev1.ConfigMap{ObjectMeta: metaOf(coreDNS), Data: map[string]string{"Corefile": corefile + plugin + "\n}\n"}}}
}

func TestAddons(t *testing.T) {
	byHelm := func(d *appsv1.Deployment) { d.Annotations = map[string]string{"meta.helm.sh/release-name": "dns"} }
	for name, s := range map[string]scenario{
		"as kubeadm left it":             {newCoreDNS("v1.12.0", ""), nil},
		"pinned by digest":               {newCoreDNS("v1.12.0@sha256:0123", ""), nil},
		"both add-ons absent":            {nil, nil},
		"a custom tag":                   {newCoreDNS("v1.12.0-corp.1", ""), []string{"block kube-system/coredns: v1.12.0-corp.1"}},
		"newer than kubeadm's":           {newCoreDNS("v1.12.4", ""), []string{"block kube-system/coredns: refuses to go back"}},
		"a plugin that it cannot move":   {newCoreDNS("v1.12.0", "grpc . 192.0.2.1"), []string{"block kube-system/coredns: grpc"}},
		"the same plugin, nothing moves": {newCoreDNS("v1.12.1", "grpc . 192.0.2.1"), nil},
		"taken over by Helm":             {newCoreDNS("v1.12.0", "", byHelm), []string{"block kube-system/coredns: dns.disabled"}},
		"newer, and left alone":          {append(newCoreDNS("v1.12.4", ""), kubeadmConfig("dns: {disabled: true}")), nil},
		"handed over to Helm":            {append(newCoreDNS("v1.12.0", "", byHelm), kubeadmConfig("dns: {disabled: true}")), nil},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(s.objects...)
			c.Target = plugins.Target{Host: "cp1", Dir: "/target"}
			c.Exec = func(string, plugins.Command) ([]byte, error) {
				return []byte("registry.k8s.io/coredns/coredns:v1.12.1\n"), nil
			}
			wantPreflight(t, c, "addons", s.wants...)
		})
	}
}

func TestWithoutTheTargetsKubeadmOnlyANewMinorMigratesCoreDNS(t *testing.T) {
	wantPreflight(t, newCluster(newCoreDNS("v1.12.0", "")...), "addons")
	c := newCluster(newCoreDNS("v1.12.0", "grpc . 192.0.2.1")...)
	wantPreflight(t, c, "addons", "block kube-system/coredns: grpc")
	c.To = "1.33.5"
	wantPreflight(t, c, "addons")
}
