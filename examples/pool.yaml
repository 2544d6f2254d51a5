# Lends the nodes labelled pool=main. A tenth of them always serve, and a tenth of demand is kept free.
apiVersion: tidegate.dev/v1alpha1
kind: TideNodePool
metadata:
  name: main
spec:
  nodeConfigs:
    nodeSelector: {pool: main}
    reserve: {online: 10%}
  tide:
    headroom: 10%
    lendAfter: 5m
