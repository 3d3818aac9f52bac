{{/*
The guard's policy as JSON, from the values and from extraArgs, read as `serve` reads its flags.
The backstop follows this, so that it never denies what the guard only audits.
*/}}
{{- define "guard.policy" -}}
{{- $flags := dict "mode" (list .Values.mode) "rule" list "enforce-namespace" .Values.enforceNamespaces "exempt-user" .Values.exemptUsers "fail-if-interrupted-namespace" (.Values.failIfInterruptedNamespaces | default list) }}
{{- range $rule, $setting := .Values.rules }}
{{- $_ := set $flags "rule" (append $flags.rule (print $rule "=" ($setting | default "off"))) }}
{{- end }}
{{- $previous := "" }}
{{- range $arg := .Values.extraArgs }}
{{- range $flag := keys $flags }}
{{- if or (eq $previous (print "--" $flag)) (hasPrefix (print "--" $flag "=") $arg) }}
{{- $_ := set $flags $flag (concat (get $flags $flag) (trimPrefix (print "--" $flag "=") $arg | splitList ",")) }}
{{- end }}
{{- end }}
{{- $previous = $arg }}
{{- end }}
{{- $enforced := list }}
{{- range $rule := append (include "guard.violations" . | fromYaml | keys) "cause-stated" }}
{{- $setting := "enforce" }}
{{- range $flags.rule }}
{{- if has (splitList "=" . | first) (list "all" $rule) }}{{ $setting = splitList "=" . | last }}{{ end }}
{{- end }}
{{- if and (eq $setting "enforce") (not (has "audit" $flags.mode)) }}{{ $enforced = append $enforced $rule }}{{ end }}
{{- end }}
{{- $policy := dict "enforced" (without $enforced "cause-stated" | sortAlpha) "statesCause" (has "cause-stated" $enforced) }}
{{- range $key, $flag := dict "namespaces" "enforce-namespace" "exemptUsers" "exempt-user" "optedIn" "fail-if-interrupted-namespace" }}
{{- $_ := set $policy $key (get $flags $flag | compact) }}
{{- end }}
{{- toJson $policy }}
{{- end -}}
