{{- if or .Values.webhooks.mutating .Values.webhooks.validating }}
{{- $name := include "guard.name" . }}
{{- $tls := .Values.tls }}
{{- $managed := eq $tls.source "managed" }}
apiVersion: apps/v1
kind: Deployment
{{ include "guard.metadata" (list . "") }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      {{- /* On the host's network, a new replica may need the old one's ports. */}}
      maxSurge: {{ .Values.hostNetwork | ternary 0 1 }}
      maxUnavailable: {{ .Values.hostNetwork | ternary 1 0 }}
  selector:
    matchLabels:
      {{- include "guard.webhookLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "guard.webhookLabels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      priorityClassName: {{ .Values.priorityClassName | default $name }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- include "guard.pod" . | nindent 6 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "guard.webhookLabels" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: guard
          {{- include "guard.container" . | nindent 10 }}
          {{- /* Each call to a frozen replica delays a whole node, and a call to a dead one does not. */}}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 1
            timeoutSeconds: 1
            failureThreshold: 2
          {{- /* Its own node may report that readiness only after the statuses that it is delaying. */}}
          livenessProbe:
            httpGet: {path: /livez, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 4
            {{- if semverCompare ">=1.22.0-0" .Capabilities.KubeVersion.Version }}
            terminationGracePeriodSeconds: 1
            {{- end }}
          args:
            - serve
            - --listen=[::]:{{ .Values.ports.webhook }}
            - --admin-listen=[::]:{{ .Values.ports.admin }}
            - --mode={{ .Values.mode }}
            {{- /* "all" sorts first, so single rules override it. YAML reads a bare off as false. */}}
            {{- range $rule, $action := .Values.rules }}
            - --rule={{ $rule }}={{ $action | default "off" }}
            {{- end }}
            {{- range .Values.enforceNamespaces }}
            - {{ print "--enforce-namespace=" . | quote }}
            {{- end }}
            {{- range .Values.exemptUsers }}
            - {{ print "--exempt-user=" . | quote }}
            {{- end }}
            {{- if not .Values.podOptOut }}
            - --no-pod-opt-out
            {{- end }}
            {{- if .Values.events }}
            - --events
            {{- end }}
            {{- if $managed }}
            - --tls-secret={{ $name }}-ca
            - --registration={{ $name }}
            - --tls-name={{ $name }}.{{ .Release.Namespace }}.svc
            {{- else }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- end }}
            {{- if $tls.clientCAConfigMap }}
            - --client-ca=/client-ca/ca.crt
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: webhook, containerPort: {{ .Values.ports.webhook }}}
            - {name: admin, containerPort: {{ .Values.ports.admin }}}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
      {{- if or (not $managed) $tls.clientCAConfigMap }}
          volumeMounts:
            {{- if not $managed }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
            {{- if $tls.clientCAConfigMap }}
            - {name: client-ca, mountPath: /client-ca, readOnly: true}
            {{- end }}
      volumes:
        {{- if eq $tls.source "secret" }}
        - name: tls
          secret: {secretName: {{ required "tls.source secret needs tls.secretName" $tls.secretName | quote }}}
        {{- else if not $managed }}
        - name: tls
          secret: {secretName: {{ $name }}-tls}
        {{- end }}
        {{- with $tls.clientCAConfigMap }}
        - name: client-ca
          configMap: {name: {{ quote . }}}
        {{- end }}
      {{- end }}
---
apiVersion: v1
kind: Service
{{ include "guard.metadata" (list . "") }}
spec:
  selector:
    {{- include "guard.webhookLabels" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: admin, port: {{ .Values.ports.admin }}, targetPort: admin}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "guard.metadata" (list . "") }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "guard.webhookLabels" . | nindent 6 }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "guard.clusterMetadata" (list . "") }}
value: 1000000
description: Above ordinary workloads, whose status writes wait for the guard.
{{- end }}
{{- end }}
