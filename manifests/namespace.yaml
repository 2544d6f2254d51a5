apiVersion: v1
kind: Namespace
metadata:
  name: tidegate-system
  labels:
    # The agent's read-only hostPath mount of the cgroups is outside the baseline standard.
    pod-security.kubernetes.io/enforce: privileged
---
# Some clusters admit the system priority classes outside kube-system only where a quota names them.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: tidegate-critical-pods
  namespace: tidegate-system
spec:
  hard: {pods: 100k}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical, system-node-critical]}
