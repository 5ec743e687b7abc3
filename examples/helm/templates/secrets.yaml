{{- $name := include "waybill.name" . }}
{{- if not .Values.existingSecret }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  annotations:
    # The database is useless without the key, and outlives the release.
    helm.sh/resource-policy: keep
data:
{{- with lookup "v1" "Secret" .Release.Namespace $name }}
  {{- toYaml .data | nindent 2 }}
{{- else }}
  encryption.key: {{ randBytes 32 | sha256sum | b64enc }}
  admin.token: {{ print "waybill_" (randAlphaNum 32) | b64enc }}
  replica.token: {{ print "waybill_" (randAlphaNum 32) | b64enc }}
{{- end }}
{{- end }}
{{- if not .Values.controller.tlsSecret }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ include "waybill.controllerTlsSecret" . }}
data:
{{- with lookup "v1" "Secret" .Release.Namespace (include "waybill.controllerTlsSecret" .) }}
  {{- toYaml .data | nindent 2 }}
{{- else }}
  {{- /* It names as many controllers as there can be, and localhost for a forwarded port. */}}
  {{- $hosts := list "localhost" (printf "%s-controller.%s.svc" $name .Release.Namespace) }}
  {{- range until 9 }}
  {{- $hosts = append $hosts (printf "%s-controller-%d.%s.svc" $name . $.Release.Namespace) }}
  {{- end }}
  {{- $ca := genCAWithKey (print $name " CA") 3650 (genPrivateKey "ecdsa") }}
  {{- $certificate := genSignedCertWithKey (print $name "-controller") (list "127.0.0.1") $hosts 3650 $ca (genPrivateKey "ecdsa") }}
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
{{- end }}
{{- end }}
