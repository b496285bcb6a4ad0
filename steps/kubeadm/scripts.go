package kubeadm

import (
	"bytes"
	"context"
	"embed"
	"fmt"
	"io"
	"strings"

	"github.com/upgraded/upgraded/internal/remote"
)

//go:embed scripts
var scriptFiles embed.FS

var (
	identifyScript       = script("identify")
	inspectScript        = script("inspect", "apt")
	versionsScript       = script("versions", "apt")
	fetchTargetScript    = script("fetch-target", "apt")
	removeTargetScript   = script("remove-target")
	renderScript         = script("render", "apt")
	keepFileScript       = script("keep-file")
	stageScript          = script("stage", "apt")
	imagesScript         = script("images")
	pullImagesScript     = script("pull-images")
	kubeadmScript        = script("kubeadm", "manifests")
	bootScript           = script("boot", "manifests")
	handOverScript       = script("hand-over", "manifests", "pods")
	installScript        = script("install", "apt")
	restartKubeletScript = script("restart-kubelet")
	restartPlaneScript   = script("restart-plane", "manifests", "pods")
	kubeletStateScript   = script("kubelet-state")
	runningScript        = script("running")
	mendScript           = script("mend", "apt", "manifests")
	lockScript           = script("lock", "manifests")
	archiveScript        = script("archive", "apt")
	restoreStageScript   = script("restore-stage", "apt")
	restoreEtcdScript    = script("restore-etcd", "pods")
	restoreStopScript    = script("restore-stop", "manifests", "pods")
	restoreHostScript    = script("restore-host", "apt")
	restoreStartScript   = script("restore-start")
)

// script joins a script to the libraries that it uses, so that a host needs no file of ours to run it.
func script(name string, libraries ...string) remote.Script {
	files := []string{"lib/common"}
	for _, library := range libraries {
		files = append(files, "lib/"+library)
	}
	var text strings.Builder
	for _, file := range append(files, name) {
		content, err := scriptFiles.ReadFile("scripts/" + file + ".sh")
		if err != nil {
			panic(err)
		}
		text.Write(content)
	}
	return remote.Script{Name: name, Text: text.String()}
}

// answers is what a script said through its answer function. Callers turn it into their own types at once.
type answers map[string]string

func ask(ctx context.Context, host remote.Host, script remote.Script, stdin io.Reader, args ...string) (answers, error) {
	out, err := host.Run(ctx, remote.Command{Script: script, Args: args, Stdin: stdin})
	if err != nil {
		return nil, err
	}
	fields := bytes.Split(out, []byte{0})
	if len(fields)%2 == 0 || len(fields[len(fields)-1]) != 0 {
		// The answer may hold keys, so it stays out of the message.
		return nil, fmt.Errorf("%s on %s: the answer is garbled; look for a NUL byte in the files under /etc/kubernetes", script.Name, host.Name())
	}
	said := answers{}
	for i := 0; i+1 < len(fields); i += 2 {
		said[string(fields[i])] = string(fields[i+1])
	}
	return said, nil
}
