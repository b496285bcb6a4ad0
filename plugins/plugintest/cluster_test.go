package plugintest

import (
	"testing"

	"github.com/upgraded/upgraded/plugins"
)

type verdict struct {
	testing.TB
	failed bool
}

func (v *verdict) Errorf(string, ...any) { v.failed = true }

func TestWantRejectsAnyDifference(t *testing.T) {
	full := plugins.Block("w1", "disk is full", "free some")
	for name, c := range map[string]struct {
		found plugins.Finding
		wants []string
		fails bool
	}{
		"a match":          {full, []string{"block w1: free some"}, false},
		"unlisted context": {plugins.Info("", "fine"), nil, false},
		"not quiet":        {full, nil, true},
		"another severity": {full, []string{"warn w1"}, true},
		"another subject":  {full, []string{"block w"}, true},
		"another text":     {full, []string{"block w1: clock"}, true},
		"one for two":      {full, []string{"block w1", "block w1"}, true},
		"no remedy":        {plugins.Block("w1", "disk is full", ""), []string{"block w1"}, true},
	} {
		v := &verdict{TB: t}
		if Want(v, []plugins.Finding{c.found}, c.wants...); v.failed != c.fails {
			t.Errorf("%s: failed = %t; want %t", name, v.failed, c.fails)
		}
	}
}
