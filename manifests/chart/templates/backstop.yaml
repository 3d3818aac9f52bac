{{- include "guard.checkValues" . }}
{{- /*
Denies what /validate would, from inside the API server, and for a limited time holds the success of a stopped pod
that opted in to retries. It runs after /mutate, so in repair mode it has nothing to deny while a replica answers.
Each expression may deny too little, and never too much.
*/}}
{{- if include "guard.hasBackstop" . }}
{{- $policy := include "guard.policy" . | fromJson }}
{{- $metadata := include "guard.clusterMetadata" (list . "-backstop" (dict "app.kubernetes.io/component" "backstop")) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ $metadata }}
spec:
  # An expression that fails, or costs too much, denies nothing.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status], scope: Namespaced}
    {{- include "guard.selectors" . | nindent 4 }}
  matchConditions:
    - name: may-be-denied
      expression: |-
        ({{ include "guard.finished" "oldObject" }}
          ? !has(oldObject.metadata.deletionTimestamp) || has(oldObject.status.message)
          : has(object.status.phase) && object.status.phase == 'Succeeded')
        && !oldObject.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue()
        {{- if .Values.podOptOut }}
        && oldObject.metadata.?labels[?'pod-status-guard.io/ignore'].orValue('') != 'true'
        {{- end }}
        {{- with $policy.exemptUsers }}
        && !(request.userInfo.username in {{ toJson . }})
        {{- end }}
        {{- with $policy.namespaces }}
        && request.namespace in {{ toJson . }}
        {{- end }}
  variables:
    - {name: old, expression: dyn(oldObject.status)}
    - {name: new, expression: dyn(object.status)}
    - {name: phase, expression: "variables.new.?phase.orValue('')"}
    - {name: metadata, expression: dyn(oldObject.metadata)}
    - {name: isFinished, expression: "variables.old.?phase.orValue('') in ['Succeeded', 'Failed']"}
    # A denial cannot strand a finished pod that nobody is deleting, so it needs no end.
    - {name: isDeniable, expression: "variables.isFinished && !has(variables.metadata.deletionTimestamp)"}
    # The first condition of each type, as [was True, is True].
    - name: holds
      expression: |-
        ['DisruptionTarget', 'Ready', 'ContainersReady'].map(type, [variables.old, variables.new].map(status,
          status.?conditions.orValue([]).filter(c, c.type == type)[?0].?status.orValue('') == 'True'))
    # CEL has no clock, but the API server dates this write in managedFields before admission.
    - name: writtenAt
      expression: |-
        dyn(object.metadata).?managedFields.orValue([]).filter(m, m.?subresource.orValue('') == 'status' && has(m.time)).map(m, timestamp(m.time))
    - name: deletedAt
      expression: |-
        has(variables.metadata.deletionTimestamp) ? [timestamp(variables.metadata.deletionTimestamp)
          - duration(string(variables.metadata.?deletionGracePeriodSeconds.orValue(0)) + 's')] : []
    - name: exitedAt
      expression: |-
        (variables.new.?containerStatuses.orValue([]) + variables.new.?initContainerStatuses.orValue([])).filter(e,
          e.state.?terminated.?finishedAt.orValue(null) != null).map(e, timestamp(e.state.terminated.finishedAt))
    # A hold begins at the latest of these times, none of which a resend can move. A kubelet dates a condition
    # anew for as long as it is denied, so only a stored one counts. A pod that the guard has failed may be deleted days later.
    - name: holdBegins
      expression: |-
        variables.isFinished ? variables.exitedAt + variables.deletedAt
        : size(variables.exitedAt) > 0 ? variables.exitedAt
        : variables.deletedAt + variables.old.?conditions.orValue([]).filter(c, c.type == 'DisruptionTarget' && c.status == 'True'
          && c.?lastTransitionTime.orValue(null) != null).map(c, timestamp(c.lastTransitionTime))
    # Any other hold ends by itself. It has a start too, so a wrong clock on a node cannot make it last over ten minutes.
    - name: isWithinHold
      expression: |-
        (has(variables.metadata.deletionTimestamp)
          ? variables.writtenAt.all(time, time <= timestamp(variables.metadata.deletionTimestamp) + duration('5m'))
          : variables.holds[0][1])
        && variables.holdBegins.exists(start, variables.writtenAt.all(time, time <= start + duration('5m')))
        && variables.holdBegins.all(start, variables.writtenAt.exists(time, time >= start - duration('5m')))
    # With the witness's evidence, the guard may complete a write instead of denying it.
    - name: isWitnessed
      expression: |-
        [variables.old, variables.new].exists(status, status.?conditions.orValue([]).exists(c, c.type == 'pod-status-guard.io/ExitWitnessed'))
    # For each container that has exited: its stored entry, and the incoming one if there is one.
    # Matching by name is quadratic, so longer lists are left to the guard.
    - name: entries
      expression: |-
        {{- range $index, $spec := list "initContainers" "containers" "ephemeralContainers" }}
        {{- $list := print (trimSuffix "s" $spec) "Statuses" }}
        {{ if $index }}+ {{ end }}[[variables.old, variables.new].map(status, status.?{{ $list }}.orValue([]))].map(lists,
          size(lists[0]) > 32 || size(lists[1]) > 32 || lists[0] == lists[1] ? [] : dyn(oldObject.spec).?{{ $spec }}.orValue([]).map(c,
            lists.map(list, list.filter(e, e.name == c.name))).filter(both, size(both[0]) > 0 && has(both[0][0].state.terminated))
            .map(both, size(both[1]) > 0 ? [both[0][0], both[1][0]] : [both[0][0]]))[0]
        {{- end }}
    # As Run::in_state and Run::compare_entries in src/pod/run.rs.
    - name: runs
      expression: |-
        variables.entries.map(entries, entries.map(e, {
          'rank': dyn(has(e.state.terminated) ? [e.state.terminated].map(exit,
            {{- include "guard.exitRank" . | nindent 12 }})[0] : -1),
          'running': dyn(has(e.state.running)),
          'exit': dyn(e.state.?terminated.orValue(dyn({}))),
          'last': dyn(e.?lastState.?terminated.orValue(dyn({}))),
          'id': dyn(e.state.?terminated.?containerID.orValue(e.?containerID.orValue(''))),
          'count': dyn(e.restartCount > 0 && has(e.state.terminated) && e.state.terminated.exitCode == 137
            && e.state.terminated.?reason.orValue('') in ['ContainerStatusUnknown', 'RestartingAllContainers']
            && e.state.terminated.?startedAt.orValue(null) == null ? e.restartCount - 1 : e.restartCount),
          'start': dyn([e.state.?terminated.or(e.state.?running).?startedAt.orValue(dyn(''))].map(time, time == null ? dyn('') : time)[0])
        }))
    - name: changes
      expression: |-
        variables.runs.filter(r, size(r) == 2 && (r[0].rank == 2 || !variables.isWitnessed)).map(r,
          [r[1].id != '' && r[1].start != ''].map(isNamed, [isNamed && r[1].id == r[0].id && r[1].start == r[0].start].map(isAlike,
            [r[1].start != '' && r[1].start < r[0].start && r[1].count < r[0].count
              || isNamed && !isAlike && r[1].start <= r[0].start && r[0].last.?containerID.orValue('') == r[1].id
                && r[0].last.?startedAt.orValue(dyn('')) == r[1].start].map(older, {
              'was': dyn(r[0]),
              'is': dyn(r[1]),
              'older': dyn(older),
              'sameRun': dyn(older || isAlike && r[1].id.matches('^(containerd|cri-o|docker)://')
                || !(r[0].id != '' && r[1].id != '' && r[0].id != r[1].id
                  || r[0].start != '' && r[0].start < r[1].start
                  || r[1].count > r[0].count))
            })[0])[0])[0])
  validations:
    {{- range $rule, $expression := include "guard.violations" . | fromYaml }}
    {{- if has $rule $policy.enforced }}
    - reason: Forbidden
      message: >-
        pod-status-guard's backstop: this write to a finished pod breaks {{ $rule }}. If the guard is down,
        it repairs the write once it is back. To opt out, label the namespace pod-status-guard.io/ignore=true
      expression: |-
        {{- $applies := eq $rule "interruption-failed" | ternary "variables.isFinished && (variables.isDeniable || variables.isWithinHold)" "variables.isDeniable" }}
        {{- print "!(" $applies "\n&& (" $expression "))" | nindent 8 }}
    {{- end }}
    {{- end }}
    {{- /* Without cause-stated the guard states no verdict, and this would hold pods while it is up. */}}
    {{- if and (has "interruption-failed" $policy.enforced) $policy.statesCause }}
    - reason: Forbidden
      message: >-
        pod-status-guard's backstop: this pod was stopped, and the guard has not said whether its work had ended.
        Its success is held until the guard answers, or until five minutes after its last exit
      expression: |-
        !(!variables.isFinished && oldObject.spec.restartPolicy != 'Always'
        && [variables.metadata.?annotations[?'pod-status-guard.io/fail-if-interrupted'].orValue('')].exists(choice, choice == 'true'
          {{- with $policy.optedIn }} || choice != 'false' && request.namespace in {{ toJson . }}{{ end }})
        && !variables.new.?conditions.orValue([]).exists(c, c.type == 'pod-status-guard.io/Interrupted')
        && variables.isWithinHold)
    {{- end }}
    {{- /* Rendered even when it has nothing to do, so that `kubectl apply` replaces one that denies. */}}
    {{- if not $policy.enforced }}
    - expression: "true"
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ $metadata }}
spec:
  policyName: {{ include "guard.name" . }}-backstop
  validationActions: [{{ empty $policy.enforced | ternary "Audit" "Deny" }}]
{{- end }}

