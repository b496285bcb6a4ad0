package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"strings"

	certutil "k8s.io/client-go/util/cert"

	"github.com/upgraded/upgraded/internal/remote"
)

// machine is a host as it is now. Its manifests may hold passwords, so it is never stored.
type machine struct {
	host     remote.Host
	node     string
	hostname string
	bootID   string
	// clusterID is empty if the host has no authority where kubeadm keeps it.
	clusterID string
	// signs says that the authority's key is here, as it is unless the authority is external.
	signs       bool
	hasCurl     bool
	interrupted bool
	criSocket   string
	packages    packages
	// manifests is empty on a worker.
	manifests manifests
}

// packages has the installed versions, empty for a package that is absent.
type packages struct {
	Kubeadm string `json:"kubeadm"`
	Kubelet string `json:"kubelet"`
	Kubectl string `json:"kubectl,omitempty"`
}

func (p packages) at(version string) bool {
	return p.Kubeadm == version && p.Kubelet == version && (p.Kubectl == "" || p.Kubectl == version)
}

// pins spells the packages as the scripts take them.
func (p packages) pins() []string {
	pins := []string{"kubeadm=" + p.Kubeadm, "kubelet=" + p.Kubelet}
	if p.Kubectl != "" {
		pins = append(pins, "kubectl="+p.Kubectl)
	}
	return pins
}

func inspect(ctx context.Context, host remote.Host) (machine, error) {
	said, err := ask(ctx, host, inspectScript, nil)
	if err != nil {
		return machine{}, err
	}
	m := machine{
		host: host, hostname: said["hostname"], bootID: said["boot-id"], criSocket: said["cri-socket"],
		signs: said["signs"] != "", hasCurl: said["lacks-curl"] == "", interrupted: said["interrupted"] != "",
		packages: packages{Kubeadm: said["kubeadm"], Kubelet: said["kubelet"], Kubectl: said["kubectl"]},
	}
	certificates, err := certutil.ParseCertsPEM([]byte(said["kubelet-cert"]))
	if err != nil {
		return m, errors.New("it is no Node: /etc/kubernetes/kubelet.conf gives no kubelet certificate; join it to the cluster, take it out of the inventory, or pass --exclude with its name")
	}
	subject := certificates[0].Subject.CommonName
	var isNode bool
	if m.node, isNode = strings.CutPrefix(subject, "system:node:"); !isNode {
		return m, fmt.Errorf("its kubelet's certificate is for %q, not for system:node:NAME; issue it a node's certificate", subject)
	}
	if said["lacks-apt-get"] != "" || m.packages.Kubeadm == "" || m.packages.Kubelet == "" {
		return m, errors.New("its kubeadm and kubelet were not installed with apt, the only installer that upgraded drives; upgrade it by other means and pass --exclude with its name")
	}
	for _, program := range []string{"systemd-run", "flock"} {
		if said["lacks-"+program] != "" {
			return m, fmt.Errorf("it lacks %s, which keeps a change alive when the connection breaks; install it", program)
		}
	}
	if said["ca"] != "" {
		if m.clusterID, err = clusterID([]byte(said["ca"])); err != nil {
			return m, fmt.Errorf("read /etc/kubernetes/pki/ca.crt: %w", err)
		}
	}
	m.manifests, err = parseManifests(said)
	return m, err
}
