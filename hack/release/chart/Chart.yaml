apiVersion: v2
name: tidegate
description: Lends idle nodes to batch work, and takes them back when services need them
version: {{.Semver}}
appVersion: {{.Version}}
kubeVersion: ">=1.34.0-0"
annotations:
  image: {{printf "%q" .Image}}
