apiVersion: v1
kind: Namespace
metadata:
  name: tidegate-system
  labels:
    # The agent's read-only hostPath mount of the cgroups is outside the baseline standard.
    pod-security.kubernetes.io/enforce: privileged
