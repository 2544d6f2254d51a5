# Learns the pool's daily and weekly cycle, and has nodes back before the load needs them.
# Try it on your own load first: kubectl tide simulate --trace=load.csv --pool=forecast-pool.yaml
apiVersion: tidegate.dev/v1alpha1
kind: TideNodePool
metadata:
  name: main
spec:
  nodeConfigs:
    nodeSelector: {pool: main}
  tide:
    # Kept only while the forecast stands aside.
    headroom: 10%
    lendAfter: 1m
    forecast:
      enabled: true
      confidence: 97
      replacesHeadroom: true
