package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/upgraded/upgraded/internal/kube"
	"github.com/upgraded/upgraded/internal/probe"
	"github.com/upgraded/upgraded/plugins"
	"github.com/upgraded/upgraded/plugins/facts"
	api "github.com/upgraded/upgraded/plugins/kube"
)

const repairCNI = "compare /etc/cni/net.d, the CNI binaries and the network plugin's pod on this node with those of a healthy one"

func checkPodNetwork(ctx context.Context, env *plugins.Env) ([]plugins.Finding, error) {
	if env.Stage == plugins.Gate {
		if env.Waivers.Cover("pod-network", env.Node) {
			return []plugins.Finding{plugins.Info(env.Node, "not probed: waived")}, nil
		}
		return probeNetwork(ctx, env, env.InScope(), nil)
	}
	nodes, err := api.Nodes(ctx, env)
	if err != nil {
		return nil, err
	}
	// The nodes check reports those that could not start a pod on any network.
	unfit := map[string]bool{}
	for i := range nodes {
		unfit[nodes[i].Name] = !nodeReady(&nodes[i])
	}
	var onHosts []plugins.Finding
	var surveying sync.WaitGroup
	surveying.Go(func() {
		onHosts = plugins.EachNode(ctx, env.InScope(), func(ctx context.Context, node plugins.Node) ([]plugins.Finding, error) {
			host, err := env.Facts(ctx, node.Name)
			return cniFaults(node.Name, host.CNI), err
		})
	})
	probed, probeErr := probeNetwork(ctx, env, slices.DeleteFunc(env.InScope(), func(n plugins.Node) bool { return unfit[n.Name] }), unfit)
	running, err := runningAddresses(ctx, env, unfit)
	surveying.Wait()
	return slices.Concat(onHosts, running, probed), errors.Join(probeErr, err)
}

// cniFaults looks at the one configuration that the runtime uses.
func cniFaults(node string, cni facts.CNI) []plugins.Finding {
	fault := ""
	switch {
	case cni.ConfDir == "":
	case len(cni.Configs) == 0:
		fault = "there is no CNI configuration in " + cni.ConfDir
	case cni.Configs[0].Malformed:
		fault = "CNI configuration " + cni.Configs[0].Path + " is not valid JSON"
	default:
		missing := slices.DeleteFunc(slices.Clone(cni.Configs[0].Plugins), func(name string) bool { return slices.Contains(cni.Binaries, name) })
		if len(missing) > 0 {
			fault = fmt.Sprintf("CNI configuration %s needs %s, missing from %s", cni.Configs[0].Path, some(missing), strings.Join(cni.BinDirs, " and "))
		}
	}
	if fault == "" {
		return nil
	}
	return []plugins.Finding{plugins.Block(node, fault+", so no new pod can start there", "restore it; restarting the network plugin's pod on this node usually does")}
}

// addressesOf returns the addresses that a pod holds now on the pod network.
func addressesOf(pod *corev1.Pod) []string {
	if pod.Spec.HostNetwork || pod.DeletionTimestamp != nil || pod.Status.PodIP == "" || kube.Finished(pod) {
		return nil
	}
	addresses := []string{pod.Status.PodIP}
	for _, ip := range pod.Status.PodIPs {
		if ip.IP != pod.Status.PodIP {
			addresses = append(addresses, ip.IP)
		}
	}
	return addresses
}

