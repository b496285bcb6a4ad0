apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: upgraded
spec:
  # One daemon holds the state, and it can hold runs for many clusters.
  replicas: 1
  serviceName: upgraded
  template:
    spec:
      # The daemon has no business with the cluster that hosts it.
      automountServiceAccountToken: false
      # Service links would add UPGRADED_* variables, which the daemon reads as settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise every mount would open the backups to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: upgraded
          image: upgraded
          args: [serve, --listen, ":9464"]
          envFrom:
            - secretRef:
                name: upgraded-environment
                optional: true
          ports:
            - name: metrics
              containerPort: 9464
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 12
          resources:
            # No limit: preflight's memory grows with the cluster that it reads.
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
            - {name: inventory, mountPath: /etc/upgraded, readOnly: true}
            - {name: ssh, mountPath: /home/upgraded/.ssh, readOnly: true}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: inventory
          secret: {secretName: upgraded-inventory, defaultMode: 0440}
        - name: ssh
          secret: {secretName: upgraded-ssh, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            # Each minor of each run adds an etcd snapshot.
            storage: 20Gi
