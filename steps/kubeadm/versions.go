package kubeadm

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/upgraded/upgraded/internal/remote"
	"github.com/upgraded/upgraded/steps"
)

const (
	// maxKubeletLag is how many minors a kubelet may be behind the API server.
	maxKubeletLag = 3
	// oldestTarget is the first minor whose kubeadm has the commands and the repositories that the steps use.
	oldestTarget = 30
)

var targetPattern = regexp.MustCompile(`^[vV]?1\.(0|[1-9]\d{0,3})(\.(?:0|[1-9]\d{0,3}))?$`)

// plainVersion reduces "v1.34.3", "1.34.3-1.1" or "1.34.3+build" to "1.34.3".
func plainVersion(text string) (string, bool) {
	parsed, err := version.ParseGeneric(text)
	if err != nil {
		return "", false
	}
	return fmt.Sprintf("%d.%d.%d", parsed.Major(), parsed.Minor(), parsed.Patch()), true
}

func imageVersion(image string) (string, bool) {
	name, _, _ := strings.Cut(image, "@")
	return plainVersion(name[strings.LastIndexAny(name, ":/")+1:])
}

// numbers reads a version, and takes what is none for the oldest of all.
func numbers(text string) []uint {
	parsed, err := version.ParseGeneric(text)
	if err != nil {
		return []uint{0, 0, 0}
	}
	return []uint{parsed.Major(), parsed.Minor(), parsed.Patch()}
}

func compareVersions(a, b string) int { return slices.Compare(numbers(a), numbers(b)) }
func older(a, b string) bool          { return compareVersions(a, b) < 0 }
func minor(text string) int           { return int(numbers(text)[1]) }

// target is what the operator asked for. An empty version means the minor's newest patch.
type target struct {
	minor   int
	version string
}

func parseTarget(text string) (target, error) {
	parts := targetPattern.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return target{}, badInput("%q is not a Kubernetes version; write --to 1.34.3, or --to 1.34 for that minor's newest patch", text)
	}
	number, _ := strconv.Atoi(parts[1])
	wanted := target{minor: number}
	if parts[2] != "" {
		wanted.version = "1." + parts[1] + parts[2]
	}
	return wanted, nil
}

// sighting is a version seen somewhere in the cluster.
type sighting struct{ version, what string }

func bySighting(a, b sighting) int { return compareVersions(a.version, b.version) }

// route returns one version for each minor from the cluster's oldest part to the target.
// newest asks the repositories: it returns the minor's newest patch, or the given version if they all offer it.
func route(seen []sighting, wanted target, newest func(target) (string, error)) ([]string, error) {
	oldest, latest := slices.MinFunc(seen, bySighting), slices.MaxFunc(seen, bySighting)
	downgrade := func(to string) error {
		return badInput("%s is %s, so %s would be a downgrade, which upgraded never does; choose %[2]s or later, or use upgraded restore", latest.what, latest.version, to)
	}
	switch {
	case wanted.version != "" && older(wanted.version, latest.version):
		return nil, downgrade(wanted.version)
	case wanted.minor < minor(latest.version):
		return nil, downgrade(fmt.Sprintf("1.%d", wanted.minor))
	case wanted.version == oldest.version:
		return []string{wanted.version}, nil
	case wanted.minor < oldestTarget:
		return nil, badInput("1.%d is too old a target: upgraded drives kubeadm 1.%d and later", wanted.minor, oldestTarget)
	}
	// The target comes first: that it does not exist says more than that it is far away.
	final, err := newest(wanted)
	if err != nil {
		return nil, err
	}
	if older(final, latest.version) {
		return nil, downgrade(final)
	}
	if limit := minor(oldest.version) + maxKubeletLag; wanted.minor > limit {
		return nil, badInput("%s is %s, more than %d minors behind %s; run with --to 1.%d first", oldest.what, oldest.version, maxKubeletLag, final, limit)
	}
	var hops []string
	for between := minor(oldest.version) + 1; between < wanted.minor; between++ {
		hop, err := newest(target{minor: between})
		if err != nil {
			return nil, err
		}
		for _, s := range seen {
			if minor(s.version) == between && older(hop, s.version) {
				return nil, badInput("%s is %s, but the repositories offer only %s of that minor; update the mirror", s.what, s.version, hop)
			}
		}
		hops = append(hops, hop)
	}
	return append(hops, final), nil
}

// offeredEverywhere resolves a target against the repositories of all the hosts.
func offeredEverywhere(ctx context.Context, hosts []remote.Host, wanted target) (string, error) {
	name := fmt.Sprintf("1.%d", wanted.minor)
	var mu sync.Mutex
	offers := map[string]int{}
	err := remote.Each(ctx, hosts, func(ctx context.Context, host remote.Host) error {
		said, err := ask(ctx, host, versionsScript, nil, name)
		if err != nil {
			return fmt.Errorf("cannot read a package repository for Kubernetes %s; check that this version exists, and the repository's address and key: %w", name, err)
		}
		kubelets := releases(said["kubelet"], wanted.minor)
		both := slices.DeleteFunc(releases(said["kubeadm"], wanted.minor), func(v string) bool { return !slices.Contains(kubelets, v) })
		if len(both) == 0 || wanted.version != "" && !slices.Contains(both, wanted.version) {
			return fmt.Errorf("no repository offers kubeadm and kubelet %s (of that minor there is: %s); choose a version that exists, or update the mirror",
				cmp.Or(wanted.version, name), cmp.Or(strings.Join(both, ", "), "nothing"))
		}
		mu.Lock()
		defer mu.Unlock()
		for _, v := range both {
			offers[v]++
		}
		return nil
	})
	if err != nil {
		return "", &steps.InputError{Err: err}
	}
	best := wanted.version
	for v, count := range offers {
		if wanted.version == "" && count == len(hosts) && older(best, v) {
			best = v
		}
	}
	if best == "" {
		return "", badInput("no patch of %s is in every host's repositories; point them at the same mirror", name)
	}
	return best, nil
}

// releases picks one minor's final releases out of apt's list, oldest first.
func releases(list string, ofMinor int) []string {
	var found []string
	for _, debian := range strings.Fields(list) {
		if v, ok := plainVersion(debian); ok && minor(v) == ofMinor && strings.HasPrefix(debian, v+"-") {
			found = append(found, v)
		}
	}
	slices.SortFunc(found, compareVersions)
	return slices.Compact(found)
}
