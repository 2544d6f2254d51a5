# Releases each edit of the UnitedDeployment "checkout" to one pod, then a quarter, and waits there
# for: kubectl tide rollout promote checkout
apiVersion: tidegate.dev/v1alpha1
kind: Rollout
metadata:
  name: checkout
spec:
  componentName: checkout
  targetRevisionName: latest
  rolloutPlan:
    batchPartition: 1
    abortOnFailure: true
    rolloutBatches:
      - replicas: 1
      - replicas: 25%
      - replicas: 100%
