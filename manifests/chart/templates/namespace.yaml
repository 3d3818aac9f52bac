{{- include "guard.checkValues" . }}
{{- if .Values.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace | quote }}
  labels:
    {{- $level := or .Values.hostNetwork .Values.witness.enabled | ternary "privileged" "restricted" }}
    {{- /* The second label keeps the guard out of its own namespace, also when kustomize renames that. */}}
    {{- $own := dict "pod-security.kubernetes.io/enforce" $level "pod-status-guard.io/ignore" "true" }}
    {{- merge $own .Values.commonLabels | toYaml | nindent 4 }}
{{- end }}
