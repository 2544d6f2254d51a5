apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tidegate-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - apiGroups: [tidegate.dev]
    resources: [tidenodepools, uniteddeployments, uniteddeployments/scale, uniteddeployments/status, rollouts, rollouts/status]
    verbs: [get, list, watch]
---
# Pools evict in every namespace, so they are left to cluster administrators.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tidegate-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - apiGroups: [tidegate.dev]
    resources: [uniteddeployments, uniteddeployments/scale, rollouts]
    verbs: [create, update, patch, delete, deletecollection]
---
# Bind this to whatever scrapes the metrics.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tidegate-metrics-reader}
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
