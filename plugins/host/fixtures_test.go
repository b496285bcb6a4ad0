package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgraded/upgraded/plugins"
	"github.com/upgraded/upgraded/plugins/kube"
)

// The test binary plays every part: the built-in plugin, third-party ones, and a daemon to be killed.
func TestMain(m *testing.M) {
	switch args := os.Args[1:]; {
	case slices.Contains(args, BuiltinFlag):
		var checks []plugins.Check
		for name := range conduct {
			checks = append(checks, fixture(name))
		}
		plugins.Serve(checks...)
	case len(args) == 3 && args[0] == "plugin":
		var d plugins.Description
		if err := json.Unmarshal([]byte(args[2]), &d); err != nil {
			panic(err)
		}
		plugins.Serve(plugins.New(d, conduct[args[1]]))
	case slices.Equal(args, []string{"daemon"}):
		p, err := Start(context.Background(), Config{})
		if err != nil {
			panic(err)
		}
		fmt.Println(p.Run(context.Background(), Environment{}, plugins.Preflight, "", "has-child")[0].Message)
		time.Sleep(time.Minute)
		return
	}
	os.Exit(m.Run())
}

func fixture(name string) plugins.Check {
	d := plugins.Description{Name: name, Stages: []plugins.Stage{plugins.Preflight, plugins.Gate}}
	if name == "hangs" || name == "overruns" {
		d.Timeout = 50 * time.Millisecond
	}
	return plugins.New(d, conduct[name])
}

func say(a ...any) ([]plugins.Finding, error) {
	return []plugins.Finding{plugins.Info("", fmt.Sprintln(a...))}, nil
}

//nolint:unparam // Each has the signature of a check.
var conduct = map[string]func(context.Context, *plugins.Env) ([]plugins.Finding, error){
	"passes":    func(context.Context, *plugins.Env) ([]plugins.Finding, error) { return nil, nil },
	"tells-pid": func(context.Context, *plugins.Env) ([]plugins.Finding, error) { return say(os.Getpid()) },
	"dawdles": func(context.Context, *plugins.Env) ([]plugins.Finding, error) {
		time.Sleep(200 * time.Millisecond)
		return say("done")
	},
	"blocks": func(context.Context, *plugins.Env) ([]plugins.Finding, error) {
		forged := plugins.Block("w2", "bad\x1b[2J\nline\xff", "mend it")
		forged.Check, forged.Waived = "other", true
		return []plugins.Finding{plugins.Warn("w0", "odd", "look"), forged, plugins.Block("w1", "bad", "mend it"), {Severity: "fine", Subject: "w3"}}, nil
	},
	"fails": func(context.Context, *plugins.Env) ([]plugins.Finding, error) {
		return []plugins.Finding{plugins.Warn("w1", "so far", "look")}, errors.New("no luck")
	},
	"panics": func(context.Context, *plugins.Env) ([]plugins.Finding, error) { panic("oops") },
	"crashes": func(context.Context, *plugins.Env) ([]plugins.Finding, error) {
		go func() { panic("out of reach") }()
		select {}
	},
	"exits": func(context.Context, *plugins.Env) ([]plugins.Finding, error) { syscall.Exit(0); return nil, nil },
	"hangs": func(context.Context, *plugins.Env) ([]plugins.Finding, error) { select {} },
	"freezes": func(context.Context, *plugins.Env) ([]plugins.Finding, error) {
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		select {}
	},
	"overruns": func(ctx context.Context, _ *plugins.Env) ([]plugins.Finding, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	},
	"floods-output": func(context.Context, *plugins.Env) ([]plugins.Finding, error) {
		for {
			fmt.Println(strings.Repeat("x", 1<<16))
		}
	},
	"floods-findings": func(context.Context, *plugins.Env) ([]plugins.Finding, error) {
		return slices.Repeat([]plugins.Finding{plugins.Info("", "x")}, maxFindings+1), nil
	},
	"floods-text": func(context.Context, *plugins.Env) ([]plugins.Finding, error) {
		return slices.Repeat([]plugins.Finding{plugins.Info("", strings.Repeat("x", 1<<20))}, 65), nil
	},
	"has-child": func(context.Context, *plugins.Env) ([]plugins.Finding, error) {
		child := exec.Command("sleep", "60")
		if err := child.Start(); err != nil {
			return nil, err
		}
		return say(os.Getpid(), child.Process.Pid)
	},
	"tells-environment": func(context.Context, *plugins.Env) ([]plugins.Finding, error) { return say(os.Environ()) },
	"tells-upgrade": func(_ context.Context, env *plugins.Env) ([]plugins.Finding, error) {
		return say(env.Stage, env.Node, env.Upgrade)
	},
	"tells-settings": func(_ context.Context, env *plugins.Env) ([]plugins.Finding, error) {
		var settings struct{ Colour string }
		if err := env.Settings(&settings); err != nil {
			return nil, err
		}
		return say(settings.Colour)
	},
	"counts-pods": func(ctx context.Context, env *plugins.Env) ([]plugins.Finding, error) {
		pods, err := kube.List[corev1.Pod](ctx, env, "/api/v1/pods")
		if err != nil {
			return nil, err
		}
		return say(len(pods))
	},
	"reads-facts": func(ctx context.Context, env *plugins.Env) ([]plugins.Finding, error) {
		return plugins.EachNode(ctx, env.InScope(), func(ctx context.Context, node plugins.Node) ([]plugins.Finding, error) {
			host, err := env.Facts(ctx, node.Name)
			if err != nil {
				return nil, err
			}
			return say(host.Kernel)
		}), nil
	},
	"runs-commands": func(ctx context.Context, env *plugins.Env) ([]plugins.Finding, error) {
		out, err := env.Exec(ctx, "w1", plugins.Command{Name: "echo", Script: "script", Args: []string{"a b", "$c"}, Stdin: []byte("in")})
		if err != nil {
			return nil, err
		}
		_, err = env.Exec(ctx, "w1", plugins.Command{Name: "false"})
		exit, _ := errors.AsType[*plugins.ExitError](err)
		_, stranger := env.Exec(ctx, "nobody", plugins.Command{})
		answer, err := env.Ask(ctx, "cp1", "/readyz")
		if err != nil {
			return nil, err
		}
		return say(string(out), "|", exit, "|", stranger, "|", string(answer))
	},
	// probes makes a pod, watches it until it is interrupted, and removes it.
	"probes": func(ctx context.Context, env *plugins.Env) ([]plugins.Finding, error) {
		pods := kube.Live(env).CoreV1().Pods("default")
		if _, err := pods.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}, metav1.CreateOptions{}); err != nil {
			return nil, err
		}
		watch, err := pods.Watch(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		event := <-watch.ResultChan()
		_, _ = pods.Get(ctx, "saw-"+string(event.Type), metav1.GetOptions{})
		<-ctx.Done()
		return nil, errors.Join(ctx.Err(), pods.Delete(context.WithoutCancel(ctx), "probe", metav1.DeleteOptions{}))
	},
}

