package kubeadm

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgraded/upgraded/internal/inventory"
	"github.com/upgraded/upgraded/internal/remote"
	"github.com/upgraded/upgraded/steps"
)

// revisionBump puts the restored revision beyond any that a client has seen, so that every cache is rebuilt.
const revisionBump = "1000000000"

// restore returns a cluster to a backup. Until its last phase it needs no API server.
type restore struct {
	*run
	index backupIndex
	from  string
	// dir is the restore's own, under the run's directory on each host.
	dir string
}

func (c *cluster) Restore(stored steps.Run, backup steps.Backup) (steps.Plan, error) {
	base, err := c.newPartialRun(stored)
	if err != nil {
		return steps.Plan{}, err
	}
	index, err := readIndex(backup.Dir)
	if err != nil {
		return steps.Plan{}, &steps.InputError{Err: err}
	}
	if index.ClusterID != c.identity.ClusterID {
		return steps.Plan{}, badInput("the backup in %s is of another cluster; choose one of this cluster's", backup.Dir)
	}
	r := &restore{run: base, index: index, from: backup.Dir, dir: "restore-" + index.Taken.Format("20060102-150405")}
	var planes, workers []string
	for _, n := range r.included() {
		if saved, backedUp := index.Hosts[n.Name]; saved.Etcd != nil {
			planes = append(planes, n.Name)
		} else if backedUp {
			workers = append(workers, n.Name)
		}
	}
	all := slices.Concat(planes, workers)
	notes, err := r.notes()
	if err != nil {
		return steps.Plan{}, err
	}
	phase := func(name, summary string, nodes []string, stepsOf ...func(string) steps.Step) steps.Phase {
		return steps.Phase{Name: name, Summary: summary, Window: stagingWindow, Estimate: 20 * time.Second, Tasks: tasks(nodes, func(node string) (list []steps.Step) {
			for _, stepOf := range stepsOf {
				list = append(list, stepOf(node))
			}
			return list
		})}
	}
	cluster := []string{""}
	// Whatever can fail comes first, while a control plane that still works is left working.
	phases := []steps.Phase{
		phase("restore-members", "confirm that etcd has no member that the backup lacks", cluster, r.refuseStrangers),
		phase("restore-stage", "send the backup to the hosts and download their old packages", all, r.stage),
		phase("restore-etcd", "unpack the snapshot beside each member's data", planes, r.unpackSnapshot("if-able")),
		phase("restore-workers", "put back the workers' packages and kubelet configuration", workers, r.restoreHost),
		phase("restore-stop", "stop every API server and etcd member", planes, r.stopPlane),
		phase("restore-planes", "put back the control-plane hosts' packages and kubelet configuration", planes, r.restoreHost, r.unpackSnapshot("surely")),
		phase("restore-start", "swap in the restored data and put back the manifests", planes, r.startPlane),
		phase("restore-verify", "wait for the control plane", cluster, r.awaitPlanes),
		phase("restore-nodes", "restart each kubelet against the restored cluster, and wait for its Node", all, r.rejoin),
		phase("restore-tidy", "remove the probes that the snapshot holds", cluster, func(string) steps.Step { return r.removeMarks() }),
	}
	phases = slices.DeleteFunc(phases, func(p steps.Phase) bool { return len(p.Tasks) == 0 })
	phases[3].NoReturn = true
	return steps.Plan{Phases: phases, Notes: notes}, nil
}

// notes also refuses a control plane that has changed since the backup: members that the restore
// did not stop would go on serving today's data beside it.
func (r *restore) notes() ([]string, error) {
	notes := []string{
		"The API is down for part of the time, and no node is drained: a kubelet that changes minor may restart its containers.",
		"Each member's present data is kept beside the restored data, as member.before-" + r.dir + "-*. Remove it when it is no longer wanted.",
	}
	for _, host := range r.hosts(inventory.ControlPlane) {
		if !slices.ContainsFunc(r.Spec.Nodes, func(n steps.Node) bool { return n.Host == host.Name() }) {
			return nil, badInput("%s is a control-plane host that the backup does not know; run kubeadm reset on it, take it out of the inventory, and join it again after the restore", host.Name())
		}
	}
	for _, n := range r.Spec.Nodes {
		if n.ControlPlane && r.hostOf[n.Name] == nil {
			notes = append(notes, "etcd is restored without "+n.Name+". Keep that host off until kubeadm reset has been run on it; then it can join again.")
		}
	}
	return notes, nil
}

