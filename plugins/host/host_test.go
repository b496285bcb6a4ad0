package host

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/upgraded/upgraded/plugins"
	"github.com/upgraded/upgraded/plugins/finding"
	"github.com/upgraded/upgraded/plugins/plugintest"
)

func TestFindingsAreStampedCleanedWaivedAndSorted(t *testing.T) {
	env := Environment{Upgrade: plugins.Upgrade{Waivers: finding.Waivers{{Check: "blocks", Subject: "w1"}}}}
	got := start(t, "").Run(t.Context(), env, plugins.Preflight, "", "blocks", "passes")
	want := []finding.Finding{
		{Check: "blocks", Severity: finding.Block, Subject: "w1", Message: "bad", Remedy: "mend it", Waived: true},
		{Check: "blocks", Severity: finding.Block, Subject: "w2", Message: "bad [2J line\uFFFD", Remedy: "mend it"},
		{Check: "blocks", Severity: finding.Unknown, Subject: "w3"},
		{Check: "blocks", Severity: finding.Warn, Subject: "w0", Message: "odd", Remedy: "look"},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestACheckRunsOnlyAtItsStages(t *testing.T) {
	p := start(t, pluginDir(t, map[string]string{"last": thirdParty("dawdles", plugins.Description{Name: "last", Stages: []plugins.Stage{plugins.Final}})}))
	if got := preflight(t, p, "last"); len(got) != 0 {
		t.Errorf("preflight = %+v; want nothing", got)
	}
	if got := p.Run(t.Context(), Environment{}, plugins.Final, ""); len(got) != 1 || got[0].Check != "last" {
		t.Errorf("final = %+v; want the one final check", got)
	}
}

func TestAFaultyCheckIsUnknownAndHarmsNoOther(t *testing.T) {
	p := start(t, "")
	for name, wants := range map[string][]string{
		"fails":           {"unknown cluster: no luck", "warn w1"},
		"panics":          {"unknown cluster: panic: oops"},
		"crashes":         {"unknown cluster: exited with status 2; it printed: panic: out of reach"},
		"exits":           {"unknown cluster: exited without an answer"},
		"overruns":        {"unknown cluster: 50ms"},
		"floods-output":   {"unknown cluster: printed more than 4 MiB"},
		"floods-findings": {"unknown cluster: the limit is 50000"},
		"floods-text":     {"unknown cluster: more than 64 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			findings := preflight(t, p, name, "dawdles")
			plugintest.Want(t, findings, append(wants, "info: done")...)
			if findings[0].Check != name || !findings[0].Blocks() {
				t.Errorf("first finding = %+v; want one of %s that blocks", findings[0], name)
			}
		})
	}
}

func TestAProcessStaysUpUntilItDiesOrACheckHangsInIt(t *testing.T) {
	p := start(t, "")
	pid := func() int { return pids(t, preflight(t, p, "tells-pid")[0].Message)[0] }
	first := pid()
	if again := pid(); again != first {
		t.Errorf("the second round ran in process %d, not in %d", again, first)
	}
	must(t, syscall.Kill(first, syscall.SIGKILL))
	second := pid()

	p.grace = 10 * time.Millisecond
	plugintest.Want(t, preflight(t, p, "hangs", "dawdles"), "unknown cluster: no answer within 50ms", "info: done")
	awaitExit(t, second)
	plugintest.Want(t, preflight(t, p, "passes"))
}

func TestAFrozenAdvisoryPluginIsUnknownWithoutBlocking(t *testing.T) {
	p := start(t, pluginDir(t, map[string]string{
		"ice": thirdParty("freezes", plugins.Description{Name: "ice", Advisory: true, Timeout: 100 * time.Millisecond}),
	}))
	p.grace = 10 * time.Millisecond
	findings := preflight(t, p, "ice")
	plugintest.Want(t, findings, "unknown cluster: no answer within 100ms")
	if len(finding.Blocking(findings)) != 0 {
		t.Errorf("%+v blocks", findings)
	}
}

func TestACrashAtOneGateDoesNotFailAnother(t *testing.T) {
	p := start(t, "")
	var gates sync.WaitGroup
	for _, node := range []string{"w1", "w2", "w3"} {
		gates.Go(func() {
			plugintest.Want(t, p.Run(t.Context(), Environment{}, plugins.Gate, node, "dawdles"), "info: done")
		})
	}
	plugintest.Want(t, p.Run(t.Context(), Environment{}, plugins.Gate, "w4", "crashes"), "unknown w4: out of reach")
	gates.Wait()
}

func TestAPluginGetsNoCredentialsFromTheEnvironment(t *testing.T) {
	for _, name := range []string{"KUBECONFIG", "SSH_AUTH_SOCK", "AWS_SECRET_ACCESS_KEY", "HTTPS_PROXY", "UPGRADED_VAULT_PASSWORD_FILE"} {
		t.Setenv(name, "s3cret")
	}
	if got := preflight(t, start(t, ""), "tells-environment")[0].Message; strings.Contains(got, "s3cret") || !strings.Contains(got, "PATH=") {
		t.Errorf("environment = %s", got)
	}
}

func TestCloseEndsPluginsAndTheirChildren(t *testing.T) {
	p := start(t, "")
	running := pids(t, preflight(t, p, "has-child")[0].Message)
	socketDir := p.loaded[0].current.child.socketDir
	p.Close()
	awaitExit(t, running...)
	if _, err := os.Stat(socketDir); !os.IsNotExist(err) {
		t.Errorf("%s is left behind", socketDir)
	}
	plugintest.Want(t, preflight(t, p, "passes"), "unknown cluster: shut down")
}

func TestPluginsAreOutOfReachOfCtrlCAndEndWithAKilledDaemon(t *testing.T) {
	// t.TempDir's name is too long for a socket's.
	tmp, err := os.MkdirTemp("", "") //nolint:usetesting
	must(t, err)
	defer os.RemoveAll(tmp)
	daemon := exec.Command(os.Args[0], "daemon")
	daemon.Env = append(os.Environ(), "TMPDIR="+tmp)
	stdout, err := daemon.StdoutPipe()
	must(t, err)
	must(t, daemon.Start())
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	running := pids(t, line)
	// A terminal sends Ctrl-C to its foreground process group, which is the daemon's.
	for _, id := range running {
		if group, err := syscall.Getpgid(id); err != nil || group == syscall.Getpgrp() {
			t.Errorf("process %d is in the daemon's group, or gone: %v", id, err)
		}
	}
	must(t, daemon.Process.Kill())
	_ = daemon.Wait()
	awaitExit(t, running...)
	if left, _ := os.ReadDir(tmp); len(running) != 2 || len(left) != 0 {
		t.Errorf("processes %v left %v behind; want two processes and no files", running, left)
	}
}

func BenchmarkGate(b *testing.B) {
	for _, nodes := range []int{6, 500, 5000} {
		b.Run(fmt.Sprint(nodes, "-nodes"), func(b *testing.B) {
			p, env := start(b, ""), Environment{}
			for i := range nodes {
				env.Nodes = append(env.Nodes, plugins.Node{Name: fmt.Sprint("worker-", i), Host: fmt.Sprint("worker-", i, ".example"), Version: "1.33.4"})
			}
			for b.Loop() {
				plugintest.Want(b, p.Run(b.Context(), env, plugins.Gate, "worker-1", "passes"))
			}
		})
	}
}

func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		start(b, "").Close()
	}
}
