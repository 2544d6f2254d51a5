# On a busy API server, a reclaim is queued with Kubernetes' own controllers, not with every workload.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: tidegate}
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 850
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: ServiceAccount, serviceAccount: {namespace: tidegate-system, name: tidegate-controller}}
        - {kind: ServiceAccount, serviceAccount: {namespace: tidegate-system, name: tidegate-scheduler}}
      # Events are left out, so that they never wait in front of a bind or an eviction.
      resourceRules:
        - {apiGroups: ["", apps, policy, tidegate.dev], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: tidegate-leader-election}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 250
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: ServiceAccount, serviceAccount: {namespace: tidegate-system, name: tidegate-controller}}
        - {kind: ServiceAccount, serviceAccount: {namespace: tidegate-system, name: tidegate-scheduler}}
      resourceRules:
        - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update], namespaces: [tidegate-system]}
