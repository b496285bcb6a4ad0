package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgraded/upgraded/internal/etcd"
	"github.com/upgraded/upgraded/internal/remote"
	"github.com/upgraded/upgraded/steps"
)

const (
	// phasedMinor is the first whose "upgrade apply" has phases.
	phasedMinor = 32
	// kubeadmTries covers a passing fault, such as an API server that has just started or a slow health Job.
	kubeadmTries = 3
)

// approveUpgrade lets kubeadm's own preflight and version policy pass before the handover goes ahead of kubeadm.
func (r *run) approveUpgrade(node, hop string) steps.Step {
	return r.step("approve-upgrade", node, func(ctx context.Context, watch steps.Watch) error {
		config, err := r.configuration(ctx, watch)
		if err != nil {
			return err
		}
		rendered, err := r.prepare(ctx, config, node, hop)
		if err != nil {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return r.retryKubeadm(ctx, watch, node, r.preflightCommand(hop)) })
		if rendered != nil {
			group.Go(func() error { return r.tryFlags(ctx, watch, node, rendered) })
		}
		return group.Wait()
	})
}

// runKubeadm runs "upgrade apply" on the first control-plane node, and "upgrade node" on the others.
func (r *run) runKubeadm(node, hop string) steps.Step {
	return r.step("run-kubeadm", node, func(ctx context.Context, watch steps.Watch) error {
		if err := r.settle(ctx, watch, node); err != nil {
			return err
		}
		command := r.applyCommand(hop)
		if node != r.Planes[0].Node {
			if err := r.requireConfigured(ctx, watch, hop); err != nil {
				return err
			}
			command = r.nodeCommand(hop, true)
		}
		if r.NoHandover != "" {
			return r.disrupt(ctx, watch, node, func([]etcd.Member) job { return command })
		}
		// kubeadm goes by the mirror pods to decide whether the add-ons' turn has come.
		if err := r.awaitMirrors(ctx, watch, hop); err != nil {
			return err
		}
		if err := r.awaitControlPlane(ctx, watch, ""); err != nil {
			return err
		}
		return r.retryKubeadm(ctx, watch, node, command)
	})
}

// configureWorker runs "upgrade node", which rewrites the kubelet's configuration and restarts nothing.
func (r *run) configureWorker(node, hop string) steps.Step {
	return r.step("run-kubeadm", node, func(ctx context.Context, watch steps.Watch) error {
		return r.retryKubeadm(ctx, watch, node, r.nodeCommand(hop, false))
	})
}

// requireConfigured guards "upgrade node", which takes its version from kubeadm-config and would undo a handover.
func (r *run) requireConfigured(ctx context.Context, watch steps.Watch, hop string) error {
	config, err := r.configuration(ctx, watch)
	if err != nil || config.version == hop {
		return err
	}
	return &steps.Blocker{
		Reason: steps.ReasonGateFailed,
		Cause:  fmt.Sprintf("ConfigMap kube-system/kubeadm-config names %s, though kubeadm upgrade apply had set it to %s", config.version, hop),
		Remedy: "find who changed it, and set kubernetesVersion back to v" + hop,
	}
}

func (r *run) retryKubeadm(ctx context.Context, watch steps.Watch, node string, command job) error {
	for try := 1; ; try++ {
		err := r.change(ctx, watch, node, command)
		var exit *remote.ExitError
		if !errors.As(err, &exit) || try == kubeadmTries {
			return err
		}
		watch.Waiting(steps.Blocker{Reason: steps.ReasonCommandFailed, Cause: "kubeadm failed on " + node + ", and is tried again: " + gist(exit.Tail)})
		select {
		case <-time.After(time.Duration(try) * time.Second):
		case <-ctx.Done():
			return ctx.Err()
		}
		if _, isPlane := r.plane(node); isPlane {
			if err := r.awaitControlPlane(ctx, watch, ""); err != nil {
				return err
			}
		}
	}
}

