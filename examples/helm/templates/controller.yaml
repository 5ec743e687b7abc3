{{- $part := list . "controller" }}
{{- $name := print (include "waybill.name" .) "-controller" }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $count := include "waybill.controllers" . | int }}
{{- $values := .Values.controller }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "waybill.metadata" $part | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: {{ $count }}
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels: {{- include "waybill.labels" $part | nindent 6 }}
  template:
    metadata: {{- include "waybill.podMetadata" $part | nindent 6 }}
    spec:
      {{- include "waybill.pod" $part | nindent 6 }}
      terminationGracePeriodSeconds: 35
      # A command in a pod reaches that pod's controller under a name in its certificate.
      # Not every network lets a pod call itself through a Service.
      hostAliases: [{ip: 127.0.0.1, hostnames: [{{ quote $host }}]}]
      containers:
        - {{- include "waybill.container" $part | nindent 10 }}
          {{- if $values.maintenance }}
          command: [sh, -c, "trap exit TERM; sleep infinity & wait"]
          {{- else }}
          args:
            - controller
            - --listen=:8420
            - --tls-cert-file=/etc/waybill/tls/tls.crt
            - --tls-key-file=/etc/waybill/tls/tls.key
            - {{ print "--gateway-url=" .Values.gateway.url | quote }}
            {{- with $values.consoleUrl }}
            - {{ print "--console-url=" . | quote }}
            {{- end }}
            - --log-format=json
            {{- if .Values.metrics }}
            - --metrics-listen=:9090
            - --metrics-behind-tls
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- include "waybill.probes" "HTTPS" | nindent 10 }}
          {{- end }}
          # These are variables so that a command run by `kubectl exec` has them too.
          env:
            - {name: WAYBILL_DATA_DIR, value: /var/lib/waybill}
            - {name: WAYBILL_KEY_FILE, value: /etc/waybill/secret/encryption.key}
            - {name: WAYBILL_FIRST_ADMIN_TOKEN_FILE, value: /etc/waybill/secret/admin.token}
            - {name: WAYBILL_FIRST_REPLICA_TOKEN_FILE, value: /etc/waybill/secret/replica.token}
            - {name: WAYBILL_TOKEN_FILE, value: /etc/waybill/secret/admin.token}
            - {name: WAYBILL_CA_FILE, value: /etc/waybill/tls/ca.crt}
            - {name: WAYBILL_CONTROLLER, value: "https://{{ $host }}:8420"}
            {{- with $values.databaseSecret }}
            - name: WAYBILL_DATABASE
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: url}
            {{- end }}
            {{- range $values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/waybill}
            - {name: secret, mountPath: /etc/waybill/secret, readOnly: true}
            - {name: tls, mountPath: /etc/waybill/tls, readOnly: true}
            {{- range $values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: data
          {{- if $values.databaseSecret }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim: {claimName: {{ $name }}}
          {{- end }}
        - name: secret
          secret: {secretName: {{ include "waybill.secret" . | quote }}, defaultMode: 288} # 0440
        - name: tls
          secret: {secretName: {{ include "waybill.controllerTlsSecret" . | quote }}, defaultMode: 288}
        {{- range $values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- if not $values.databaseSecret }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "waybill.metadata" $part | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $values.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $values.storage.size }}}
{{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "waybill.metadata" $part | nindent 2 }}
spec:
  selector: {{- include "waybill.labels" $part | nindent 4 }}
  ports:
    - {name: https, port: 8420, targetPort: api}
{{- range until $count }}
---
# Replicas choose among controllers themselves. Unlike a pod's own name in DNS, this
# address is right as soon as the pod is back.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-{{ . }}
  labels: {{- include "waybill.labels" $part | nindent 4 }}
spec:
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: {{ $name }}-{{ . }}
  ports:
    - {name: https, port: 8420, targetPort: api}
{{- end }}
{{- if gt $count 1 }}
---
{{ include "waybill.disruptionBudget" $part }}
{{- end }}
{{- if .Values.networkPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "waybill.metadata" $part | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "waybill.labels" $part | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8420}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: waybill
              app.kubernetes.io/instance: {{ quote .Release.Name }}
        {{- range $values.allowFrom }}
        - {{ toJson . }}
        {{- end }}
    {{- if .Values.metrics }}
    - ports: [{port: 9090}]
    {{- end }}
{{- end }}