// runningAddresses judges the pods that are there already. What a NotReady node last reported is not to be trusted.
func runningAddresses(ctx context.Context, env *plugins.Env, notReady map[string]bool) ([]plugins.Finding, error) {
	pods, err := api.Pods(ctx, env)
	if err != nil {
		return nil, err
	}
	holders, strays := map[string][]*corev1.Pod{}, map[string][]string{}
	for i := range pods {
		if pod := &pods[i]; !notReady[pod.Spec.NodeName] && !probe.Is(pod) {
			for _, address := range addressesOf(pod) {
				holders[address] = append(holders[address], pod)
			}
		}
	}
	allowed, err := followedRanges(ctx, env)
	var findings []plugins.Finding
	for _, address := range sortedKeys(holders) {
		if len(holders[address]) > 1 {
			findings = append(findings, plugins.Block(address, "several pods have this address: "+somePods(holders[address]),
				"give each of their nodes a range of its own in its CNI configuration, then delete these pods"))
		}
		if allowed.excludes(address) {
			for _, pod := range holders[address] {
				strays[pod.Spec.NodeName] = append(strays[pod.Spec.NodeName], nameOf(pod)+" has "+address)
			}
		}
	}
	for _, node := range sortedKeys(strays) {
		findings = append(findings, plugins.Block(node, fmt.Sprintf("pods there are outside the cluster's pod ranges (%s): %s", allowed, some(strays[node])),
			repairCNI+", then delete these pods"))
	}
	if len(allowed) == 0 && err == nil {
		findings = append(findings, plugins.Info("", "no pod lies in a range that kubeadm or a known network plugin declares, so addresses were not compared with any"))
	}
	return findings, err
}

// followedRanges returns no ranges where the network plugin follows none of those declared, as Weave and cloud plugins do.
func followedRanges(ctx context.Context, env *plugins.Env) (ranges, error) {
	return plugins.Shared(ctx, env, "followed ranges", func(ctx context.Context) (ranges, error) {
		declared, err := podRanges(ctx, env)
		if len(declared) == 0 || err != nil {
			return nil, err
		}
		pods, err := api.Pods(ctx, env)
		addressed := false
		for i := range pods {
			if addresses := addressesOf(&pods[i]); len(addresses) > 0 && !probe.Is(&pods[i]) {
				if addressed = true; slices.ContainsFunc(addresses, declared.holds) {
					return declared, nil
				}
			}
		}
		if addressed {
			return nil, err
		}
		return declared, err
	})
}

// wrongAddress says what is wrong with a fresh pod's addresses, or returns "". It reads all pods only when in doubt.
func wrongAddress(ctx context.Context, env *plugins.Env, pod *corev1.Pod) (string, error) {
	allowed, err := podRanges(ctx, env)
	if err == nil && slices.ContainsFunc(addressesOf(pod), allowed.excludes) {
		allowed, err = followedRanges(ctx, env)
	}
	if err != nil {
		return "", err
	}
	for _, address := range addressesOf(pod) {
		if allowed.excludes(address) {
			return fmt.Sprintf("a fresh pod got %s, outside the cluster's pod ranges (%s)", address, allowed), nil
		}
	}
	others, err := holdersOf(ctx, env, pod.Status.PodIP)
	for _, other := range others {
		// On its own node, an address is reused before its last holder's status has caught up.
		if other.Spec.NodeName != pod.Spec.NodeName && len(addressesOf(other)) > 0 && !probe.Is(other) {
			return fmt.Sprintf("a fresh pod got %s, which %s has too", pod.Status.PodIP, somePods([]*corev1.Pod{other})), nil
		}
	}
	return "", err
}

// holdersOf asks for one address at a gate, and in preflight shares one index among all nodes.
func holdersOf(ctx context.Context, env *plugins.Env, address string) ([]*corev1.Pod, error) {
	index, err := plugins.Shared(ctx, env, "pods by address", func(ctx context.Context) (map[string][]*corev1.Pod, error) {
		load := api.Pods
		if env.Stage == plugins.Gate {
			load = func(ctx context.Context, env *plugins.Env) ([]corev1.Pod, error) {
				return api.List[corev1.Pod](ctx, env, "/api/v1/pods?resourceVersion=0&fieldSelector="+url.QueryEscape("status.podIP="+address))
			}
		}
		pods, err := load(ctx, env)
		index := map[string][]*corev1.Pod{}
		for i := range pods {
			index[pods[i].Status.PodIP] = append(index[pods[i].Status.PodIP], &pods[i])
		}
		return index, err
	})
	return index[address], err
}
