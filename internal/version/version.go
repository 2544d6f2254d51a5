// Package version holds Tidegate's own version. It is kept apart from component-base's, from which
// Kubernetes derives its feature-gate defaults.
package version

// Version is set by the linker.
var Version = "dev"
