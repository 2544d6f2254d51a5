//go:build !linux

package kubelets

import (
	"context"
	"errors"

	"tidegate.dev/tidegate/internal/sandbox"
)

var errNotLinux = errors.New("real kubelets need Linux")

// Isolate fails.
func Isolate() error { return errNotLinux }

// Start fails.
func Start(context.Context, sandbox.Options) (*sandbox.Sandbox, error) { return nil, errNotLinux }
