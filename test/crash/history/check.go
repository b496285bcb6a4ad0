package history

import (
	"fmt"
	"iter"
	"slices"
)

// Violation is a broken promise.
type Violation struct{ Guarantee, Detail string }

func (v Violation) String() string { return v.Guarantee + ": " + v.Detail }

type complain func(format string, args ...any)

var guarantees = []struct {
	name  string
	check func(History, complain)
}{
	{"no-surprise", noSurprise},
	{"no-hang", noHang},
	{"resumable", resumable},
	{"no-torn-change", noTornChange},
	{"quorum", quorum},
	{"budgets", budgets},
	{"skew", skew},
	{"as-found", asFound},
	{"one-operator", oneOperator},
	{"no-leak", noLeak},
}

// Check returns every violation in a history.
func Check(h History) []Violation {
	var found []Violation
	for _, guarantee := range guarantees {
		guarantee.check(h, func(format string, args ...any) {
			found = append(found, Violation{guarantee.name, fmt.Sprintf(format, args...)})
		})
	}
	return found
}

// change is a node going from one state to the next.
type change struct {
	Event
	was, is Node
	// cluster is every node just after the change. It is valid until the next.
	cluster   []Node
	restoring bool
}

// changes replays the nodes' states.
func (h History) changes() iter.Seq2[int, change] {
	return func(yield func(int, change) bool) {
		cluster, restoring := slices.Clone(h.Found), false
		for i, e := range h.Events {
			restoring = restoring || e.Kind == RestoreBegan
			if e.Kind != Changed && e.Kind != Broke {
				continue
			}
			node := &cluster[slices.IndexFunc(cluster, func(n Node) bool { return n.Name == e.Node.Name })]
			was := *node
			*node = e.Node
			if !yield(i, change{e, was, e.Node, cluster, restoring}) {
				return
			}
		}
	}
}

// End returns the nodes as the history leaves them, in the order of Found.
func (h History) End() []Node {
	end := h.Found
	for _, c := range h.changes() {
		end = c.cluster
	}
	return end
}

func (c change) stopsControlPlane() bool {
	return c.Kind == Changed && (c.was.APIUp && !c.is.APIUp || c.was.EtcdUp && !c.is.EtcdUp)
}

// release orders versions such as "1.34.3".
type release struct{ minor, patch int }

func parse(version string) (r release) {
	_, _ = fmt.Sscanf(version, "1.%d.%d", &r.minor, &r.patch) // no version is older than any
	return r
}

func (r release) before(other release) bool {
	return r.minor < other.minor || r.minor == other.minor && r.patch < other.patch
}
