apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: tide
spec:
  version: v{{.Semver}}
  shortDescription: Show, explain and steer Tidegate
  description: Shows which nodes are lent to batch work and why, steers pools and Rollouts, and simulates a pool on a load trace.
  platforms:
  {{- range .Archives}}
    - selector:
        matchLabels: {os: {{.OS}}, arch: {{.Arch}}}
      uri: {{printf "%s/%s" $.URL .File | printf "%q"}}
      sha256: "{{.SHA256}}"
      bin: {{.Binary}}
  {{- end}}
