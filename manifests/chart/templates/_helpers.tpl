{{- define "guard.name" -}}
{{- $name := .Values.nameOverride | default .Chart.Name -}}
{{- $fullName := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- .Values.fullnameOverride | default $fullName | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "guard.hasWebhook" -}}
{{- if or .Values.webhooks.mutating .Values.webhooks.validating }}true{{ end -}}
{{- end -}}

{{/* Whether the cluster has ValidatingAdmissionPolicies. */}}
{{- define "guard.hasPolicies" -}}
{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}true{{ end -}}
{{- end -}}

{{/* Without a mutating webhook, nothing would repair a write that the backstop holds. */}}
{{- define "guard.hasBackstop" -}}
{{- if and .Values.backstop.enabled .Values.webhooks.mutating (include "guard.hasPolicies" .) }}true{{ end -}}
{{- end -}}

{{/* Anyone can send a review, so Events need a way to know the API server, or the operator's word. */}}
{{- define "guard.hasEvents" -}}
{{- $knowsCaller := or (eq .Values.tls.source "managed") .Values.tls.clientCAConfigMap -}}
{{- if and .Values.events (or $knowsCaller .Values.eventsFromAnyCaller) }}true{{ end -}}
{{- end -}}

{{/* No value changes the first label, by which `doctor` and the emergency commands find everything. */}}
{{- define "guard.releaseLabels" -}}
app.kubernetes.io/name: pod-status-guard
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes the root and the component. */}}
{{- define "guard.selectorLabels" -}}
{{ include "guard.releaseLabels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* Takes the root, a suffix for the name, and optionally more labels. */}}
{{- define "guard.clusterMetadata" -}}
{{- $root := first . -}}
{{- $own := rest . | rest | first | default dict -}}
metadata:
  name: {{ include "guard.name" $root }}{{ index . 1 }}
  labels:
    {{- merge (include "guard.releaseLabels" $root | fromYaml) $own $root.Values.commonLabels | toYaml | nindent 4 }}
{{- end -}}

{{/* The same, in the release's namespace. */}}
{{- define "guard.metadata" -}}
{{ include "guard.clusterMetadata" . }}
  namespace: {{ (first .).Release.Namespace | quote }}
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

{{/*
Takes the root and an account's suffix. CEL for a request by that account. Plain YAML leaves the
namespace open, since kustomize can move the account and cannot rewrite an expression.
*/}}
{{- define "guard.isAccount" -}}
{{- $root := first . -}}
{{- $name := print (include "guard.name" $root) (last .) -}}
{{- if $root.Values.createNamespace -}}
request.userInfo.?username.orValue('').matches('^system:serviceaccount:[^:]+:{{ $name }}$')
{{- else -}}
request.userInfo.?username.orValue('') == 'system:serviceaccount:{{ $root.Release.Namespace }}:{{ $name }}'
{{- end -}}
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
