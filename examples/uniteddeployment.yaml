# A service that fills the pool's online reserve first, and tide nodes second. Its peak reclaims
# nodes, and scaling in empties the tide subset first, so that they are lent again with no eviction.
apiVersion: tidegate.dev/v1alpha1
kind: UnitedDeployment
metadata:
  name: checkout
spec:
  replicas: 4
  selector:
    matchLabels: {app: checkout}
  template:
    deploymentTemplate:
      spec:
        template:
          metadata:
            labels: {app: checkout}
          spec:
            schedulerName: tide-scheduler
            containers:
              - name: main
                image: nginx:1.28
                resources:
                  requests: {cpu: "1", memory: 128Mi}
  topology:
    scheduleStrategy: {type: Adaptive}
    subsets:
      - name: reserved
        nodeSelectorTerm:
          matchExpressions: [{key: tidegate.dev/reserve, operator: Exists}]
      - name: tide
        nodeSelectorTerm:
          matchExpressions: [{key: tidegate.dev/tide, operator: Exists}]
