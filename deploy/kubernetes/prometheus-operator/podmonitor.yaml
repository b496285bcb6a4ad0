apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: upgraded
  namespace: upgraded
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: upgraded
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
      honorLabels: true