func (r *restore) refuseStrangers(string) steps.Step {
	return r.step("confirm-members", "", func(ctx context.Context, _ steps.Watch) error {
		known := map[string]bool{}
		for _, saved := range r.index.Hosts {
			if saved.Etcd != nil {
				known[saved.Etcd.Name] = true
			}
		}
		// An etcd that does not answer lists no members, and then the inventory is all there is to go by.
		for _, member := range r.etcd.Status(ctx) {
			if member.Node == "" && member.Name != "" && !known[member.Name] {
				return &steps.Blocker{
					Reason: steps.ReasonEtcdUnhealthy,
					Cause:  "etcd member " + member.Name + " joined after the backup, and would go on serving today's data",
					Remedy: "run kubeadm reset on its host, and join it again after the restore",
				}
			}
		}
		return nil
	})
}

// changed lists the host's packages that differ from the backup's.
func (r *restore) changed(ctx context.Context, node string) ([]string, error) {
	said, err := ask(ctx, r.hostOf[node], inspectScript, nil)
	return slices.DeleteFunc(r.index.Hosts[node].Packages.pins(), func(pin string) bool {
		name, version, _ := strings.Cut(pin, "=")
		return said[name] == version
	}), err
}

func (r *restore) stage(node string) steps.Step {
	return r.step("stage-backup", node, func(ctx context.Context, watch steps.Watch) error {
		if err := r.settle(ctx, watch, node); err != nil {
			return err
		}
		if err := r.send(ctx, watch, node, archivePath(r.from, node), "files.tar.gz"); err != nil {
			return err
		}
		if member := r.index.Hosts[node].Etcd; member != nil {
			if _, err := r.world.VerifySnapshot(filepath.Join(r.from, snapshotFile)); err != nil {
				return fmt.Errorf("the backup's snapshot is damaged, so choose another backup: %w", err)
			}
			if err := r.send(ctx, watch, node, filepath.Join(r.from, snapshotFile), snapshotFile); err != nil {
				return err
			}
			if err := r.keep(ctx, node, path.Join(r.dir, "pod.yaml"), strings.NewReader(encode(r.unpackingPod(*member)))); err != nil {
				return err
			}
		}
		pins, err := r.changed(ctx, node)
		if err != nil {
			return err
		}
		return r.change(ctx, watch, node, job{script: restoreStageScript, args: append([]string{r.dir}, pins...)})
	})
}

func (r *restore) send(ctx context.Context, watch steps.Watch, node, from, name string) error {
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	return r.keep(ctx, node, path.Join(r.dir, name), &progressFile{file: file, watch: watch})
}

// progressFile counts what is read as progress.
type progressFile struct {
	file  *os.File
	watch steps.Watch
	read  int64
}

func (f *progressFile) Read(buffer []byte) (int, error) {
	const step = 32 << 20
	n, err := f.file.Read(buffer)
	if f.read += int64(n); f.read/step > (f.read-int64(n))/step {
		f.watch.Progress("sending " + filepath.Base(f.file.Name()))
	}
	return n, err
}

func (f *progressFile) Seek(offset int64, whence int) (int64, error) {
	return f.file.Seek(offset, whence)
}

