{{- include "guard.checkValues" . }}
{{- $name := include "guard.name" . }}
{{- $managed := eq .Values.tls.source "managed" }}
{{- range $kind, $route := dict "mutating" "mutate" "validating" "validate" }}
{{- if get $.Values.webhooks $kind }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ title $kind }}WebhookConfiguration
{{ include "guard.clusterMetadata" (list $ "") }}
  annotations:
    # AKS otherwise rewrites the selectors.
    admissions.enforcer/disabled: "true"
    {{- if eq $.Values.tls.source "cert-manager" }}
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/{{ $name }}
    {{- end }}
webhooks:
  - name: {{ $route }}.pod-status-guard.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: {{ $.Values.failurePolicy }}
    timeoutSeconds: {{ $.Values.timeoutSeconds }}
    {{- if eq $kind "mutating" }}
    reinvocationPolicy: IfNeeded
    {{- end }}
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ $.Release.Namespace | quote }}
        {{- /* With managed certificates the guard sets a secret path, together with caBundle. */}}
        {{- if not $managed }}
        path: /{{ $route }}
        {{- end }}
        port: 443
      {{- if eq $.Values.tls.source "secret" }}
      caBundle: {{ required "tls.source secret needs tls.caBundle, the PEM of its CA" $.Values.tls.caBundle | b64enc }}
      {{- end }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods/status]
        scope: Namespaced
    {{- include "guard.selectors" $ | nindent 4 }}
    {{- if and $.Values.matchConditions (semverCompare ">=1.28.0-0" $.Capabilities.KubeVersion.Version) }}
    matchConditions:
      {{- if and (eq $kind "validating") $.Values.webhooks.mutating }}
      - name: may-be-denied
        expression: |-
          {{- include "guard.mayBeDenied" $ | nindent 10 }}
      {{- else }}
      - name: may-break-a-rule
        expression: |-
          {{- include "guard.mayBreakARule" $ | nindent 10 }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
