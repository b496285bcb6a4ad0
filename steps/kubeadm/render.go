package kubeadm

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// configuration is the cluster's ClusterConfiguration: the few fields that the steps read, and the whole for kubeadm.
type configuration struct {
	APIVersion        string `json:"apiVersion"`
	KubernetesVersion string `json:"kubernetesVersion"`
	ImageRepository   string `json:"imageRepository"`
	FeatureGates      struct {
		Rootless bool `json:"RootlessControlPlane"`
	} `json:"featureGates"`
	DNS, Proxy struct {
		Disabled bool `json:"disabled"`
	}

	version string
	whole   map[string]json.RawMessage
}

func readConfiguration(ctx context.Context, api API) (configuration, error) {
	var config configuration
	stored, err := api.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "kubeadm-config", metav1.GetOptions{})
	if err != nil {
		return config, fmt.Errorf("read ConfigMap kube-system/kubeadm-config: %w", err)
	}
	text := []byte(stored.Data["ClusterConfiguration"])
	if err = yaml.Unmarshal(text, &config.whole); err == nil {
		err = yaml.Unmarshal(text, &config)
	}
	var versioned bool
	if config.version, versioned = plainVersion(config.KubernetesVersion); err == nil && !versioned {
		err = fmt.Errorf("kubernetesVersion is %q", config.KubernetesVersion)
	}
	if err != nil {
		return config, badInput("ConfigMap kube-system/kubeadm-config has no usable ClusterConfiguration: %w; correct it with kubectl edit", err)
	}
	return config, nil
}

// initConfiguration is what kubeadm knows of one node when it upgrades it.
type initConfiguration struct {
	metav1.TypeMeta  `json:",inline"`
	LocalAPIEndpoint struct {
		AdvertiseAddress string `json:"advertiseAddress"`
		BindPort         int    `json:"bindPort"`
	} `json:"localAPIEndpoint"`
	NodeRegistration struct {
		Name      string `json:"name"`
		CRISocket string `json:"criSocket,omitempty"`
	} `json:"nodeRegistration"`
	// kubeadm refuses the flag --patches beside --config.
	Patches struct {
		Directory string `json:"directory"`
	} `json:"patches,omitzero"`
}

// renderInput is the standard input of render.sh.
func (config configuration) renderInput(m machine, version, patches string) (*bytes.Buffer, error) {
	own := initConfiguration{TypeMeta: metav1.TypeMeta{APIVersion: config.APIVersion, Kind: "InitConfiguration"}}
	address, port, err := net.SplitHostPort(m.manifests[apiServerName].apiAddress())
	if err == nil {
		own.LocalAPIEndpoint.BindPort, err = strconv.Atoi(port)
	}
	if err != nil {
		return nil, fmt.Errorf("read the API server's address on %s: %w", m.node, err)
	}
	own.LocalAPIEndpoint.AdvertiseAddress = address
	own.NodeRegistration.Name, own.NodeRegistration.CRISocket = m.node, m.criSocket
	own.Patches.Directory = patches

	cluster := maps.Clone(config.whole)
	cluster["kubernetesVersion"] = json.RawMessage(strconv.Quote("v" + version))

	var input bytes.Buffer
	for _, variable := range m.manifests.proxyVariables() {
		fmt.Fprintln(&input, variable)
	}
	fmt.Fprintln(&input)
	documents := json.NewEncoder(&input)
	fmt.Fprintln(&input, "---")
	if err := documents.Encode(own); err != nil {
		return nil, err
	}
	fmt.Fprintln(&input, "---")
	return &input, documents.Encode(cluster)
}

// What render leaves on the host for later jobs.
const (
	keepNothing = "nothing"
	keepAll     = "all"
	keepInput   = "input"
)

// render has that version's kubeadm write the node's manifests into a private directory.
func (c *cluster) render(ctx context.Context, config configuration, m machine, version, keep string) (manifests, error) {
	input, err := config.renderInput(m, version, c.request.Patches)
	if err != nil {
		return nil, err
	}
	said, err := ask(ctx, m.host, renderScript, input, version, keep)
	if err != nil || keep == keepInput {
		return nil, err
	}
	rendered, err := parseManifests(said)
	if err == nil && len(rendered) != len(components) {
		err = fmt.Errorf("kubeadm %s rendered %d of the %d manifests on %s", version, len(rendered), len(components), m.node)
	}
	return rendered, err
}
