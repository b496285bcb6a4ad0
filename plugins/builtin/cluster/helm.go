package cluster

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/upgraded/upgraded/plugins"
	api "github.com/upgraded/upgraded/plugins/kube"
)

const (
	deployedReleases = "?labelSelector=owner%3Dhelm%2Cstatus%3Ddeployed"
	// maxReleaseBytes is far more than the 1 MiB of a Secret unpacks to in real use.
	maxReleaseBytes = 64 << 20
)

// helmReleases reads the deployed revision of each release, from either of Helm's stores in the cluster.
func helmReleases(ctx context.Context, env *plugins.Env, served catalogue, target uint) ([]plugins.Finding, error) {
	// A failed upgrade can leave two revisions marked as deployed. The one listed last counts.
	found := map[string][]plugins.Finding{}
	judge := func(store hasLabels, release []byte) {
		subject := "helm/" + store.GetNamespace() + "/" + store.GetLabels()["name"]
		found[subject] = judgeRelease(subject, release, served, target)
	}
	for secret, err := range api.Each[corev1.Secret](ctx, env, "/api/v1/secrets"+deployedReleases) {
		if err != nil {
			return nil, err
		}
		judge(secret, secret.Data["release"])
	}
	for configMap, err := range api.Each[corev1.ConfigMap](ctx, env, "/api/v1/configmaps"+deployedReleases) {
		if err != nil {
			return nil, err
		}
		judge(configMap, []byte(configMap.Data["release"]))
	}
	var findings []plugins.Finding
	for _, subject := range sortedKeys(found) {
		findings = append(findings, found[subject]...)
	}
	return findings, nil
}

func judgeRelease(subject string, stored []byte, served catalogue, target uint) []plugins.Finding {
	kinds, err := releaseKinds(stored)
	if err != nil {
		// A parser's error can quote the manifest, which holds the release's secrets.
		return []plugins.Finding{plugins.Warn(subject, fmt.Sprintf("the release is damaged or larger than %d MiB, and was not checked", maxReleaseBytes>>20),
			"look through `helm get manifest` for API versions that the target removes")}
	}
	var removed, unknown []string
	for _, kind := range kinds {
		gvk := kind.GroupVersionKind()
		_, dead := served.dead[kind.APIVersion]
		if r, gone := removedBy(target, gvk); gone {
			removed = append(removed, fmt.Sprintf("%s %s (gone from 1.%d; use %s)", kind.APIVersion, kind.Kind, r.minor, r.advice()))
		} else if !dead && !slices.ContainsFunc(served.served[gvk.GroupKind()], func(r apiResource) bool { return r.Version == gvk.Version }) {
			unknown = append(unknown, kind.APIVersion+" "+kind.Kind)
		}
	}
	var findings []plugins.Finding
	if len(removed) > 0 {
		findings = append(findings, plugins.Warn(subject, "Helm cannot upgrade or roll back this release on the target, since it holds "+some(removed),
			"upgrade the release to a newer chart first, or rewrite it with `helm mapkubeapis`"))
	}
	if len(unknown) > 0 {
		findings = append(findings, plugins.Warn(subject, "the release holds kinds that this cluster does not serve: "+some(unknown),
			"install their CustomResourceDefinitions, or take them out of the release"))
	}
	return findings
}

// releaseKinds unpacks a release: JSON, gzipped, in base64.
func releaseKinds(stored []byte) ([]metav1.TypeMeta, error) {
	unpacked, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(stored)))
	if err != nil {
		return nil, err
	}
	var release struct{ Manifest string }
	if err := json.NewDecoder(io.LimitReader(unpacked, maxReleaseBytes)).Decode(&release); err != nil {
		return nil, err
	}
	var kinds []metav1.TypeMeta
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(release.Manifest))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return kinds, nil
		}
		var object struct {
			metav1.TypeMeta
			Items []metav1.TypeMeta
		}
		if err := errors.Join(err, yaml.Unmarshal(document, &object)); err != nil {
			return nil, err
		}
		if strings.HasSuffix(object.Kind, "List") {
			kinds = append(kinds, object.Items...)
		} else if object.Kind != "" {
			kinds = append(kinds, object.TypeMeta)
		}
	}
}
