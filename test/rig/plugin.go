package rig

import (
	"os/exec"
	"path/filepath"
)

// TryTide runs kubectl tide in the test's namespace.
func (r *Rig) TryTide(args ...string) (string, error) {
	args = append(args, "--kubeconfig="+r.Kubeconfig, "--cache-dir="+r.Dir+"/kubectl", "--namespace="+r.Name)
	out, err := exec.CommandContext(r.T.Context(), filepath.Join(r.BinDir, "kubectl-tide"), args...).CombinedOutput()
	return string(out), err
}

// Tide is TryTide for a command that must succeed.
func (r *Rig) Tide(args ...string) string {
	r.T.Helper()
	out, err := r.TryTide(args...)
	if err != nil {
		r.T.Fatalf("kubectl tide %v: %v\n%s", args, err, out)
	}
	return out
}
