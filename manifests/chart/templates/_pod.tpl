{{/* Takes the root, the component and its values. The metadata of a pod template. */}}
{{- define "guard.podMetadata" -}}
{{- $root := first . -}}
{{- $part := last . -}}
{{- $selector := include "guard.selectorLabels" (list $root (index . 1)) | fromYaml -}}
metadata:
  labels:
    {{- merge $selector $part.podLabels $root.Values.podLabels $root.Values.commonLabels | toYaml | nindent 4 }}
  {{- with merge dict $part.podAnnotations $root.Values.podAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{/* Takes the root, and values with a pod's scheduling and security context. */}}
{{- define "guard.pod" -}}
{{- $part := last . -}}
enableServiceLinks: false
securityContext:
  {{- toYaml $part.podSecurityContext | nindent 2 }}
nodeSelector:
  {{- merge dict $part.nodeSelector (dict "kubernetes.io/os" "linux") | toYaml | nindent 2 }}
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $field := list "tolerations" "affinity" }}
{{- with get $part $field }}
{{ $field }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Takes the root, the component and its values. By default, replicas keep apart where they can. */}}
{{- define "guard.spread" -}}
{{- $selector := include "guard.selectorLabels" (initial .) -}}
topologySpreadConstraints:
  {{- with (last .).topologySpreadConstraints }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- $selector | nindent 8 }}
  {{- end }}
  {{- end }}
{{- end -}}

{{/* Takes the root, a part's values and the variables that the part needs. */}}
{{- define "guard.container" -}}
{{- $root := first . -}}
{{- $part := index . 1 -}}
{{- $image := $root.Values.image -}}
image: {{ printf "%s:%s" $image.repository ($image.tag | default $root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- toYaml $part.securityContext | nindent 2 }}
resources:
  {{- toYaml $part.resources | nindent 2 }}
{{- with concat (last .) $part.extraEnv }}
env:
  {{- toYaml . | nindent 2 }}
{{- end }}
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

{{/* Takes the root, the suffix of the name and the part's values. */}}
{{- define "guard.serviceAccount" -}}
apiVersion: v1
kind: ServiceAccount
{{ include "guard.metadata" (initial .) }}
  {{- with (last .).serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{/* Takes the root, the suffix of the name, the component and its values. */}}
{{- define "guard.disruptionBudget" -}}
{{- $budget := (last .).podDisruptionBudget -}}
{{- if $budget.enabled -}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "guard.metadata" (slice . 0 2) }}
spec:
  {{- if hasKey $budget "minAvailable" }}
  minAvailable: {{ $budget.minAvailable }}
  {{- else }}
  maxUnavailable: {{ $budget.maxUnavailable }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "guard.selectorLabels" (list (first .) (index . 2)) | nindent 6 }}
{{- end }}
{{- end -}}

{{/*
Takes the root, the suffix of the name and a priority class. Outside kube-system, GKE admits a pod of a
system class only where a quota names that class. This one limits nothing.
*/}}
{{- define "guard.criticalQuota" -}}
{{- if hasPrefix "system-" (last . | default "") -}}
---
apiVersion: v1
kind: ResourceQuota
{{ include "guard.metadata" (initial .) }}
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ last . }}]}
{{- end }}
{{- end -}}
