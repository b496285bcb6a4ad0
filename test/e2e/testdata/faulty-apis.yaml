# The finalizer keeps the object, which the collector deletes at once.
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: shop
  finalizers: [example.com/hold]
  ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: OWNER_UID}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reader
  ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: OWNER_UID}]
---
apiVersion: v1
kind: Service
metadata: {name: metrics-server, namespace: kube-system}
spec:
  selector: {app: metrics-server}
  ports: [{port: 443}]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.metrics.k8s.io}
spec:
  group: metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {name: metrics-server, namespace: kube-system}
---
# Its pods are Ready and it has endpoints, but nothing listens on this port.
apiVersion: v1
kind: Service
metadata: {name: policy, namespace: default}
spec:
  selector: {app: web}
  ports: [{port: 443, targetPort: 8443}]
---
# It covers only a namespace that no probe uses.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: policy}
webhooks:
  - name: pods.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 5
    clientConfig:
      service: {name: policy, namespace: default}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: shop}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
