apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  clusterIP: {{.WebAddress}}
  selector: {app: web}
  ports:
    - port: 8080
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: web
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: web}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: {{.WebReplicas}}
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
{{- if eq (len .Workers) 1}}
      # The control plane takes pods too, but only while the lone worker drains.
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
{{- end}}
      containers:
        - name: web
          image: registry.k8s.io/lab/busybox:1
          command: [busybox, sh, -c]
          # It serves on for two seconds after SIGTERM, while kube-proxy takes it out of the Service.
          args:
            - |
              trap 'busybox sleep 2; exit 0' TERM
              echo ok >/tmp/index.html
              busybox httpd -f -h /tmp -p 8080 &
              wait
          readinessProbe:
            periodSeconds: 1
            httpGet: {port: 8080}
