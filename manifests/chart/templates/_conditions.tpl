{{/*
CEL for matchConditions. An expression that errors turns the guard off silently, so every optional
field is behind has(). Each may let too much through, and never too little.
*/}}

{{- define "guard.finished" -}}
has({{ . }}.status.phase) && {{ . }}.status.phase in ['Succeeded', 'Failed']
{{- end -}}

{{/* The only writes that /validate can deny. */}}
{{- define "guard.mayBeDenied" -}}
{{ include "guard.finished" "oldObject" }}
&& !has(oldObject.metadata.deletionTimestamp)
{{- end -}}

{{/* The pod is ending, the annotation changes, or an exit changes that no restart can explain. */}}
{{- define "guard.mayBreakARule" -}}
{{- $key := "'pod-status-guard.io/corrections'" -}}
{{ include "guard.finished" "oldObject" }}
|| (has(oldObject.metadata.deletionTimestamp) || {{ include "guard.finished" "object" }})
  && !({{ include "guard.hasNothingAtStake" . | indent 4 | trim }})
|| has(oldObject.metadata.annotations) && {{ $key }} in oldObject.metadata.annotations
  && !(has(object.metadata.annotations) && {{ $key }} in object.metadata.annotations
    && object.metadata.annotations[{{ $key }}] == oldObject.metadata.annotations[{{ $key }}])
|| {{ include "guard.finalExitChanges" (list "containerStatuses" "containers") }}
|| {{ include "guard.finalExitChanges" (list "initContainerStatuses" "initContainers") }}
|| {{ include "guard.finalExitChanges" (list "ephemeralContainerStatuses" "") }}
|| {{ include "guard.initRunsAgain" . }}
{{- end -}}

{{/*
For a pod that is deleting or finishing. Every rule about it needs a container's entry to change, one
of these two conditions, or a finish with an exit that is missing, has a message or is made up, of a pod
that has opted in to a rule, or as a success that a Job will count although the pod may have been stopped.
*/}}
{{- define "guard.hasNothingAtStake" -}}
[oldObject.status, object.status].all(s, !has(s.conditions)
  || s.conditions.all(c, !(c.type in ['DisruptionTarget', 'pod-status-guard.io/ExitWitnessed'])))
&& !has(oldObject.status.ephemeralContainerStatuses) && !has(object.status.ephemeralContainerStatuses)
&& has(oldObject.status.containerStatuses) && has(object.status.containerStatuses)
&& oldObject.status.containerStatuses == object.status.containerStatuses
&& has(oldObject.status.initContainerStatuses) == has(object.status.initContainerStatuses)
&& (!has(object.status.initContainerStatuses) || oldObject.status.initContainerStatuses == object.status.initContainerStatuses)
&& (!({{ include "guard.finished" "object" }})
  || (object.status.containerStatuses + (has(object.status.initContainerStatuses) ? object.status.initContainerStatuses : [])).all(s,
    has(s.state.terminated) && !has(s.state.terminated.message) && !(has(s.containerID) && s.containerID.startsWith('aci://')))
    && !(has(oldObject.metadata.annotations) && ['pod-status-guard.io/cause-conditions', 'pod-status-guard.io/fail-if-interrupted'].exists(key,
      key in oldObject.metadata.annotations))
    {{- with (include "guard.policy" . | fromJson).optedIn }}
    && !(request.namespace in {{ toJson . }})
    {{- end }}
    && !(object.status.phase == 'Succeeded' && has(oldObject.metadata.finalizers) && 'batch.kubernetes.io/job-tracking' in oldObject.metadata.finalizers
      && (has(oldObject.metadata.deletionTimestamp) || has(oldObject.status.reason) || has(object.status.reason))))
{{- end -}}

{{/* An init container that had exited is running with the same ID. Long lists have matched already. */}}
{{- define "guard.initRunsAgain" -}}
has(object.status.initContainerStatuses) && has(oldObject.status.initContainerStatuses)
  && size(oldObject.status.initContainerStatuses) <= 32
  && oldObject.status.initContainerStatuses.exists(s, has(s.state.terminated) && has(s.containerID)
    && object.status.initContainerStatuses.exists(n, has(n.state.running) && has(n.containerID) && n.containerID == s.containerID))
{{- end -}}

{{/*
Takes a status list, and the spec list whose containers may restart. Matching by name is quadratic
and would pass CEL's cost limit, so a long list with an exit in it always goes to the guard.
*/}}
{{- define "guard.finalExitChanges" -}}
{{- $list := first . -}}
has(oldObject.status.{{ $list }}) && oldObject.status.{{ $list }}.exists(s, has(s.state.terminated)
  && (size(oldObject.status.{{ $list }}) > 32
    || !(has(object.status.{{ $list }}) && size(object.status.{{ $list }}) <= 32
      && object.status.{{ $list }}.exists(n, n.name == s.name && n.state == s.state && n.restartCount == s.restartCount
        && (has(n.containerID) ? n.containerID : '') == (has(s.containerID) ? s.containerID : '')))
{{- with last . }}
      && !(has(oldObject.spec.{{ . }}) && size(oldObject.spec.{{ . }}) <= 32 && oldObject.spec.{{ . }}.exists(c, c.name == s.name
        && ((has(c.restartPolicy) ? c.restartPolicy : oldObject.spec.restartPolicy)
            in (s.state.terminated.exitCode == 0 ? ['Always'] : ['Always', 'OnFailure'])
          || has(c.restartPolicyRules) && c.restartPolicyRules.exists(r, has(r.exitCodes) && has(r.exitCodes.operator)
            && (has(r.exitCodes.values) && s.state.terminated.exitCode in r.exitCodes.values) == (r.exitCodes.operator == 'In')))))
{{- end }}))
{{- end -}}

{{/* For `exit`: 0 for a placeholder, 1 for an inferred exit and 2 for a real one, as in src/pod/exit.rs. */}}
{{- define "guard.exitRank" -}}
(exit.?reason.orValue('') + '/' + string(exit.exitCode) in ['ContainerStatusUnknown/137',
    'RestartingAllContainers/137', 'Unknown/255', 'NotFound/-137', 'NotFound/0', 'Terminated/0']
  || exit.exitCode == -1 && exit.?reason.orValue('') == 'Error' && !exit.?containerID.orValue('').matches('^(containerd|docker)://') ? 0
: exit.exitCode == 0 && exit.?reason.orValue('') == 'Completed'
  && (exit.?message.orValue('') == "Exit code inferred by pod-status-guard from the pod's Succeeded phase"
    || exit.?message.orValue('').startsWith('Unable to get init container status from container runtime')) ? 1 : 2)
{{- end -}}
