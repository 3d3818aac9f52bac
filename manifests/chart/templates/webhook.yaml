{{- include "guard.checkValues" . }}
{{- if include "guard.hasWebhook" . }}
{{- $name := include "guard.name" . }}
{{- $selector := include "guard.selectorLabels" (list . "webhook") }}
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
      {{- $selector | nindent 6 }}
  template:
    {{- include "guard.podMetadata" (list . "webhook" .Values) | nindent 4 }}
    spec:
      serviceAccountName: {{ $name }}
      priorityClassName: {{ .Values.priorityClassName | default $name }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- include "guard.pod" (list . .Values) | nindent 6 }}
      {{- include "guard.spread" (list . "webhook" .Values) | nindent 6 }}
      containers:
        - name: guard
          {{- include "guard.container" (list . .Values list) | nindent 10 }}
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
            {{- range .Values.failIfInterruptedNamespaces }}
            - {{ print "--fail-if-interrupted-namespace=" . | quote }}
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
            {{- if include "guard.hasEvents" . }}
            - --events
            {{- end }}
            {{- if not (and .Values.webhooks.mutating .Values.webhooks.validating) }}
            - --webhook={{ .Values.webhooks.mutating | ternary "mutate" "validate" }}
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
    {{- $selector | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: admin, port: {{ .Values.ports.admin }}, targetPort: admin}
{{ include "guard.disruptionBudget" (list . "" "webhook" .Values) }}
{{- end }}
