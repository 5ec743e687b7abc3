# No image is published: build examples/Dockerfile, push it, and name it here with its tag or digest.
image: ""
imagePullSecrets: []

# A Secret with encryption.key (64 hex digits), admin.token and replica.token (each waybill_ and
# 26 or more random letters and digits). Without one the chart makes it, and keeps it for ever.
# Set it, and controller.tlsSecret, if the chart is rendered away from the cluster, as by Argo CD.
existingSecret: ""

gateway:
  # The URL at which callers and upstreams reach the gateway. To change it, first apply the Gateway
  # with the new one: a controller does not start with a URL that the gateway has never had.
  url: ""
  # Give a kubernetes.io/tls Secret, or say that TLS ends in front of the Service.
  tlsSecret: ""
  behindTls: false
  replicas: 3
  # How long a stopping replica gives its calls in flight. Raise it if your agents take longer.
  drainSeconds: 20
  service:
    type: ClusterIP
    annotations: {}
  resources:
    requests: {cpu: 250m, memory: 128Mi}
    limits: {memory: 512Mi}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []

controller:
  # A Secret whose key "url" holds a PostgreSQL URL. Without it there is one controller, on SQLite.
  databaseSecret: ""
  # The default is 2 on PostgreSQL.
  replicas: null
  # The volume for SQLite.
  storage:
    size: 20Gi
    className: ""
  # A Secret with tls.crt, tls.key and ca.crt, for the names NAME-controller.NAMESPACE.svc and
  # NAME-controller-0.NAMESPACE.svc onwards. Without one the chart makes it, for ten years.
  tlsSecret: ""
  # The URL at which browsers reach the controller, if they do. Held calls then link to the console.
  consoleUrl: ""
  # NetworkPolicy peers that may reach the controller, besides the gateway's replicas.
  allowFrom: []
  # Keeps the pods and their volumes but runs no controller, for `waybill restore` and `waybill move`.
  maintenance: false
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 1Gi}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []

# Serve /metrics as plain HTTP on port 9090 of every pod, and annotate the pods for Prometheus.
metrics: true
networkPolicy: true
