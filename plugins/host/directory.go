package host

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"sigs.k8s.io/yaml"
)

const (
	checksumFile   = "SHA256SUMS"
	settingsSuffix = ".yaml"
	maxPlugins     = 64
	// maxFileBytes is for a settings file or the checksums.
	maxFileBytes = 1 << 20
)

// readDir returns a program for everything that looks like a plugin, and for every plugin that has settings
// or a checksum. One that is missing or cannot run then fails to load, and is not passed over in silence.
func readDir(dir string) ([]*program, error) {
	if dir == "" {
		return nil, nil
	}
	dir, err := trusted(dir)
	var entries []os.DirEntry
	if err == nil {
		entries, err = os.ReadDir(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("plugin directory: %w", err)
	}
	sums, err := readChecksums(filepath.Join(dir, checksumFile))
	if err != nil {
		return nil, err
	}
	names := slices.Collect(maps.Keys(sums))
	for _, entry := range entries {
		if !entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	byName := map[string]*program{}
	for _, name := range names {
		if strings.HasPrefix(name, ".") || name == checksumFile || strings.HasSuffix(name, ".md") {
			continue
		}
		name = strings.TrimSuffix(name, settingsSuffix)
		byName[name] = &program{name: name, path: filepath.Join(dir, name), sums: sums}
	}
	if len(byName) > maxPlugins {
		return nil, fmt.Errorf("plugin directory: %s has %d files, and the limit is %d; give plugins a directory of their own", dir, len(byName), maxPlugins)
	}
	var programs []*program
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		programs = append(programs, byName[name])
	}
	return programs, nil
}

// trusted resolves path, and makes sure that nobody but this user and root can change what lies there.
// Checks run commands as root on every host.
func trusted(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return "", err
	}
	for at := path; ; at = filepath.Dir(at) {
		info, err := os.Stat(at)
		if err != nil {
			return "", err
		}
		if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != 0 && owner != os.Geteuid() {
			return "", fmt.Errorf("%s belongs to user %d, who could replace plugins; give it to root or to the user who runs upgraded", at, owner)
		}
		// In a sticky directory such as /tmp, others cannot replace what is ours.
		if info.Mode().Perm()&0o022 != 0 && (at == path || info.Mode()&fs.ModeSticky == 0) {
			return "", fmt.Errorf("others can write to %s; run chmod go-w on it", at)
		}
		if at == filepath.Dir(at) {
			return path, nil
		}
	}
}

// readOptional returns nil if there is no such file.
func readOptional(path string) ([]byte, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	path, err := trusted(path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return nil, fmt.Errorf("%s is not a plain file of at most %d MiB", path, maxFileBytes>>20)
	}
	return os.ReadFile(path)
}

// checksums are SHA-256 sums in lower-case hex, by file name. Nil means that none are required.
type checksums map[string]string

var checksumLine = regexp.MustCompile(`^([[:xdigit:]]{64})\s+\*?(?:.*/)?([^/]+)$`)

func readChecksums(path string) (checksums, error) {
	text, err := readOptional(path)
	if err != nil || text == nil {
		return nil, err
	}
	sums := checksums{}
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\uFEFF"), "\n") {
		if line = strings.TrimSpace(line); line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		match := checksumLine.FindStringSubmatch(line)
		if match == nil {
			return nil, fmt.Errorf("%s:%d: not a SHA-256 sum and a file name; write the file with sha256sum", path, i+1)
		}
		sum, name := strings.ToLower(match[1]), match[2]
		if earlier, listed := sums[name]; listed && earlier != sum {
			return nil, fmt.Errorf("%s:%d: a second, different sum for %s; remove the old line", path, i+1, name)
		}
		sums[name] = sum
	}
	return sums, nil
}

// verify requires that the file at path is listed under name, with its present sum.
func (c checksums) verify(name, path string) error {
	want, listed := c[name]
	if !listed {
		return fmt.Errorf("%s is not listed in %s", name, checksumFile)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return err
	}
	if got := hex.EncodeToString(hash.Sum(nil)); got != want {
		return fmt.Errorf("%s has the sum %s, but %s lists %s", name, got, checksumFile, want)
	}
	return nil
}

// executable vets the plugin's file, and returns the path to run. It is called before every start.
func (p *program) executable() (string, error) {
	if p.builtin {
		return p.path, nil
	}
	path, err := trusted(p.path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the program is missing, though a link, %s%s or %s names it", p.name, settingsSuffix, checksumFile)
	}
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return "", fmt.Errorf("not an executable file (a plugin needs chmod +x, and its settings go in NAME%s)", settingsSuffix)
	}
	if p.sums != nil {
		err = p.sums.verify(p.name, path)
	}
	return path, err
}

// readSettings returns the plugin's settings file as JSON.
func (p *program) readSettings() ([]byte, error) {
	name, path := p.name+settingsSuffix, p.path+settingsSuffix
	text, err := readOptional(path)
	if _, listed := p.sums[name]; listed && err == nil {
		err = p.sums.verify(name, path)
	}
	if err != nil || text == nil {
		return nil, err
	}
	settings, err := yaml.YAMLToJSONStrict(text)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return settings, nil
}
