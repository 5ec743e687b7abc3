# The other side of each choice in the templates.
image: registry.example.com/waybill:1
imagePullSecrets: [{name: registry}]
gateway:
  url: https://gateway.example.com
  # Any certificate will do, and the chart makes this one.
  tlsSecret: waybill-controller-tls
  drainSeconds: 120
  service: {type: LoadBalancer, annotations: {example.com/internal: "true"}}
  extraArgs: [--controller-wait=8s]
  extraEnv: [{name: WAYBILL_LOG_LEVEL, value: debug}]
  extraVolumes: [{name: extra, emptyDir: {}}]
  extraVolumeMounts: [{name: extra, mountPath: /extra}]
  podAnnotations: {example.com/team: agents}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{key: dedicated, operator: Exists}]
controller:
  databaseSecret: database
  allowFrom: [{namespaceSelector: {matchLabels: {team: security}}}]
metrics: false
