# The service, on a PostgreSQL and an S3 store that you run. docs/clusters.md has the steps.
apiVersion: v1
kind: Namespace
metadata:
  name: corrie
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ConfigMap
metadata: { name: corrie, namespace: corrie }
data:
  CORRIE_CATALOG_URL: postgresql://corrie@postgres.example.com:5432/corrie
  CORRIE_CATALOG_PASSWORD_FILE: /secrets/catalog-password
  # Callers read and write tables and datasets there themselves, so they must reach it too.
  CORRIE_S3_ENDPOINT: https://minio.example.com
  CORRIE_S3_ACCESS_KEY_FILE: /secrets/s3-access-key
  CORRIE_S3_SECRET_KEY_FILE: /secrets/s3-secret-key
  CORRIE_HOME: /tmp/corrie
  CORRIE_SQL_WORKERS: "2"
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: corrie, namespace: corrie }
spec:
  replicas: 3
  selector:
    matchLabels: { app.kubernetes.io/name: corrie }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app.kubernetes.io/name: corrie }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8470"
        prometheus.io/path: /metrics
    spec:
      automountServiceAccountToken: false
      # Or the Service below would set variables named CORRIE_*.
      enableServiceLinks: false
      # The pod's first process then reaps what a killed parser leaves behind.
      shareProcessNamespace: true
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: corrie }
      containers:
        - name: service
          image: registry.example.com/corrie:0.1.0
          command: [corrie, serve, --host, 0.0.0.0, --port, "8470", --flight-port, "8815"]
          envFrom:
            - configMapRef: { name: corrie }
          ports:
            - { name: http, containerPort: 8470 }
            - { name: grpc-flight, containerPort: 8815 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          # Not /readyz: a restart would not bring back the database or the store.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Serves on until the pod has left the Service's endpoints.
            preStop:
              sleep: { seconds: 5 }
          # Two queries and a few parsers may take 2 GiB each. There is no CPU limit: the models
          # run a thread for each of the node's cores, and throttling would stall the probes too.
          resources:
            requests: { cpu: "4", memory: 12Gi, ephemeral-storage: 20Gi }
            limits: { memory: 12Gi, ephemeral-storage: 80Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: secrets, mountPath: /secrets, readOnly: true }
            - { name: cache, mountPath: /cache }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: secrets
          secret:
            secretName: corrie
            defaultMode: 0440
            items:
              - { key: catalog-password, path: catalog-password }
              - { key: s3-access-key, path: s3-access-key }
              - { key: s3-secret-key, path: s3-secret-key }
        - { name: cache, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata: { name: corrie, namespace: corrie }
spec:
  selector: { app.kubernetes.io/name: corrie }
  ports:
    - { name: http, port: 8470, targetPort: http }
    - { name: grpc-flight, port: 8815, targetPort: grpc-flight }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: corrie, namespace: corrie }
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: corrie }
