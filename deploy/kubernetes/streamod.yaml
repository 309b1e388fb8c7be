# Set the image in both places and edit the settings, then: kubectl apply -f deploy/kubernetes
apiVersion: v1
kind: ConfigMap
metadata:
  name: streamod
data:
  streamod.toml: |
    kafka = "kafka:9092"
    topic = ["logs"]
    alertmanager = ["http://alertmanager:9093"]
    metrics = "0.0.0.0:9753"
    log-format = "json"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamod
spec:
  # State is kept in Kafka and follows its partition, so any number up to the partitions' works.
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: streamod
  template:
    metadata:
      labels:
        app.kubernetes.io/name: streamod
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9753"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # The compile cache must be writable, and an emptyDir would hide the image's.
        - name: compile-cache
          image: registry.example/streamod:0.1.0
          command: [cp, -R, /var/cache/streamod/., /cache/]
          volumeMounts:
            - {name: cache, mountPath: /cache}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: streamod
          image: registry.example/streamod:0.1.0
          env:
            - {name: STREAMOD_CONFIG, value: /etc/streamod/streamod.toml}
          envFrom:
            # For STREAMOD_SLACK, STREAMOD_KAFKA_PASSWORD and the like.
            - secretRef: {name: streamod, optional: true}
          ports:
            - {name: metrics, containerPort: 9753}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          # The limit leaves room for the default --memory of 1024 MB, and a snapshot of it.
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 3Gi}
          volumeMounts:
            - {name: settings, mountPath: /etc/streamod, readOnly: true}
            - {name: cache, mountPath: /var/cache/streamod}
            - {name: tmp, mountPath: /tmp}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - {name: settings, configMap: {name: streamod}}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: streamod
  labels:
    app.kubernetes.io/name: streamod
spec:
  clusterIP: None
  # A copy that is not ready is the one whose metrics are wanted most.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: streamod
  ports:
    - {name: metrics, port: 9753, targetPort: metrics}
