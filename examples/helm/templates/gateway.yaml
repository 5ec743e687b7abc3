{{- $part := list . "gateway" }}
{{- $values := .Values.gateway }}
{{- if eq (empty $values.tlsSecret) (not $values.behindTls) }}
{{- fail "set either gateway.tlsSecret, or gateway.behindTls if TLS ends in front of the Service" }}
{{- end }}
{{- $controllers := list }}
{{- range until (include "waybill.controllers" . | int) }}
{{- $controllers = append $controllers (printf "https://%s-controller-%d.%s.svc:8420" (include "waybill.name" $) . $.Release.Namespace) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "waybill.metadata" $part | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "waybill.labels" $part | nindent 6 }}
  template:
    metadata: {{- include "waybill.podMetadata" $part | nindent 6 }}
    spec:
      {{- include "waybill.pod" $part | nindent 6 }}
      # Longer than --drain-delay, --drain-timeout and --controller-wait together.
      terminationGracePeriodSeconds: {{ add $values.drainSeconds 15 }}
      containers:
        - {{- include "waybill.container" $part | nindent 10 }}
          args:
            - dataplane
            - --listen=:8421
            {{- if $values.behindTls }}
            - --behind-tls
            {{- else }}
            - --tls-cert-file=/etc/waybill/tls/tls.crt
            - --tls-key-file=/etc/waybill/tls/tls.key
            {{- end }}
            - --drain-delay=5s
            - --drain-timeout={{ int $values.drainSeconds }}s
            - --log-format=json
            {{- if .Values.metrics }}
            - --metrics-listen=:9090
            - --metrics-behind-tls
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- include "waybill.probes" (ternary "HTTP" "HTTPS" $values.behindTls) | nindent 10 }}
          # These are variables so that `waybill doctor`, run by `kubectl exec`, has them too.
          env:
            - {name: WAYBILL_CONTROLLER, value: {{ join "," $controllers | quote }}}
            - {name: WAYBILL_TOKEN_FILE, value: /etc/waybill/secret/replica.token}
            - {name: WAYBILL_CA_FILE, value: /etc/waybill/controller/ca.crt}
            {{- range $values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          volumeMounts:
            - {name: secret, mountPath: /etc/waybill/secret, readOnly: true}
            - {name: controller, mountPath: /etc/waybill/controller, readOnly: true}
            {{- if $values.tlsSecret }}
            - {name: tls, mountPath: /etc/waybill/tls, readOnly: true}
            {{- end }}
            {{- range $values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        # A replica sees one key of each of the controller's Secrets.
        - name: secret
          secret:
            secretName: {{ include "waybill.secret" . | quote }}
            defaultMode: 288 # 0440
            items: [{key: replica.token, path: replica.token}]
        - name: controller
          secret:
            secretName: {{ include "waybill.controllerTlsSecret" . | quote }}
            items: [{key: ca.crt, path: ca.crt}]
        {{- with $values.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 288}
        {{- end }}
        {{- range $values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "waybill.metadata" $part | nindent 2 }}
  annotations: {{ toJson $values.service.annotations }}
spec:
  type: {{ $values.service.type }}
  selector: {{- include "waybill.labels" $part | nindent 4 }}
  ports:
    - {name: {{ ternary "http" "https" $values.behindTls }}, port: {{ ternary 80 443 $values.behindTls }}, targetPort: api}
---
{{ include "waybill.disruptionBudget" $part }}
