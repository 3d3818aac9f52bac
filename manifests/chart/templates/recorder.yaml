{{- $recorder := .Values.recorder }}
{{- if $recorder.enabled }}
{{- $labels := print (include "guard.labels" .) "\napp.kubernetes.io/component: recorder" }}
apiVersion: apps/v1
kind: Deployment
{{ include "guard.metadata" (list . "-recorder") }}
spec:
  replicas: {{ $recorder.replicas }}
  selector:
    matchLabels:
      {{- $labels | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $labels | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "guard.name" . }}-recorder
      {{- include "guard.pod" . | nindent 6 }}
      containers:
        - name: recorder
          {{- include "guard.container" . | nindent 10 }}
          {{- include "guard.probes" . | nindent 10 }}
          args:
            - record
            - --admin-listen=[::]:{{ .Values.ports.admin }}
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
            {{- range $recorder.exitLabels }}
            - --exit-label={{ . }}
            {{- end }}
            {{- with $recorder.maxExitSeries }}
            - --max-exit-series={{ int64 . }}
            {{- end }}
          ports:
            - {name: admin, containerPort: {{ .Values.ports.admin }}}
          resources:
            {{- toYaml $recorder.resources | nindent 12 }}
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
apiVersion: v1
kind: ServiceAccount
{{ include "guard.metadata" (list . "-recorder") }}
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
{{- if not $recorder.linesOnly }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "guard.clusterMetadata" (list . "-view") }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [pod-status-guard.io]
    resources: [podexits]
    verbs: [get, list, watch]
---
{{- /* A template, so that upgrades reach it, and kept, so that an uninstall loses no record. */}}
{{- $crd := .Files.Get "files/podexits.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{ toYaml $crd }}
{{- end }}
{{- end }}
