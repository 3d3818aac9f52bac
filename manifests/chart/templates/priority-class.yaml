{{- include "guard.checkValues" . }}
{{- $forWebhook := and (include "guard.hasWebhook" .) (not .Values.priorityClassName) }}
{{- $forRecorder := and .Values.recorder.enabled (not .Values.recorder.priorityClassName) (not .Values.priorityClassName) }}
{{- if or $forWebhook $forRecorder }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "guard.clusterMetadata" (list . "") }}
value: 1000000
description: Above ordinary workloads, whose status writes wait for the guard.
{{- end }}
{{- if include "guard.hasWebhook" . }}
{{ include "guard.criticalQuota" (list . "" .Values.priorityClassName) }}
{{- end }}
{{- if .Values.recorder.enabled }}
{{ include "guard.criticalQuota" (list . "-recorder" (.Values.recorder.priorityClassName | default .Values.priorityClassName)) }}
{{- end }}
