{{- include "guard.checkValues" . }}
{{- $recorder := .Values.recorder }}
{{- if $recorder.enabled }}
{{- $labels := include "guard.selectorLabels" (list . "recorder") }}
{{- /* Where the recorder has no setting of its own, it is placed and confined as the guard is. */}}
{{- $pod := deepCopy $recorder }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" "podSecurityContext" "securityContext" }}
{{- $_ := set $pod $key (get $recorder $key | default (get $.Values $key)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "guard.metadata" (list . "-recorder") }}
spec:
  replicas: {{ $recorder.replicas }}
  selector:
    matchLabels:
      {{- $labels | nindent 6 }}
  template:
    {{- include "guard.podMetadata" (list . "recorder" $recorder) | nindent 4 }}
    spec:
      serviceAccountName: {{ include "guard.name" . }}-recorder
      priorityClassName: {{ coalesce $recorder.priorityClassName .Values.priorityClassName (include "guard.name" .) }}
      {{- include "guard.pod" (list . $pod) | nindent 6 }}
      {{- include "guard.spread" (list . "recorder" $recorder) | nindent 6 }}
      containers:
        - name: recorder
          {{- include "guard.container" (list . $pod list) | nindent 10 }}
          {{- include "guard.probes" . | nindent 10 }}
          args:
            - record
            - --admin-listen=[::]:{{ .Values.ports.admin }}
            - --lease={{ include "guard.name" . }}-recorder
            - --retention={{ $recorder.retention }}
            - --max-records={{ int64 $recorder.maxRecords }}
            {{- range $recorder.namespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- range $recorder.excludeNamespaces }}
            - --exclude-namespace={{ . }}
            {{- end }}
            {{- with $recorder.selector }}
            - {{ print "--selector=" . | quote }}
            {{- end }}
            {{- if $recorder.failuresOnly }}
            - --failures-only
            {{- end }}
            {{- if $recorder.linesOnly }}
            - --lines-only
            {{- end }}
            {{- if $recorder.everyExit }}
            - --every-exit
            {{- end }}
            {{- /* The alert for OOM kills names the pod's namespace. */}}
            {{- range .Values.monitoring.alerts | ternary (list "namespace") list | concat $recorder.exitLabels | uniq }}
            - --exit-label={{ . }}
            {{- end }}
            - --max-exit-series={{ int64 $recorder.maxExitSeries }}
            {{- range $recorder.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: admin, containerPort: {{ .Values.ports.admin }}}
{{ include "guard.disruptionBudget" (list . "-recorder" "recorder" $recorder) }}
---
apiVersion: v1
kind: Service
{{ include "guard.metadata" (list . "-recorder") }}
spec:
  clusterIP: None
  selector:
    {{- $labels | nindent 4 }}
  ports:
    - {name: admin, port: {{ .Values.ports.admin }}, targetPort: admin}
---
{{ include "guard.serviceAccount" (list . "-recorder" $recorder) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "guard.clusterMetadata" (list . "-recorder") }}
rules:
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  {{- if not $recorder.linesOnly }}
  - apiGroups: [pod-status-guard.io]
    resources: [podexits]
    verbs: [get, list, watch, create, update, delete]
  {{- end }}
---
{{ include "guard.binding" (list . "ClusterRole" "-recorder") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "guard.metadata" (list . "-recorder") }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "guard.name" . }}-recorder]
    verbs: [get, patch]
  # Kubernetes cannot narrow create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
{{ include "guard.binding" (list . "Role" "-recorder") }}
{{- if not $recorder.linesOnly }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "guard.clusterMetadata" (list . "-view" (dict "rbac.authorization.k8s.io/aggregate-to-view" "true")) }}
rules:
  - apiGroups: [pod-status-guard.io]
    resources: [podexits]
    verbs: [get, list, watch]
---
{{- /* A template, so that upgrades reach it, and kept, so that an uninstall loses no record. */}}
{{- $crd := .Files.Get "files/podexits.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- with .Values.commonLabels }}{{ $_ := set $crd.metadata "labels" . }}{{ end }}
{{ toYaml $crd }}
{{- end }}
{{- end }}
