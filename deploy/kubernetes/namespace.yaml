apiVersion: v1
kind: Namespace
metadata:
  name: upgraded
  labels:
    pod-security.kubernetes.io/enforce: restricted
