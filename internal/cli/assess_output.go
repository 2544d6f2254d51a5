package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"tidegate.dev/tidegate/internal/assess"
	"tidegate.dev/tidegate/internal/explain"
	"tidegate.dev/tidegate/pkg/tide"
)

func assessmentTables(a *assess.Assessment) []table {
	fixes := table{
		Title:  "What would free more",
		Prose:  true,
		Header: []string{"Fix", "Frees", "Pods", "Of", "For example"},
	}
	for _, f := range a.Fixes {
		fixes.add(f.Fix, fmt.Sprint(f.Nodes, " more"), strconv.Itoa(f.Pods), tide.Some(f.Owners), f.Example)
	}
	if len(a.Fixes) > 1 {
		fixes.add("All of these", fmt.Sprint(a.AllFixes, " more"), "", "", "")
	}
	kept := table{Title: "Why the others stay online", Prose: true, Header: []string{"Not lent", "Nodes", "For example"}}
	for _, n := range a.NotLent {
		kept.add(n.Reason, fmt.Sprint(n.Count), n.Node+": "+n.Message)
	}
	return nonEmpty(fixes, kept)
}

func printAssessment(p *screen, a *assess.Assessment) {
	p.headingf("Would lend %d of %d nodes, and move %d service pods", len(a.Lend), a.Nodes, a.Moves)
	p.linef("  Lent:\t%s", explain.Amounts(a.Lent))
	p.linef("  Nodes:\t%s", tide.Some(a.Lend))
	for _, assumption := range a.Assumptions {
		p.linef("  Assumed:\t%s", assumption)
	}
	p.print(assessmentTables(a)...)
	for _, f := range a.Fixes {
		p.printFix(f)
	}
}

func (p *screen) printFix(f assess.Fix) {
	if f.PoolLines != "" {
		p.linef("\n%s. These lines of the pool settle it:", f.Fix)
		p.printPoolLines(f.PoolLines)
	}
}

func (p *screen) printPoolLines(lines string) {
	for line := range strings.Lines(lines) {
		p.linef("    %s", strings.TrimSuffix(line, "\n"))
	}
}

func writeAssessmentPage(out io.Writer, a *assess.Assessment, cluster string) error {
	type picture struct {
		Title string
		Nodes []assess.NodeUse
	}
	return pages.ExecuteTemplate(out, "assess.html", struct {
		*assess.Assessment
		Cluster, Amounts string
		Tables           []table
		Pictures         []picture
	}{a, cluster, explain.Amounts(a.Lent), assessmentTables(a), []picture{{"Before", a.Before}, {"After", a.After}}})
}
