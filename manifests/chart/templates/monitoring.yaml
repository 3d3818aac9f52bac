{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "guard.metadata" (list . "") }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "guard.labels" . | nindent 6 }}
  endpoints:
    - port: admin
      # The namespace and container of an exit are the workload's, not the recorder's.
      honorLabels: true
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "guard.metadata" (list . "") }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- /* Each group is named after a part. An alert for an absent part would fire for ever. */}}
  {{- $installed := dict "pod-status-guard" (or .Values.webhooks.mutating .Values.webhooks.validating) "pod-status-guard-recorder" .Values.recorder.enabled "pod-status-guard-witness" (.Values.witness).enabled }}
  {{- $groups := list }}
  {{- range (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
  {{- if get $installed .name }}{{ $groups = append $groups . }}{{ end }}
  {{- end }}
  {{- dict "groups" $groups | toYaml | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "guard.metadata" (list . "-dashboard") }}
    grafana_dashboard: "1"
data:
  pod-status-guard.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
