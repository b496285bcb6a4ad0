package ui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/upgraded/upgraded/orchestrator"
	"github.com/upgraded/upgraded/plugins/finding"
)

// Plan writes what a run would do.
func (p *Printer) Plan(proposal orchestrator.Proposal) {
	emit(p, proposal, func(pg *page) { pg.plan(proposal) })
}

// Check writes preflight's findings, all of them.
func (p *Printer) Check(proposal orchestrator.Proposal) {
	emit(p, struct {
		Cluster  string            `json:"clusterName"`
		From     string            `json:"from"`
		To       string            `json:"to"`
		Findings []finding.Finding `json:"findings"`
	}{proposal.ClusterName, proposal.From, proposal.To, append([]finding.Finding{}, proposal.Findings...)}, func(pg *page) {
		pg.findings(proposal.Findings)
		pg.verdict(proposal.Findings)
	})
}

// findings lists the gravest last, nearest the prompt.
func (pg *page) findings(findings []finding.Finding) {
	gravity := func(f finding.Finding) int {
		if f.Blocks() {
			return 2
		}
		if f.Severity == finding.Info {
			return 0
		}
		return 1
	}
	for _, f := range slices.SortedStableFunc(slices.Values(findings), func(a, b finding.Finding) int { return gravity(a) - gravity(b) }) {
		pg.linef("%s", findingLine(f))
		if f.Remedy != "" && !f.Waived {
			pg.linef("    remedy: %s", f.Remedy)
		}
	}
}

// findingLine names the finding as --waive would.
func findingLine(f finding.Finding) string {
	label := strings.ToUpper(string(f.Severity))
	if f.Waived {
		label += " (waived)"
	}
	return fmt.Sprintf("%s %s: %s", label, finding.Waiver{Check: f.Check, Subject: f.Subject}, f.Message)
}

func (pg *page) verdict(findings []finding.Finding) {
	if blocking := finding.Blocking(findings); len(blocking) > 0 {
		pg.linef("Preflight has %s. Repair the cause, or accept it with --waive CHECK[:SUBJECT].", count(len(blocking), "blocking finding"))
		return
	}
	pg.linef("Preflight passed.")
}

func (pg *page) plan(proposal orchestrator.Proposal) {
	if proposal.UpToDate {
		pg.linef("Cluster %s already runs %s: nothing to do", proposal.ClusterName, proposal.To)
		return
	}
	verb := "Upgrade"
	if proposal.Backup != nil {
		verb = "Restore"
	}
	pg.linef("%s %s (%s, %s) from %s to %s, in about %s:", verb, proposal.ClusterName, proposal.Distribution,
		count(len(proposal.Nodes), "node"), proposal.From, proposal.To, span(seconds(proposal.EstimateSeconds)))
	marked := false
	for i, phase := range proposal.Phases {
		if phase.NoReturn && !marked {
			pg.linef("  -- point of no return: from here on, only `upgraded restore` goes back --")
			marked = true
		}
		pg.linef("  %d. %s (about %s)", i+1, joined(phaseName(phase.Name, phase.Hop), phase.Summary), span(seconds(phase.EstimateSeconds)))
		switch nodes := some(phase.Nodes); {
		case len(phase.Nodes) == 1:
			pg.linef("     %s", nodes)
		case len(phase.Nodes) > 1 && phase.Window == 1:
			pg.linef("     one at a time: %s", nodes)
		case len(phase.Nodes) > 1:
			pg.linef("     up to %d at a time: %s", phase.Window, nodes)
		}
	}
	var excluded []string
	for _, node := range proposal.Nodes {
		if node.Excluded {
			excluded = append(excluded, node.Name)
		}
	}
	if len(excluded) > 0 {
		pg.linef("Excluded: %s", some(excluded))
	}
	for _, note := range proposal.Notes {
		pg.linef("Note: %s", note)
	}
	if backup := proposal.Backup; backup != nil {
		pg.linef("Backup: %s", backup.Dir)
		pg.linef("EVERY WRITE SINCE %s (%s ago, etcd revision %d) WILL BE LOST: objects created since then vanish, and changed or deleted ones come back as they were.",
			when(backup.Taken), span(time.Since(backup.Taken)), backup.Revision)
	}
}