{{- define "guard.violations" -}}
interruption-failed: |-
  variables.old.phase == 'Failed' && variables.phase in ['Succeeded', 'Failed']
    && variables.old.?message.orValue('').startsWith('pod-status-guard failed this pod because it was interrupted. It exited with 0, but its work may not be done.')
    && ['phase', 'reason', 'message'].exists(field, variables.new[?field] != variables.old[?field])
phase-reverted: "!(variables.phase in ['Succeeded', 'Failed'])"
phase-flipped: variables.phase in ['Succeeded', 'Failed'] && variables.phase != variables.old.phase
reason-lost: variables.phase == variables.old.phase && has(variables.old.reason) && variables.new.?reason != variables.old.?reason
disruption-dropped: variables.holds[0] == [true, false]
ready-after-finish: variables.holds[1] == [false, true] || variables.holds[2] == [false, true]
exit-dropped: variables.entries.exists(entries, size(entries) == 1)
exit-overwritten: variables.changes.exists(c, c.is.rank == -1 && (!c.is.running || c.was.rank == 2 && c.sameRun))
exit-replaced: |-
  variables.changes.exists(c, c.is.rank >= 0 && !(c.was.id.startsWith('aci://') && c.was.exit.exitCode == 0 && c.is.rank == 2)
    && (c.was.rank == 2 && c.is.rank == 0 || c.sameRun && (c.is.rank < c.was.rank || c.was.rank == 2 && (c.older
      || c.is.exit.exitCode != c.was.exit.exitCode
      || c.was.exit.?reason.orValue('') == 'OOMKilled' && c.is.exit.?reason.orValue('') != 'OOMKilled'))))
message-lost: |-
  !variables.isWitnessed && variables.changes.exists(c, c.was.rank == 2 && c.is.rank == 2 && c.sameRun && !c.older
    && c.is.exit.exitCode == c.was.exit.exitCode
    && (c.was.exit.?reason.orValue('') != 'OOMKilled' || c.is.exit.?reason.orValue('') == 'OOMKilled')
    && has(c.was.exit.message) && !c.was.exit.message.contains('Error on reading termination ')
    && (!has(c.is.exit.message) || c.is.exit.message.matches('(^|: )Error on reading termination (message|log)')
      && !c.is.exit.message.contains(c.was.exit.message)))
{{- end -}}
