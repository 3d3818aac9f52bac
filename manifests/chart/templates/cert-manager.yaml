{{- include "guard.checkValues" . }}
{{- if eq .Values.tls.source "cert-manager" }}
{{- $name := include "guard.name" . }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "guard.metadata" (list . "") }}
spec:
  secretName: {{ $name }}-tls
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef:
    {{- .Values.tls.issuerRef | default (dict "kind" "Issuer" "name" $name) | toYaml | nindent 4 }}
{{- if not .Values.tls.issuerRef }}
---
# A CA between the two, so that caBundle stays the same when the served certificate is renewed.
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "guard.metadata" (list . "") }}
spec:
  ca: {secretName: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "guard.metadata" (list . "-root") }}
spec:
  isCA: true
  commonName: {{ $name }}-root
  secretName: {{ $name }}-root
  duration: 87600h
  # With the same key, a renewed CA still vouches for the certificate that is being served.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "guard.metadata" (list . "-root") }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
