package bench

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"testing"
	"time"

	"tidegate.dev/tidegate/internal/assess"
	"tidegate.dev/tidegate/test/rig"
)

// BenchmarkAssess times the whole command on a dump of the night cluster whose pods are not stripped. The fixes
// that would free more nodes are played too.
func BenchmarkAssess(b *testing.B) {
	r := &rig.Rig{T: b}
	measure := func(nodes int) (seconds, mebibytes float64) {
		dump, err := os.Create(filepath.Join(b.TempDir(), "dump.json"))
		r.Must(err)
		r.Must(errors.Join(newNightCluster("shop", nodes).WriteDump(dump), dump.Close()))
		debug.FreeOSMemory()

		var progress bytes.Buffer
		cmd := exec.CommandContext(b.Context(), filepath.Join(rig.Root(), "bin", "kubectl-tide"), "assess", "-o=json",
			"-f", dump.Name())
		cmd.Stderr = &progress
		start := time.Now()
		out, err := cmd.Output()
		seconds = time.Since(start).Seconds()
		var result assess.Assessment
		r.Must(errors.Join(err, json.Unmarshal(out, &result)))
		r.Contains(progress.String(), "Running the planner")
		b.Logf("%d nodes: %d lent for %d moves, and %d more with every fix", nodes, len(result.Lend), result.Moves,
			result.AllFixes)
		usage, _ := cmd.ProcessState.SysUsage().(*syscall.Rusage)
		return seconds, float64(usage.Maxrss) / 1024
	}
	smallTime, smallMemory := measure(500)
	seconds, memory := measure(5000)
	atMost(b, "assess-s", seconds, 60)
	atMost(b, "assess-MiB", memory, 4096)
	atMost(b, "x-time", seconds/smallTime, 12)
	atMost(b, "x-memory", memory/smallMemory, 12)
}
