{{- include "guard.checkValues" . }}
{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "guard.metadata" (list . "" $monitoring.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "guard.releaseLabels" . | nindent 6 }}
  endpoints:
    - port: admin
      # The namespace and container of an exit are the workload's, not the recorder's.
      honorLabels: true
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "guard.metadata" (list . "" $monitoring.labels) }}
spec:
  {{- /* Each group is named after a part. An alert for an absent part would fire for ever. */}}
  {{- $installed := dict "pod-status-guard" (include "guard.hasWebhook" .) "pod-status-guard-recorder" .Values.recorder.enabled "pod-status-guard-witness" .Values.witness.enabled }}
  {{- $groups := list }}
  {{- range (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
  {{- range .rules }}
  {{- $_ := set .annotations "runbook_url" (print $monitoring.docsURL .annotations.runbook_url) }}
  {{- end }}
  {{- if get $installed .name }}{{ $groups = append $groups . }}{{ end }}
  {{- end }}
  {{- dict "groups" $groups | toYaml | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "guard.metadata" (list . "-dashboard" (dict "grafana_dashboard" "1")) }}
data:
  pod-status-guard.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
