//go:build lab

package deploy_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"
)

// tool runs a program that must be installed: promtool is in Debian's prometheus package.
func tool(t *testing.T, name string, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", name, strings.Join(args, " "), err, output)
	}
	return string(output)
}

func temporary(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestPromtool(t *testing.T) {
	tool(t, "promtool", "check", "config", "prometheus/prometheus.yaml")
	tool(t, "promtool", "test", "rules", "prometheus/rules_test.yaml")

	asRules := "groups:\n- name: dashboard\n  rules:\n"
	for i, p := range panels(t) {
		asRules += fmt.Sprintf("  - {record: panel%d, expr: %q}\n", i, p.Targets[0].Expr)
	}
	tool(t, "promtool", "check", "rules", temporary(t, "dashboard.yaml", asRules))
}

func TestSystemdAcceptsTheUnitAsHardened(t *testing.T) {
	// verify insists that the program exists.
	unit := temporary(t, "upgraded.service", strings.Replace(read(t, "systemd/upgraded.service"), "/usr/bin/upgraded", "/bin/true", 1))
	if complaints := tool(t, "systemd-analyze", "verify", unit); strings.Contains(complaints, "upgraded.service") {
		t.Error(complaints)
	}
	tool(t, "systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
}

func TestKustomizeRendersADaemonWithLastingState(t *testing.T) {
	if _, err := exec.LookPath("kubectl"); err != nil {
		t.Skip("needs kubectl")
	}
	withOperator := t.TempDir()
	if err := os.CopyFS(withOperator, os.DirFS("kubernetes")); err != nil {
		t.Fatal(err)
	}
	enabled := strings.Replace(read(t, "kubernetes/kustomization.yaml"), "# components:", "components:", 1)
	if err := os.WriteFile(withOperator+"/kustomization.yaml", []byte(enabled), 0o644); err != nil {
		t.Fatal(err)
	}
	if rendered := tool(t, "kubectl", "kustomize", withOperator); !strings.Contains(rendered, "kind: PodMonitor") {
		t.Errorf("no PodMonitor in:\n%s", rendered)
	}

	documents := strings.Split(tool(t, "kubectl", "kustomize", "kubernetes"), "---\n")
	var set appsv1.StatefulSet
	if err := yaml.UnmarshalStrict([]byte(documents[len(documents)-1]), &set); err != nil {
		t.Fatal(err)
	}
	mount := set.Spec.Template.Spec.Containers[0].VolumeMounts[0]
	if mount.Name != set.Spec.VolumeClaimTemplates[0].Name || !strings.Contains(read(t, "Containerfile"), "UPGRADED_STATE_DIR="+mount.MountPath+"/") {
		t.Errorf("the image's state directory is not on the claimed volume: %+v", mount)
	}
	if set.Spec.Selector == nil || len(set.Spec.Selector.MatchLabels) == 0 {
		t.Error("the StatefulSet has no selector")
	}
}
