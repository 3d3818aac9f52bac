{{- include "guard.checkValues" . }}
{{- if include "guard.hasWebhook" . }}
{{- $name := include "guard.name" . }}
{{- $managed := eq .Values.tls.source "managed" }}
{{- $events := not (empty (include "guard.hasEvents" .)) }}
{{ include "guard.serviceAccount" (list . "" .Values) }}
automountServiceAccountToken: {{ or $managed $events }}
{{- if or $managed $events }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "guard.clusterMetadata" (list . "") }}
rules:
  {{- if $managed }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
  {{- end }}
  {{- if $events }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- end }}
---
{{ include "guard.binding" (list . "ClusterRole" "") }}
{{- end }}
{{- if $managed }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "guard.metadata" (list . "") }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-ca]
    verbs: [get, update]
  # Kubernetes cannot narrow create by name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
{{ include "guard.binding" (list . "Role" "") }}
{{- end }}
{{- end }}
