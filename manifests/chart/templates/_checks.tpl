{{/* Every template begins with this, since any of them may be the first that Helm renders. */}}
{{- define "guard.checkValues" -}}
{{- $webhooks := .Values.webhooks }}
{{- if not (or $webhooks.mutating $webhooks.validating .Values.recorder.enabled .Values.witness.enabled) }}
{{- fail "nothing to install: enable webhooks.mutating, webhooks.validating, the recorder or the witness" }}
{{- end }}
{{- if and (eq .Values.mode "reject") $webhooks.mutating (not $webhooks.validating) }}
{{- fail "mode reject needs webhooks.validating, which does the denying" }}
{{- end }}
{{- if and .Values.networkPolicy.enabled (include "guard.hasWebhook" .) (not .Values.networkPolicy.webhookFrom) }}
{{- fail "networkPolicy.enabled alone would admit everyone: set networkPolicy.webhookFrom to the addresses that the API server calls from, such as networkPolicy.webhookFrom[0].ipBlock.cidr=10.0.0.0/28" }}
{{- end }}
{{- if and .Values.witness.enabled (not (include "guard.hasPolicies" .)) (not .Values.witness.acceptUnconfined) }}
{{- fail "before Kubernetes 1.30 nothing confines the witness, so its token can change any pod's status, labels and finalizers: set witness.acceptUnconfined=true to accept that" }}
{{- end }}
{{- range .Values.extraEnv }}
{{- if regexMatch "^POD_STATUS_GUARD_(MODE|RULE|ENFORCE_NAMESPACE|EXEMPT_USER|FAIL_IF_INTERRUPTED_NAMESPACE)$" .name }}
{{- fail (printf "the backstop cannot follow %s in extraEnv: use the values mode, rules, enforceNamespaces, exemptUsers and failIfInterruptedNamespaces" .name) }}
{{- end }}
{{- end }}
{{- end -}}
