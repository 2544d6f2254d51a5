apiVersion: v1
kind: ServiceAccount
metadata: {name: tidegate-nodeagent, namespace: tidegate-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tidegate-nodeagent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tidegate-nodeagent}
subjects: [{kind: ServiceAccount, name: tidegate-nodeagent, namespace: tidegate-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tidegate-nodeagent}
rules:
  - {apiGroups: [tidegate.dev], resources: [tidenodepools], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  # RBAC cannot say "its own Node". The admission policy does.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  # To check who asks for metrics.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
