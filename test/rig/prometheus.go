package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"

	"tidegate.dev/tidegate/internal/sandbox"
)

// Prometheus is a real server on loopback.
type Prometheus struct {
	promv1.API
	Address string
}

// Program finds a program on the PATH, and skips the test if it is missing.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		tb.Skipf("%s is not installed; docs/contributing.md says where to get it", name)
	}
	return path
}

// StartPrometheus runs Prometheus with a configuration until the test ends.
func StartPrometheus(tb testing.TB, config string) Prometheus {
	tb.Helper()
	r, dir := &Rig{T: tb}, tb.TempDir()
	program := Program(tb, "prometheus")
	addresses, err := sandbox.FreeAddresses(tb.Context(), 1)
	r.Must(err)
	r.Must(os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	cmd := exec.CommandContext(tb.Context(), program, "--config.file="+filepath.Join(dir, "prometheus.yml"),
		"--storage.tsdb.path="+filepath.Join(dir, "data"), "--web.listen-address="+addresses[0])
	r.Must(cmd.Start())
	tb.Cleanup(func() { _ = cmd.Wait() })

	client, err := api.NewClient(api.Config{Address: "http://" + addresses[0]})
	r.Must(err)
	p := Prometheus{promv1.NewAPI(client), addresses[0]}
	r.Until("Prometheus answers", func() bool {
		_, _, _, err := p.Query(tb.Context(), "1", time.Time{})
		return err == nil
	})
	return p
}
