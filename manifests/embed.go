// Package manifests embeds the kustomization, so that the sandbox runs under the rights that it grants.
package manifests

import "embed"

// FS holds the kustomization at its root.
//
//go:embed *.yaml crds/*.yaml
var FS embed.FS
