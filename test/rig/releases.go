package rig

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tidegate.dev/tidegate/internal/sandbox"
)

// Releases returns the folders in which make has built the released controllers, oldest first.
func Releases(tb testing.TB) []string {
	tb.Helper()
	dirs := strings.Fields(os.Getenv("TIDEGATE_RELEASED_DIRS"))
	if len(dirs) == 0 {
		tb.Skip("make builds the released commits, in a checkout that has them")
	}
	return dirs
}

// StartReleased runs a program of one of Releases. It takes StartControllerWithoutWebhook or StartScheduler.
func (r *Rig) StartReleased(
	dir string, start func(context.Context, ...string) (*sandbox.Process, error),
) *sandbox.Process {
	r.T.Helper()
	current := r.BinDir
	defer func() { r.BinDir = current }()
	r.BinDir = filepath.Join(dir, "bin")
	process, err := start(r.T.Context())
	r.Must(err)
	return process
}
