{{/* Short enough for a StatefulSet's name with "-controller" after it. */}}
{{- define "waybill.name" -}}
{{ contains "waybill" .Release.Name | ternary .Release.Name (printf "%s-waybill" .Release.Name) | trunc 41 | trimSuffix "-" }}
{{- end }}

{{- define "waybill.secret" -}}
{{ .Values.existingSecret | default (include "waybill.name" .) }}
{{- end }}

{{- define "waybill.controllerTlsSecret" -}}
{{ .Values.controller.tlsSecret | default (printf "%s-controller-tls" (include "waybill.name" .)) }}
{{- end }}

{{- define "waybill.controllers" -}}
{{- $count := .Values.controller.replicas | default (empty .Values.controller.databaseSecret | ternary 1 2) | int }}
{{- if and (gt $count 1) (not .Values.controller.databaseSecret) }}
{{- fail "several controllers need PostgreSQL: set controller.databaseSecret" }}
{{- end }}
{{- $count }}
{{- end }}

{{/* The rest take a list of the chart's context and "controller" or "gateway". */}}
{{- define "waybill.labels" -}}
app.kubernetes.io/name: waybill
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "waybill.metadata" -}}
name: {{ include "waybill.name" (first .) }}-{{ last . }}
labels: {{- include "waybill.labels" . | nindent 2 }}
{{- end }}

{{- define "waybill.podMetadata" -}}
{{- $annotations := (get (first .).Values (last .)).podAnnotations | default dict | deepCopy }}
{{- if (first .).Values.metrics }}
{{- $annotations = merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9090") }}
{{- end -}}
labels: {{- include "waybill.labels" . | nindent 2 }}
annotations: {{ toJson $annotations }}
{{- end }}

{{- define "waybill.pod" -}}
{{- $part := get (first .).Values (last .) -}}
automountServiceAccountToken: false
# A Service's variables would start with WAYBILL_, as the settings do.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson (first .).Values.imagePullSecrets }}
nodeSelector: {{ toJson $part.nodeSelector }}
tolerations: {{ toJson $part.tolerations }}
topologySpreadConstraints:
{{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "waybill.labels" $ | nindent 8 }}
{{- end }}
{{- end }}

{{- define "waybill.container" -}}
name: {{ last . }}
image: {{ (first .).Values.image | quote }}
resources: {{ toJson (get (first .).Values (last .)).resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
ports:
  - {name: api, containerPort: {{ eq (last .) "controller" | ternary 8420 8421 }}}
  {{- if (first .).Values.metrics }}
  - {name: metrics, containerPort: 9090}
  {{- end }}
{{- end }}

{{/* Takes HTTP or HTTPS. A start may have a schema to migrate. */}}
{{- define "waybill.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: api, scheme: {{ . }}}
  periodSeconds: 1
  failureThreshold: 600
livenessProbe:
  httpGet: {path: /healthz, port: api, scheme: {{ . }}}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: api, scheme: {{ . }}}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 2
{{- end }}

{{- define "waybill.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "waybill.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "waybill.labels" . | nindent 6 }}
{{- end }}
