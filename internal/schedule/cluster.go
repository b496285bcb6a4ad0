// Package schedule chooses which workers drain together. It reads no clock and no API.
package schedule

import "math"

// Cluster is what Pick may ask about. It asks for little of a large cluster, so answers can be worked out on demand.
type Cluster interface {
	NodeNames() []string
	// Node never returns nil.
	Node(name string) *Node
	Budget(name string) Budget
}

// Node is a node and the pods that a drain would still have to evict from it.
type Node struct {
	Zone string
	// Pool is the same for nodes whose taints admit the same pods.
	Pool string
	// Open says that the node takes new pods.
	Open bool
	// Free is what no pod has requested.
	Free Resources
	// Load is the sum of the requests of the pods to evict, and Largest the most that any of them asks of each resource.
	Load, Largest Resources
	// Budgets counts those pods by the budget that selects them.
	Budgets map[string]Share
}

// Share is one node's pods under one budget.
type Share struct {
	Pods int
	// Picky says that some may fit nowhere else whatever the capacity, as with a local volume or an affinity.
	Picky bool
}

// Budget is the state of a disruption budget.
type Budget struct {
	// Room is how many pods may be evicted now.
	Room int
	// Shut says that it would have no room even with all its pods healthy.
	Shut bool
}

// Unlimited is the Room of a budget that no longer exists.
const Unlimited = math.MaxInt32

// Resources is an amount of each of CPU, Memory and Pods.
type Resources [3]int64

// The indexes of Resources.
const (
	CPU = iota
	Memory
	Pods
)

// Plus returns the sum.
func (r Resources) Plus(other Resources) Resources {
	return Resources{r[CPU] + other[CPU], r[Memory] + other[Memory], r[Pods] + other[Pods]}
}

// Minus returns the difference.
func (r Resources) Minus(other Resources) Resources {
	return Resources{r[CPU] - other[CPU], r[Memory] - other[Memory], r[Pods] - other[Pods]}
}

// Max returns the greater amount of each resource.
func (r Resources) Max(other Resources) Resources {
	return Resources{max(r[CPU], other[CPU]), max(r[Memory], other[Memory]), max(r[Pods], other[Pods])}
}