// pluginDir makes a safe directory of files. Those that start with #! are executable.
func pluginDir(t *testing.T, files map[string]string) string {
	t.Helper()
	defer syscall.Umask(syscall.Umask(0o077))
	dir := t.TempDir()
	for name, text := range files {
		mode := os.FileMode(0o600)
		if strings.HasPrefix(text, "#!") {
			mode = 0o700
		}
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), mode))
	}
	return dir
}

// thirdParty is a plugin with one check.
func thirdParty(conduct string, d plugins.Description) string {
	self, _ := os.Executable()
	described, _ := json.Marshal(d)
	return fmt.Sprintf("#!/bin/sh\nexec '%s' plugin %s '%s'\n", self, conduct, described)
}

func start(t testing.TB, dir string) *Plugins {
	t.Helper()
	p, err := Start(t.Context(), Config{Dir: dir})
	must(t, err)
	t.Cleanup(p.Close)
	return p
}

func preflight(t *testing.T, p *Plugins, only ...string) []plugins.Finding {
	return p.Run(t.Context(), Environment{}, plugins.Preflight, "", only...)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pids(t *testing.T, text string) (ids []int) {
	t.Helper()
	for field := range strings.FieldsSeq(text) {
		id, err := strconv.Atoi(field)
		must(t, err)
		ids = append(ids, id)
	}
	return ids
}

// awaitExit counts a zombie as gone: in a container, nothing may reap orphans.
func awaitExit(t *testing.T, ids ...int) {
	t.Helper()
	for _, id := range ids {
		for began := time.Now(); syscall.Kill(id, 0) == nil; time.Sleep(5 * time.Millisecond) {
			if stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", id)); strings.Contains(string(stat), ") Z ") {
				break
			}
			if time.Since(began) > 30*time.Second {
				t.Fatalf("process %d is still running", id)
			}
		}
	}
}
