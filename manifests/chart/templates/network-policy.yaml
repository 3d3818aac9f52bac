{{- include "guard.checkValues" . }}
{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "guard.metadata" (list . "") }}
spec:
  podSelector:
    matchLabels:
      {{- include "guard.releaseLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port := empty (include "guard.hasWebhook" .) | ternary (list "admin") (list "webhook" "admin") }}
    - ports:
        - port: {{ get $.Values.ports $port }}
      {{- with get $.Values.networkPolicy (print $port "From") }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
