package kubeadm

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"strings"

	"github.com/upgraded/upgraded/internal/remote"
	"github.com/upgraded/upgraded/steps"
)

func (r *run) stagePackages(node string) steps.Step {
	return r.step("stage-packages", node, func(ctx context.Context, watch steps.Watch) error {
		for _, hop := range r.Hops {
			args := []string{hop}
			if due, isDue := r.due[node]; isDue && hop == r.Spec.To {
				wanted := packages{Kubeadm: hop, Kubelet: hop}
				if due.Kubectl {
					wanted.Kubectl = hop
				}
				args = append(args, wanted.pins()...)
			}
			if err := r.change(ctx, watch, node, job{script: stageScript, name: hop, args: args}); err != nil {
				return err
			}
		}
		if _, isPlane := r.plane(node); isPlane {
			return r.keep(ctx, node, "boot.sh", strings.NewReader(bootScript.Text))
		}
		return nil
	})
}

func (r *run) stageImages(node string) steps.Step {
	return r.step("stage-images", node, func(ctx context.Context, watch steps.Watch) error {
		config, err := r.configuration(ctx, watch)
		if err != nil {
			return err
		}
		if _, isPlane := r.plane(node); !isPlane {
			if r.NoKubeProxy {
				return nil
			}
			return r.pullKubeProxy(ctx, watch, node, fmt.Sprintf("%s/%s:v%s", config.ImageRepository, kubeProxyName, r.Spec.To))
		}
		for _, hop := range r.Hops {
			if r.passed(hop) {
				continue
			}
			if _, err := r.prepare(ctx, config, node, hop); err != nil {
				return err
			}
			if err := r.change(ctx, watch, node, job{script: pullImagesScript, name: hop, args: []string{hop}}); err != nil {
				return err
			}
		}
		return nil
	})
}

// prepare leaves on a control-plane host what kubeadm needs for the hop: its configuration, the proxy variables
// and, for a handover, the rendered manifests.
func (r *run) prepare(ctx context.Context, config configuration, node, hop string) (manifests, error) {
	m, err := r.inspectPlane(ctx, node)
	if err != nil {
		return nil, err
	}
	if err := r.claim(ctx, m.host); err != nil {
		return nil, err
	}
	keep := keepAll
	if r.NoHandover != "" {
		keep = keepInput
	}
	return r.render(ctx, config, m, hop, keep)
}

// inspectPlane looks at a control-plane host, whose set of manifests must be whole.
func (r *run) inspectPlane(ctx context.Context, node string) (machine, error) {
	m, err := inspect(ctx, r.hostOf[node])
	if err == nil {
		err = m.manifests.complete()
	}
	if err != nil {
		return m, fmt.Errorf("%s: %w", node, err)
	}
	return m, nil
}

// keep stores a file in the run's directory on a node's host.
func (r *run) keep(ctx context.Context, node, name string, content io.ReadSeeker) error {
	sum := sha256.New()
	if _, err := io.Copy(sum, content); err != nil {
		return err
	}
	if _, err := content.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if err := r.claim(ctx, r.hostOf[node]); err != nil {
		return err
	}
	_, err := r.hostOf[node].Run(ctx, remote.Command{Script: keepFileScript, Args: []string{name, hex.EncodeToString(sum.Sum(nil))}, Stdin: content})
	return err
}