func (r *run) preflightCommand(hop string) job {
	args := []string{"upgrade", "apply", "phase", "preflight", "v" + hop, "--yes"}
	if minor(hop) < phasedMinor {
		args = []string{"upgrade", "plan", "v" + hop}
	}
	return kubeadmJob("preflight", hop, append(args, r.ignoredPreflights()...))
}

func (r *run) applyCommand(hop string) job {
	args := append([]string{"upgrade", "apply", "v" + hop, "--yes"}, r.controlPlaneFlags()...)
	if minor(hop) >= phasedMinor {
		// Its preflight has passed as a step of its own.
		args = append(args, "--skip-phases="+strings.Join(append(r.absentAddons(), "preflight"), ","))
	}
	return kubeadmJob("apply", hop, append(args, r.commonFlags()...))
}

func (r *run) nodeCommand(hop string, controlPlane bool) job {
	args := []string{"upgrade", "node"}
	if controlPlane {
		args = append(args, r.controlPlaneFlags()...)
		skipped := r.absentAddons()
		if r.NoHandover == "" {
			// "apply" found every API server done and upgraded them. To repeat that takes kubeadm seconds.
			skipped = []string{"addon"}
		}
		if len(skipped) > 0 && minor(hop) >= phasedMinor {
			args = append(args, "--skip-phases="+strings.Join(skipped, ","))
		}
	}
	return kubeadmJob("node", hop, append(args, r.commonFlags()...))
}

func kubeadmJob(name, hop string, args []string) job {
	return job{script: kubeadmScript, name: name + "-" + hop, args: append([]string{hop}, args...)}
}

func (r *run) controlPlaneFlags() []string {
	if r.NoHandover != "" {
		return nil
	}
	return []string{"--etcd-upgrade=false", "--certificate-renewal=false"}
}

func (r *run) commonFlags() []string {
	flags := r.ignoredPreflights()
	if r.request.Patches != "" {
		flags = append(flags, "--patches="+r.request.Patches)
	}
	return flags
}

func (r *run) absentAddons() []string {
	var phases []string
	if r.NoCoreDNS {
		phases = append(phases, "addon/coredns")
	}
	if r.NoKubeProxy {
		phases = append(phases, "addon/kube-proxy")
	}
	return phases
}

// ignoredPreflights are kubeadm's own checks of what the operator has already waived, or of an add-on that is absent.
func (r *run) ignoredPreflights() []string {
	waived := func(check string) bool {
		for _, w := range r.request.Waivers {
			if w.Check == check {
				return true
			}
		}
		return false
	}
	var ignored []string
	if r.NoCoreDNS || waived("addons") {
		ignored = append(ignored, "CoreDNSUnsupportedPlugins", "CoreDNSMigration")
	}
	if waived("cgroups") {
		ignored = append(ignored, "SystemVerification")
	}
	if ignored == nil {
		return nil
	}
	return []string{"--ignore-preflight-errors=" + strings.Join(ignored, ",")}
}

// awaitMirrors waits until the API shows every control-plane component at the version.
func (r *run) awaitMirrors(ctx context.Context, watch steps.Watch, version string) error {
	return await(ctx, watch, func() *steps.Blocker {
		pods, err := r.api.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "tier=control-plane"})
		if err != nil {
			return apiTrouble(err)
		}
		shown := map[string]string{}
		for _, pod := range pods.Items {
			for _, c := range pod.Spec.Containers {
				if c.Name+"-"+pod.Spec.NodeName == pod.Name {
					shown[pod.Name], _ = imageVersion(c.Image)
				}
			}
		}
		for _, p := range r.Planes {
			for _, component := range components[1:] {
				if name := component + "-" + p.Node; shown[name] != version {
					return &steps.Blocker{
						Reason: steps.ReasonKubeletDown,
						Cause:  fmt.Sprintf("the kubelet has not yet shown pod kube-system/%s at %s", name, version),
						Remedy: "read the kubelet's journal on " + p.Node + ", and look for a stray copy of the manifest",
					}
				}
			}
		}
		return nil
	})
}
