package kubeadm

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/upgraded/upgraded/plugins"
	"github.com/upgraded/upgraded/plugins/finding"
	pluginhost "github.com/upgraded/upgraded/plugins/host"
	"github.com/upgraded/upgraded/steps"
)

// afterUncordon names the gates that judge moved workloads. Those may have nowhere to run but the node in hand.
var afterUncordon = []string{"webhooks", "metrics-api"}

func (c *cluster) Preflight(ctx context.Context, spec steps.Spec) ([]finding.Finding, error) {
	r, err := c.newRun(steps.Run{Spec: spec})
	if err != nil {
		return nil, err
	}
	checks, err := c.plugins(ctx)
	if err != nil {
		return nil, err
	}
	var findings []finding.Finding
	for _, edit := range c.edits {
		findings = append(findings, edit.finding())
	}
	env := r.environment()
	if !spec.UpToDate {
		first := r.Planes[0].Node
		said, err := ask(ctx, r.hostOf[first], fetchTargetScript, nil, spec.To)
		if err != nil {
			findings = append(findings, finding.Finding{
				Check: "packages", Severity: finding.Block, Subject: first,
				Message: "cannot download the target's packages: " + err.Error(), Remedy: "mend the repository, or the host's way to it",
			})
		} else {
			env.Target = plugins.Target{Host: first, Dir: said["dir"]}
			defer func() {
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
				defer cancel()
				_, _ = ask(ctx, r.hostOf[first], removeTargetScript, nil, env.Target.Dir) // a later run sweeps it up
			}()
		}
	}
	findings = append(c.request.Waivers.Apply(findings), checks.Run(ctx, env, plugins.Preflight, "")...)
	return findings, ctx.Err()
}

func (r *run) environment() pluginhost.Environment {
	r.describeOnce.Do(func() {
		python := map[string]string{}
		for _, host := range r.world.Inventory.Hosts {
			python[host.Name] = host.PythonInterpreter
		}
		upgrade := plugins.Upgrade{
			Distribution: plugins.Kubeadm, From: r.Spec.From, To: r.Spec.To,
			ProbeImage: r.request.ProbeImage, Patches: r.request.Patches, Waivers: r.request.Waivers,
		}
		for _, n := range r.Spec.Nodes {
			upgrade.Nodes = append(upgrade.Nodes, plugins.Node{
				Name: n.Name, Host: n.Host, ControlPlane: n.ControlPlane, Etcd: n.ControlPlane,
				Version: n.Version, Excluded: r.hostOf[n.Name] == nil, Undrained: r.skipsDrain(n), Python: python[n.Host],
			})
		}
		r.described = pluginhost.Environment{Upgrade: upgrade, API: r.api.RESTConfig(), Ask: r.api.Ask, Hosts: r.hostOf}
	})
	return r.described
}

// gateNode proves the node while it is still cordoned.
func (r *run) gateNode(node string) steps.Step {
	return r.step("gate-node", node, func(ctx context.Context, watch steps.Watch) error {
		return r.gate(ctx, watch, plugins.Gate, node, func(check string) bool { return !slices.Contains(afterUncordon, check) })
	})
}

func (r *run) awaitWorkloads(node string) steps.Step {
	return r.step("await-workloads", node, func(ctx context.Context, watch steps.Watch) error {
		if err := r.nodes.AwaitMoved(ctx, watch, node); err != nil {
			return err
		}
		return r.gate(ctx, watch, plugins.Gate, node, func(check string) bool { return slices.Contains(afterUncordon, check) })
	})
}

func (r *run) runFinalChecks() steps.Step {
	return r.step("run-final-checks", "", func(ctx context.Context, watch steps.Watch) error {
		if err := r.nodes.AwaitWorkloads(ctx, watch); err != nil {
			return err
		}
		return r.gate(ctx, watch, plugins.Final, "", func(string) bool { return true })
	})
}

// gate repeats the chosen checks of a stage until none of them blocks.
func (r *run) gate(ctx context.Context, watch steps.Watch, stage plugins.Stage, node string, chosen func(check string) bool) error {
	checks, err := r.plugins(ctx)
	if err != nil {
		return err
	}
	// A plugin that no longer loads must not pass by its absence.
	pending := []string{pluginhost.LoadCheck}
	for _, check := range checks.List() {
		if slices.Contains(check.Stages, stage) && chosen(check.Name) {
			pending = append(pending, check.Name)
		}
	}
	var blocking []finding.Finding
	err = await(ctx, watch, func() *steps.Blocker {
		findings := checks.Run(ctx, r.environment(), stage, node, pending...)
		if ctx.Err() != nil {
			return &steps.Blocker{}
		}
		blocking = finding.Blocking(findings)
		var failing []string
		for _, f := range blocking {
			failing = append(failing, f.Check)
		}
		if worthKeeping := slices.DeleteFunc(findings, func(f finding.Finding) bool {
			return f.Severity == finding.Info || slices.Contains(failing, f.Check)
		}); len(worthKeeping) > 0 {
			watch.Found(worthKeeping)
		}
		if pending = slices.Compact(failing); len(pending) == 0 {
			return nil
		}
		return gateBlocker(blocking)
	})
	if err != nil && len(blocking) > 0 {
		watch.Found(blocking)
	}
	return err
}

func gateBlocker(blocking []finding.Finding) *steps.Blocker {
	first := blocking[0]
	waiver := finding.Waiver{Check: first.Check, Subject: first.Subject}
	cause := strings.Join([]string{first.Check, first.Subject, first.Message}, ": ")
	if more := len(blocking) - 1; more > 0 {
		cause += fmt.Sprintf(" (and %d more)", more)
	}
	return &steps.Blocker{Reason: steps.ReasonGateFailed, Cause: cause, Remedy: fmt.Sprintf("%s; or accept it with --waive %s", first.Remedy, waiver)}
}
