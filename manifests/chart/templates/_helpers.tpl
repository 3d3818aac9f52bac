{{- define "guard.name" -}}
{{- if contains .Chart.Name .Release.Name -}}
{{- .Release.Name | trunc 52 | trimSuffix "-" -}}
{{- else -}}
{{- printf "%s-%s" .Release.Name .Chart.Name | trunc 52 | trimSuffix "-" -}}
{{- end -}}
{{- end -}}

{{- define "guard.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "guard.webhookLabels" -}}
{{ include "guard.labels" . }}
app.kubernetes.io/component: webhook
{{- end -}}

{{/* Takes the root and a suffix for the name. */}}
{{- define "guard.clusterMetadata" -}}
metadata:
  name: {{ include "guard.name" (first .) }}{{ last . }}
  labels:
    {{- include "guard.labels" (first .) | nindent 4 }}
{{- end -}}

{{/* The same, in the release's namespace. Both end in the labels, so more can follow. */}}
{{- define "guard.metadata" -}}
metadata:
  name: {{ include "guard.name" (first .) }}{{ last . }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels:
    {{- include "guard.labels" (first .) | nindent 4 }}
{{- end -}}

{{/* Takes the root, Role or ClusterRole, and the suffix that the role and the account share. */}}
{{- define "guard.binding" -}}
{{- $root := first . -}}
{{- $kind := index . 1 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include (eq $kind "Role" | ternary "guard.metadata" "guard.clusterMetadata") (list $root (last .)) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "guard.name" $root }}{{ last . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "guard.name" $root }}{{ last . }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end -}}

{{/* The part of a pod's spec that the webhook and the recorder share. */}}
{{- define "guard.pod" -}}
enableServiceLinks: false
{{- /* No runAsUser: the image has one, and OpenShift assigns its own. */}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
nodeSelector:
  {{- merge (deepCopy .Values.nodeSelector) (dict "kubernetes.io/os" "linux") | toYaml | nindent 2 }}
{{- range $field := list "imagePullSecrets" "tolerations" "affinity" }}
{{- with get $.Values $field }}
{{ $field }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "guard.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* For the recorder and the witness, which no write waits for. */}}
{{- define "guard.probes" -}}
livenessProbe:
  httpGet: {path: /livez, port: admin}
  timeoutSeconds: 3
readinessProbe:
  httpGet: {path: /readyz, port: admin}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 2
{{- end -}}

{{/* The pods that the guard is for, as a registration and a policy both select them. */}}
{{- define "guard.selectors" -}}
{{- $optedOut := dict "key" "pod-status-guard.io/ignore" "operator" "NotIn" "values" (list "true") -}}
{{- $excluded := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (prepend .Values.excludeNamespaces .Release.Namespace | uniq) -}}
{{- $namespaces := deepCopy .Values.namespaceSelector -}}
{{- $_ := set $namespaces "matchExpressions" (concat (list $excluded $optedOut) ($namespaces.matchExpressions | default list)) -}}
{{- $pods := deepCopy .Values.objectSelector -}}
{{- if .Values.podOptOut -}}
{{- $_ := set $pods "matchExpressions" (prepend ($pods.matchExpressions | default list) $optedOut) -}}
{{- end -}}
namespaceSelector:
  {{- toYaml $namespaces | nindent 2 }}
{{- with $pods }}
objectSelector:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* Takes the root and a suffix. Binds the ValidatingAdmissionPolicy of that name. */}}
{{- define "guard.policyBinding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "guard.clusterMetadata" . }}
spec:
  policyName: {{ include "guard.name" (first .) }}{{ last . }}
  validationActions: [Deny]
{{- end -}}
