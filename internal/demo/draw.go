package demo

import (
	"fmt"
	"io"
	"strings"
	"time"

	"tidegate.dev/tidegate/pkg/tide"
)

var glyphs = map[tide.State]string{tide.Online: "█", tide.Lending: "▼", tide.Offline: "░", tide.Reclaiming: "▲"}

func drawLegend(out io.Writer) {
	fmt.Fprintf(out, "\nOne column is one node:")
	for _, state := range tide.States {
		fmt.Fprintf(out, "  %s %s", glyphs[state], state)
	}
	fmt.Fprintf(out, "\n\n%-5s  %-*s  %7s  %7s  %5s\n", "time", 2*Nodes, "nodes", "serving", "waiting", "batch")
}

func drawRow(out io.Writer, minute int, r reading) {
	var nodes strings.Builder
	for _, state := range r.states {
		nodes.WriteString(glyphs[state] + " ")
	}
	fmt.Fprintf(out, "%02d:%02d  %s  %7d  %7d  %5d\n", minute/60, minute%60, &nodes, r.serving, r.waiting, r.batch)
}

func drawSummary(out io.Writer, r Tally) {
	fmt.Fprintf(out, "\nNode-hours lent:                %.0f of %d\n", r.NodeHoursLent, 24*Nodes)
	fmt.Fprintf(out, "Nodes lent, reclaimed:          %d, %d\n", r.Lends, r.Reclaims)
	fmt.Fprintf(out, "Batch pods finished, evicted:   %d, %d\n", r.BatchFinished, r.BatchEvicted)
	fmt.Fprintf(out, "Longest wait of an online pod:  %s of real time; every one was placed\n",
		r.LongestWait.Round(10*time.Millisecond))
}
