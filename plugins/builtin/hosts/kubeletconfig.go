package hosts

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	kubeletv1 "k8s.io/kubelet/config/v1beta1"

	"github.com/upgraded/upgraded/plugins"
	"github.com/upgraded/upgraded/plugins/facts"
)

// resolvedConf is what kubeadm sets on a host that runs systemd-resolved, unless the ConfigMap sets another.
const resolvedConf = `"/run/systemd/resolve/resolv.conf"`

func kubeletConfig(_ *plugins.Env, k kubelet) []plugins.Finding {
	name, file := k.node.Name, k.Kubelet.Config
	var findings []plugins.Finding
	for _, f := range append([]facts.KubeletConfig{file}, k.Kubelet.DropIns...) {
		if f.JSON == nil {
			findings = append(findings, plugins.Block(name, fmt.Sprintf("the kubelet's configuration %s %s", f.Path, f.Problem), "repair it: the kubelet cannot start without it"))
		}
	}
	if file.JSON == nil || file.Path != managedConfig {
		return findings
	}
	now, err := settings(file.JSON)
	if err != nil {
		return append(findings, plugins.Block(name, fmt.Sprintf("%s is not valid: %v", file.Path, err), "repair it: the kubelet cannot start with it"))
	}
	next, err := settings(k.rewritten)
	if err != nil {
		return append(findings, plugins.Block(name, fmt.Sprintf("%s is not valid: %v", kubeletConfigMap, err), "repair it: kubeadm would give it to every kubelet"))
	}
	if next["resolvConf"] == "" && now["resolvConf"] == resolvedConf {
		delete(now, "resolvConf")
	}

	var lost, gained []string
	for _, key := range slices.Sorted(maps.Keys(now)) {
		switch next[key] {
		case now[key]:
		case "":
			lost = append(lost, fmt.Sprintf("%s: %s would go", key, now[key]))
		default:
			lost = append(lost, fmt.Sprintf("%s: %s would become %s", key, now[key], next[key]))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(next)) {
		// The cgroups check asks for failCgroupV1 to be added just so.
		if now[key] == "" && key != "failCgroupV1" {
			gained = append(gained, key+": "+next[key])
		}
	}
	const keep = "put it in " + kubeletConfigMap + ", or for this node alone in a kubeletconfiguration.yaml of the --patches directory"
	if len(lost) > 0 {
		findings = append(findings, plugins.Block(name, fmt.Sprintf("kubeadm would overwrite edits in %s: %s", file.Path, some(lost)), "to keep a setting, "+keep+"; to drop it, waive"))
	}
	if len(gained) > 0 {
		findings = append(findings, plugins.Warn(name, fmt.Sprintf("kubeadm will add settings that %s lacks: %s", file.Path, some(gained)), "if the node should not get one, decide its value and "+keep))
	}
	return findings
}

// settings flattens a configuration into dotted keys and JSON values. The trip through the kubelet's own type
// evens out spellings, such as 5m and 5m0s, and drops the zeros that mean "not set".
func settings(file []byte) (map[string]string, error) {
	config, err := overlay(kubeletv1.KubeletConfiguration{}, file)
	if err != nil {
		return nil, err
	}
	// kubeadm fills in each node's own endpoint, and the runtime check looks after it.
	config.ContainerRuntimeEndpoint = ""
	flat := flatSettings(config)
	maps.DeleteFunc(flat, func(key, value string) bool { return unsetSettings[key] == value })

	// Its value stays on the host, but its loss must show.
	var secret struct{ StaticPodURL json.RawMessage }
	if json.Unmarshal(file, &secret) == nil && secret.StaticPodURL != nil {
		flat["staticPodURL"] = facts.Withheld
	}
	return flat, nil
}

var unsetSettings = flatSettings(kubeletv1.KubeletConfiguration{})

func flatSettings(config kubeletv1.KubeletConfiguration) map[string]string {
	encoded, _ := json.Marshal(&config) // What was decoded can be encoded.
	flat := map[string]string{}
	flatten(flat, "", encoded)
	return flat
}

func flatten(into map[string]string, key string, value json.RawMessage) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(value, &fields) != nil {
		into[key] = string(value)
		return
	}
	if key != "" {
		key += "."
	}
	for name, field := range fields {
		flatten(into, key+name, field)
	}
}
