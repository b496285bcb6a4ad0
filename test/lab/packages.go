//go:build linux

package lab

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// packageRevision is the suffix that pkgs.k8s.io gives its packages' versions.
const packageRevision = "-1.1"

// packageUnits maps a package to the asset that it installs for systemd, and where.
var packageUnits = map[string]struct{ asset, path string }{
	"kubelet": {"build/kubelet.service", "usr/lib/systemd/system/kubelet.service"},
	"kubeadm": {"build/10-kubeadm.conf", "usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf"},
}

// repositoryPath is that of a release's minor version, as on pkgs.k8s.io.
func repositoryPath(release string) string { return "/core:/stable:/v" + minorOf(release) + "/deb/" }

// buildPackages writes a release's three packages to dir, with their part of a repository's index.
func (c cache) buildPackages(ctx context.Context, release, dir string) error {
	index := ""
	for _, name := range []string{"kubeadm", "kubectl", "kubelet"} {
		control := fmt.Sprintf("Package: %[1]s\nVersion: %[2]s\nArchitecture: amd64\nMaintainer: upgraded lab\nDescription: %[1]s\n",
			name, release+packageRevision)
		tree := filepath.Join(dir, name)
		files := map[string]string{"DEBIAN/control": control}
		if unit, ok := packageUnits[name]; ok {
			files[unit.path] = asset(unit.asset)
		}
		for path, content := range files {
			if err := writeFile(filepath.Join(tree, path), content, 0o644); err != nil {
				return err
			}
		}
		program := filepath.Join(c.programDirs(release).Kubernetes, name)
		if _, err := output(command(ctx, "install", "-D", program, filepath.Join(tree, "usr/bin", name))); err != nil {
			return err
		}
		file := name + "_" + release + packageRevision + "_amd64.deb"
		if _, err := output(command(ctx, "dpkg-deb", "-Znone", "--build", tree, filepath.Join(dir, file))); err != nil {
			return err
		}
		deb, err := os.ReadFile(filepath.Join(dir, file))
		if err != nil {
			return err
		}
		index += fmt.Sprintf("%sFilename: amd64/%s\nSize: %d\nInstalled-Size: %d\nSHA256: %x\n\n",
			control, file, len(deb), len(deb)/1024, sha256.Sum256(deb))
		if err := os.RemoveAll(tree); err != nil {
			return err
		}
	}
	return writeFile(filepath.Join(dir, "Packages"), index, 0o644)
}

// publish lays out the hub's web root: the registry, and a repository for each minor version of the releases.
func (c cache) publish(webRoot string, releases []string) error {
	const storeInHub = "/srv/store"
	indexes := map[string]string{}
	for _, release := range releases {
		repository := filepath.Join(webRoot, repositoryPath(release))
		index, err := os.ReadFile(c.store("releases", release, "Packages"))
		if err != nil {
			return err
		}
		indexes[repository] += string(index)
		for _, deb := range glob(c.store("releases", release, "*.deb")) {
			file := filepath.Base(deb)
			if err := symlink(filepath.Join(storeInHub, "releases", release, file), filepath.Join(repository, "amd64", file)); err != nil {
				return err
			}
		}
	}
	for repository, index := range indexes {
		summary := fmt.Sprintf("Date: %s\nSHA256:\n %x %d Packages\n",
			time.Now().UTC().Format(time.RFC1123), sha256.Sum256([]byte(index)), len(index))
		for name, content := range map[string]string{"Packages": index, "Release": summary} {
			if err := writeFile(filepath.Join(repository, name), content, 0o644); err != nil {
				return err
			}
		}
	}
	return symlink(storeInHub+"/v2", filepath.Join(webRoot, "v2"))
}
