// Package incident holds the checks for three faults that have each wrecked a real upgrade halfway through:
// missing Python bindings, a dead aggregated API, and network pods that never came back.
package incident

import "github.com/upgraded/upgraded/plugins"

// Checks returns openssl-bindings, metrics-api and sdn-health.
func Checks() []plugins.Check {
	return []plugins.Check{openSSLBindings, metricsAPI, sdnHealth}
}

var everyStage = []plugins.Stage{plugins.Preflight, plugins.Gate, plugins.Final}
