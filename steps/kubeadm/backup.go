package kubeadm

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"github.com/upgraded/upgraded/internal/remote"
	"github.com/upgraded/upgraded/steps"
)

const (
	backupFormat = 1
	// indexFile is written last: a directory without it is no backup.
	indexFile    = "backup.json"
	snapshotFile = "etcd.db"
)

// backupIndex describes a backup. It is stored, so its JSON is a promise.
type backupIndex struct {
	Format    int       `json:"format"`
	ClusterID string    `json:"clusterID"`
	Version   string    `json:"version"`
	Taken     time.Time `json:"taken"`
	Revision  int64     `json:"revision"`
	// Hosts is keyed by node. Each has NODE.tar.gz beside the index.
	Hosts map[string]backedUpHost `json:"hosts"`
}

type backedUpHost struct {
	Packages packages `json:"packages"`
	// Etcd is nil on a worker.
	Etcd *etcdMember `json:"etcd,omitempty"`
}

type etcdMember struct {
	Name    string `json:"name"`
	PeerURL string `json:"peerURL"`
	Image   string `json:"image"`
	DataDir string `json:"dataDir"`
}

func archivePath(dir, node string) string { return filepath.Join(dir, node+".tar.gz") }

func (r *run) backUp(hop string) steps.Step {
	return r.step("back-up-cluster", "", func(ctx context.Context, watch steps.Watch) error {
		dir := filepath.Join(r.BackupDir, "before-"+hop)
		if _, err := readIndex(dir); err == nil {
			return nil
		}
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		index := backupIndex{Format: backupFormat, ClusterID: r.identity.ClusterID, Hosts: map[string]backedUpHost{}}
		if err := r.archiveHosts(ctx, watch, dir, &index); err != nil {
			return err
		}
		if err := r.awaitControlPlane(ctx, watch, ""); err != nil {
			return err
		}
		index.Taken = time.Now().UTC()
		var reported int64
		var err error
		index.Revision, err = r.etcd.Snapshot(ctx, filepath.Join(dir, snapshotFile), func(bytes int64) {
			if mebibytes := bytes >> 20; mebibytes > reported {
				reported = mebibytes
				watch.Progress(fmt.Sprintf("saved %d MiB of etcd", mebibytes))
			}
		})
		var local *fs.PathError
		if errors.As(err, &local) {
			return fmt.Errorf("save the etcd snapshot: %w", err)
		} else if err != nil {
			watch.Waiting(steps.Blocker{Reason: steps.ReasonEtcdUnhealthy, Cause: err.Error(), Remedy: "repair etcd"})
			return fmt.Errorf("%w: save the etcd snapshot: %w", steps.ErrOutcomeUnknown, err)
		}
		return renameio.WriteFile(filepath.Join(dir, indexFile), []byte(encode(index)), 0o600)
	})
}

func (r *run) archiveHosts(ctx context.Context, watch steps.Watch, dir string, index *backupIndex) error {
	var mu sync.Mutex
	return r.eachNode(ctx, r.included(), func(ctx context.Context, n steps.Node) error {
		m, err := inspect(ctx, r.hostOf[n.Name])
		if err != nil {
			return err
		}
		archive, err := m.host.Run(ctx, remote.Command{Script: archiveScript})
		if err != nil {
			return err
		}
		if err := verifyArchive(archive); err != nil {
			return fmt.Errorf("its configuration did not arrive whole: %w", err)
		}
		if err := renameio.WriteFile(archivePath(dir, n.Name), archive, 0o600); err != nil {
			return err
		}
		watch.Progress("copied the configuration of " + n.Name)

		mu.Lock()
		defer mu.Unlock()
		saved := backedUpHost{Packages: m.packages}
		if n.ControlPlane {
			if err := m.manifests.complete(); err != nil {
				return err
			}
			member := m.manifests[etcdName]
			saved.Etcd = &etcdMember{Name: member.flag("name"), PeerURL: member.flag("initial-advertise-peer-urls"), Image: member.container().Image, DataDir: member.etcdData()}
			if version, _, _ := m.manifests.versions(); index.Version == "" || older(version, index.Version) {
				index.Version = version
			}
		}
		index.Hosts[n.Name] = saved
		return nil
	})
}

// eachNode visits the nodes' hosts together, and reports all their failures.
func (r *run) eachNode(ctx context.Context, nodes []steps.Node, visit func(context.Context, steps.Node) error) error {
	var hosts []remote.Host
	byHost := map[string]steps.Node{}
	for _, n := range nodes {
		hosts, byHost[n.Host] = append(hosts, r.hostOf[n.Name]), n
	}
	return remote.Each(ctx, hosts, func(ctx context.Context, host remote.Host) error { return visit(ctx, byHost[host.Name()]) })
}

// verifyArchive reads to the end, where gzip checks its sum.
func verifyArchive(archive []byte) error {
	reader, err := gzip.NewReader(bytes.NewReader(archive))
	if err == nil {
		_, err = io.Copy(io.Discard, reader)
	}
	return err
}

func readIndex(dir string) (backupIndex, error) {
	var index backupIndex
	text, err := os.ReadFile(filepath.Join(dir, indexFile))
	if err == nil {
		err = json.Unmarshal(text, &index)
	}
	if err == nil && index.Format != backupFormat {
		err = fmt.Errorf("it has format %d, and this release reads %d; use the release that wrote it", index.Format, backupFormat)
	}
	if err != nil {
		return index, fmt.Errorf("read the backup in %s: %w", dir, err)
	}
	return index, nil
}

func (c *cluster) Backups(stored steps.Run) ([]steps.Backup, error) {
	entries, err := os.ReadDir(stored.BackupDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var backups []steps.Backup
	for _, entry := range entries {
		dir := filepath.Join(stored.BackupDir, entry.Name())
		index, err := readIndex(dir)
		if !entry.IsDir() || errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		backups = append(backups, steps.Backup{Dir: dir, Version: index.Version, Taken: index.Taken, Revision: index.Revision})
	}
	slices.SortFunc(backups, func(a, b steps.Backup) int { return cmp.Or(a.Taken.Compare(b.Taken), cmp.Compare(a.Dir, b.Dir)) })
	return backups, nil
}
