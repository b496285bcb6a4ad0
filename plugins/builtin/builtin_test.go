package builtin_test

import (
	"os"
	"testing"

	"github.com/upgraded/upgraded/plugins"
	"github.com/upgraded/upgraded/plugins/builtin"
	"github.com/upgraded/upgraded/plugins/host"
	"github.com/upgraded/upgraded/plugins/plugintest"
)

func TestMain(m *testing.M) {
	builtin.ServeIfPlugin()
	os.Exit(m.Run())
}

func start(t *testing.T, dir string) *host.Plugins {
	t.Helper()
	p, err := host.Start(t.Context(), host.Config{Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	plugintest.Want(t, p.Faults())
	return p
}

func TestEveryBuiltInCheckIsServedByThisBinary(t *testing.T) {
	p := start(t, "")
	if got, want := len(p.List()), len(builtin.Checks()); got != want {
		t.Errorf("%d checks are on offer; want %d", got, want)
	}
	for _, check := range p.List() {
		if check.Summary == "" {
			t.Errorf("%s has no summary", check.Name)
		}
	}
	plugintest.Want(t, p.Run(t.Context(), host.Environment{}, plugins.Preflight, "", "openssl-bindings"), "info: does not apply")
}