// unpackingPod runs etcd's own tool, from the image that will serve the data.
func (r *restore) unpackingPod(member etcdMember) corev1.Pod {
	// The images of 3.5 may lack etcdutl, and 3.6 took the command out of etcdctl.
	tool := "etcdutl"
	if version, _ := imageVersion(member.Image); older(version, "3.6.0") {
		tool = "etcdctl"
	}
	var peers []string
	for _, node := range slices.Sorted(maps.Keys(r.index.Hosts)) {
		if other := r.index.Hosts[node].Etcd; other != nil && r.hostOf[node] != nil {
			for url := range strings.SplitSeq(other.PeerURL, ",") {
				peers = append(peers, other.Name+"="+url)
			}
		}
	}
	hostPath := func(name, dir string) corev1.Volume {
		return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir, Type: new(corev1.HostPathDirectoryOrCreate)}}}
	}
	return corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: "upgraded-restore", Namespace: metav1.NamespaceSystem},
		Spec: corev1.PodSpec{
			HostNetwork: true, RestartPolicy: corev1.RestartPolicyNever,
			Priority: new(int32(2000001000)), PriorityClassName: "system-node-critical",
			Volumes: []corev1.Volume{hostPath("backup", path.Join(remote.WorkDir, r.dir)), hostPath("data", member.DataDir)},
			InitContainers: []corev1.Container{{
				Name: "restore", Image: member.Image, ImagePullPolicy: corev1.PullIfNotPresent,
				Command: []string{
					tool, "snapshot", "restore", "/backup/" + snapshotFile, "--data-dir=/data/upgraded-restored",
					"--name=" + member.Name, "--initial-advertise-peer-urls=" + member.PeerURL,
					"--initial-cluster=" + strings.Join(peers, ","), "--initial-cluster-token=" + r.dir,
					"--bump-revision=" + revisionBump, "--mark-compacted",
				},
				VolumeMounts: []corev1.VolumeMount{{Name: "backup", MountPath: "/backup"}, {Name: "data", MountPath: "/data"}},
			}},
			Containers: []corev1.Container{{Name: "done", Image: member.Image, ImagePullPolicy: corev1.PullIfNotPresent, Command: []string{tool, "version"}}},
		},
	}
}

func (r *restore) jobStep(name, node string, script remote.Script, args ...string) steps.Step {
	return r.step(name, node, func(ctx context.Context, watch steps.Watch) error {
		return r.change(ctx, watch, node, job{script: script, args: args})
	})
}

func (r *restore) stopPlane(node string) steps.Step {
	return r.jobStep("stop-control-plane", node, restoreStopScript, node)
}

func (r *restore) restoreHost(node string) steps.Step {
	return r.jobStep("restore-host", node, restoreHostScript, r.dir)
}

// unpackSnapshot needs a kubelet. Where that is what is broken, it is done once the old one is back.
func (r *restore) unpackSnapshot(when string) func(string) steps.Step {
	return func(node string) steps.Step {
		return r.jobStep("unpack-snapshot", node, restoreEtcdScript, node, r.dir, r.index.Hosts[node].Etcd.DataDir, when)
	}
}

func (r *restore) startPlane(node string) steps.Step {
	return r.jobStep("start-control-plane", node, restoreStartScript, r.dir, r.index.Hosts[node].Etcd.DataDir)
}

func (r *restore) awaitPlanes(string) steps.Step {
	return r.step("await-control-plane", "", r.awaitSteady)
}

func (r *restore) rejoin(node string) steps.Step {
	return r.step("rejoin-node", node, func(ctx context.Context, watch steps.Watch) error {
		// A kubelet that started while the API was down backs off for up to a minute before it looks again.
		if err := r.change(ctx, watch, node, job{script: restartKubeletScript}); err != nil {
			return err
		}
		if err := await(ctx, watch, func() *steps.Blocker { return r.unheard(ctx, node) }); err != nil {
			return err
		}
		if err := r.awaitKubelet(ctx, watch, node, r.index.Hosts[node].Packages.Kubelet); err != nil {
			return err
		}
		// The backup of a run that was taken over may hold the earlier run's marks.
		return r.nodes.Uncordon(ctx, watch, node)
	})
}

// unheard guards against the Ready that the snapshot holds: the kubelet must have written since.
func (r *restore) unheard(ctx context.Context, node string) *steps.Blocker {
	lease, err := r.api.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, node, metav1.GetOptions{})
	if err != nil {
		return apiTrouble(err)
	}
	if revision, _ := strconv.ParseInt(lease.ResourceVersion, 10, 64); revision > r.index.Revision {
		return nil
	}
	return &steps.Blocker{Reason: steps.ReasonKubeletDown, Cause: "the kubelet on " + node + " has not been heard since the restore", Remedy: "mend what its journal names"}
}
