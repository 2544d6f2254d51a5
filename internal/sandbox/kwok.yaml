# How the sandbox's nodes and pods behave. objects.go names the annotations that steer a pod.
apiVersion: config.kwok.x-k8s.io/v1alpha1
kind: KwokConfiguration
options: {podPlayStageParallelism: 16, nodePlayStageParallelism: 4, nodeLeaseParallelism: 4, podsOnNodeSyncParallelism: 4}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-starts}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - {key: '.status.conditions // [] | length | tostring', operator: In, values: ["0"]}
  next:
    statusTemplate: |
      conditions:
        - {type: Ready, status: "True", reason: KubeletReady, lastHeartbeatTime: "{{ Now }}", lastTransitionTime: "{{ Now }}"}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-starts}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Pending]}
  next:
    statusTemplate: |
      {{ $ready := "True" }}{{ if eq (index .spec.containers 0).image "broken" }}{{ $ready = "False" }}{{ end }}
      phase: Running
      startTime: "{{ Now }}"
      conditions:
        - {type: Ready, status: "{{ $ready }}", lastTransitionTime: "{{ Now }}"}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-finishes}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Running]}
      - {key: '.metadata.annotations["sandbox.tidegate.dev/run-for"]', operator: Exists}
  delay:
    durationFrom: {expressionFrom: '.metadata.annotations["sandbox.tidegate.dev/run-for"]'}
  next:
    statusTemplate: |
      phase: Succeeded
      conditions:
        - {type: Ready, status: "False", reason: PodCompleted, lastTransitionTime: "{{ Now }}"}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-stops}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: '(.metadata.deletionGracePeriodSeconds // 0) > 0 | tostring', operator: In, values: ["true"]}
  delay:
    durationMilliseconds: 200
    durationFrom:
      expressionFrom: 'if .metadata.annotations["sandbox.tidegate.dev/slow-to-stop"] then .metadata.deletionTimestamp else "200ms" end'
  next: {delete: true}
