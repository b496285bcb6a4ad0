# A running pod with a sidecar, as the API server returns it.
metadata:
  resourceVersion: "123456789"
  generateName: service-00000-6d4b75cb6d-
  creationTimestamp: "2025-01-01T00:00:00Z"
  labels: {app.kubernetes.io/version: 1.2.3, app.kubernetes.io/managed-by: Helm, pod-template-hash: 6d4b75cb6d}
  annotations: {checksum/config: 2d2d2d2d2d2d2d2d2d2d2d2d2d2d2d2d2d2d2d2d2d2d2d2d2d2d2d2d2d2d2d2d, prometheus.io/scrape: "true"}
  managedFields:
  - manager: kube-controller-manager
    apiVersion: v1
    fieldsV1: {"f:metadata":{"f:annotations":{"f:checksum/config":{},"f:prometheus.io/scrape":{}},"f:labels":{"f:app.kubernetes.io/name":{},"f:app.kubernetes.io/version":{},"f:app.kubernetes.io/managed-by":{},"f:pod-template-hash":{}},"f:generateName":{},"f:ownerReferences":{}},"f:spec":{"f:containers":{"k:{\"name\":\"app\"}":{".":{},"f:env":{"k:{\"name\":\"POD_NAME\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"LOG_LEVEL\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"DATABASE_HOST\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"CACHE_HOST\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"OTEL_EXPORTER_OTLP_ENDPOINT\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"GOMAXPROCS\"}":{".":{},"f:name":{},"f:value":{}}},"f:image":{},"f:imagePullPolicy":{},"f:name":{},"f:terminationMessagePath":{},"f:terminationMessagePolicy":{},"f:readinessProbe":{".":{},"f:failureThreshold":{},"f:periodSeconds":{},"f:successThreshold":{},"f:timeoutSeconds":{},"f:httpGet":{".":{},"f:path":{},"f:port":{},"f:scheme":{}}},"f:resources":{"f:limits":{"f:memory":{}},"f:requests":{"f:cpu":{},"f:memory":{}}}},"k:{\"name\":\"proxy\"}":{".":{},"f:env":{"k:{\"name\":\"POD_NAME\"}":{".":{},"f:name":{},"f:value":{}},"k:{\"name\":\"LOG_LEVEL\"}":{".":{},"f:name":{},"f:value":{}}},"f:image":{},"f:imagePullPolicy":{},"f:name":{},"f:terminationMessagePath":{},"f:terminationMessagePolicy":{},"f:readinessProbe":{".":{},"f:failureThreshold":{},"f:periodSeconds":{},"f:successThreshold":{},"f:timeoutSeconds":{},"f:httpGet":{".":{},"f:path":{},"f:port":{},"f:scheme":{}}},"f:resources":{"f:limits":{"f:memory":{}},"f:requests":{"f:cpu":{},"f:memory":{}}}}},"f:dnsPolicy":{},"f:enableServiceLinks":{},"f:restartPolicy":{},"f:schedulerName":{},"f:securityContext":{},"f:terminationGracePeriodSeconds":{}}}
  - manager: kubelet
    apiVersion: v1
    fieldsV1: {"f:status":{"f:conditions":{"k:{\"type\":\"PodReadyToStartContainers\"}":{".":{},"f:lastProbeTime":{},"f:lastTransitionTime":{},"f:status":{},"f:type":{}},"k:{\"type\":\"Initialized\"}":{".":{},"f:lastProbeTime":{},"f:lastTransitionTime":{},"f:status":{},"f:type":{}},"k:{\"type\":\"Ready\"}":{".":{},"f:lastProbeTime":{},"f:lastTransitionTime":{},"f:status":{},"f:type":{}},"k:{\"type\":\"ContainersReady\"}":{".":{},"f:lastProbeTime":{},"f:lastTransitionTime":{},"f:status":{},"f:type":{}},"k:{\"type\":\"PodScheduled\"}":{".":{},"f:lastProbeTime":{},"f:lastTransitionTime":{},"f:status":{},"f:type":{}}},"f:containerStatuses":{},"f:hostIP":{},"f:hostIPs":{},"f:phase":{},"f:podIP":{},"f:podIPs":{},"f:startTime":{}}}
spec:
  containers:
  - name: app
    image: registry.example/team/app:1.2.3
    imagePullPolicy: IfNotPresent
    env: [{name: POD_NAME, value: some.ordinary.value.example}, {name: LOG_LEVEL, value: some.ordinary.value.example}, {name: DATABASE_HOST, value: some.ordinary.value.example}, {name: CACHE_HOST, value: some.ordinary.value.example}, {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: some.ordinary.value.example}, {name: GOMAXPROCS, value: some.ordinary.value.example}]
    ports: [{name: http, containerPort: 8080, protocol: TCP}]
    readinessProbe: {httpGet: {path: /readyz, port: 8080, scheme: HTTP}, periodSeconds: 10, timeoutSeconds: 1}
    resources: {requests: {cpu: 150m, memory: 256Mi}, limits: {memory: 512Mi}}
    terminationMessagePath: /dev/termination-log
    volumeMounts: [{name: kube-api-access, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}]
  - name: proxy
    image: registry.example/team/proxy:1.2.3
    imagePullPolicy: IfNotPresent
    env: [{name: POD_NAME, value: some.ordinary.value.example}, {name: LOG_LEVEL, value: some.ordinary.value.example}]
    ports: [{name: http, containerPort: 8080, protocol: TCP}]
    readinessProbe: {httpGet: {path: /readyz, port: 8080, scheme: HTTP}, periodSeconds: 10, timeoutSeconds: 1}
    resources: {requests: {cpu: 150m, memory: 256Mi}, limits: {memory: 512Mi}}
    terminationMessagePath: /dev/termination-log
    volumeMounts: [{name: kube-api-access, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}]
  serviceAccountName: default
  terminationGracePeriodSeconds: 30
  tolerations:
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
  volumes:
  - name: kube-api-access
    projected:
      sources:
      - serviceAccountToken: {path: token, expirationSeconds: 3607}
      - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
      - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
status:
  phase: Running
  hostIP: 192.0.2.1
  conditions:
  - {type: PodReadyToStartContainers, status: "True", lastTransitionTime: "2025-01-01T00:00:10Z"}
  - {type: Initialized, status: "True", lastTransitionTime: "2025-01-01T00:00:10Z"}
  - {type: Ready, status: "True", lastTransitionTime: "2025-01-01T00:00:10Z"}
  - {type: ContainersReady, status: "True", lastTransitionTime: "2025-01-01T00:00:10Z"}
  - {type: PodScheduled, status: "True", lastTransitionTime: "2025-01-01T00:00:10Z"}
  containerStatuses:
  - name: app
    ready: true
    image: registry.example/team/app:1.2.3
    imageID: registry.example/team/app@sha256:0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f
    containerID: containerd://1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e
    state: {running: {startedAt: "2025-01-01T00:00:05Z"}}
  - name: proxy
    ready: true
    image: registry.example/team/proxy:1.2.3
    imageID: registry.example/team/proxy@sha256:0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f
    containerID: containerd://1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e1e
    state: {running: {startedAt: "2025-01-01T00:00:05Z"}}
