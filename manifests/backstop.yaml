# Rendered from manifests/chart by scripts/render-manifests. For Kubernetes 1.30 and later.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: pod-status-guard-backstop
  labels:
    app.kubernetes.io/component: backstop
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
spec:
  # An expression that fails, or costs too much, denies nothing.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - pod-status-guard
        - kube-system
      - key: pod-status-guard.io/ignore
        operator: NotIn
        values:
        - "true"
    objectSelector:
      matchExpressions:
      - key: pod-status-guard.io/ignore
        operator: NotIn
        values:
        - "true"
  matchConditions:
    - name: may-be-denied
      expression: |-
        (has(oldObject.status.phase) && oldObject.status.phase in ['Succeeded', 'Failed']
          ? !has(oldObject.metadata.deletionTimestamp) || has(oldObject.status.message)
          : has(object.status.phase) && object.status.phase == 'Succeeded')
        && !oldObject.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue()
        && oldObject.metadata.?labels[?'pod-status-guard.io/ignore'].orValue('') != 'true'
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
        [[variables.old, variables.new].map(status, status.?initContainerStatuses.orValue([]))].map(lists,
          size(lists[0]) > 32 || size(lists[1]) > 32 || lists[0] == lists[1] ? [] : dyn(oldObject.spec).?initContainers.orValue([]).map(c,
            lists.map(list, list.filter(e, e.name == c.name))).filter(both, size(both[0]) > 0 && has(both[0][0].state.terminated))
            .map(both, size(both[1]) > 0 ? [both[0][0], both[1][0]] : [both[0][0]]))[0]
        + [[variables.old, variables.new].map(status, status.?containerStatuses.orValue([]))].map(lists,
          size(lists[0]) > 32 || size(lists[1]) > 32 || lists[0] == lists[1] ? [] : dyn(oldObject.spec).?containers.orValue([]).map(c,
            lists.map(list, list.filter(e, e.name == c.name))).filter(both, size(both[0]) > 0 && has(both[0][0].state.terminated))
            .map(both, size(both[1]) > 0 ? [both[0][0], both[1][0]] : [both[0][0]]))[0]
        + [[variables.old, variables.new].map(status, status.?ephemeralContainerStatuses.orValue([]))].map(lists,
          size(lists[0]) > 32 || size(lists[1]) > 32 || lists[0] == lists[1] ? [] : dyn(oldObject.spec).?ephemeralContainers.orValue([]).map(c,
            lists.map(list, list.filter(e, e.name == c.name))).filter(both, size(both[0]) > 0 && has(both[0][0].state.terminated))
            .map(both, size(both[1]) > 0 ? [both[0][0], both[1][0]] : [both[0][0]]))[0]
    # As Run::in_state and Run::compare_entries in src/pod/run.rs.
    - name: runs
      expression: |-
        variables.entries.map(entries, entries.map(e, {
          'rank': dyn(has(e.state.terminated) ? [e.state.terminated].map(exit,
            (exit.?reason.orValue('') + '/' + string(exit.exitCode) in ['ContainerStatusUnknown/137',
                'RestartingAllContainers/137', 'Unknown/255', 'NotFound/-137', 'NotFound/0', 'Terminated/0']
              || exit.exitCode == -1 && exit.?reason.orValue('') == 'Error' && !exit.?containerID.orValue('').matches('^(containerd|docker)://') ? 0
            : exit.exitCode == 0 && exit.?reason.orValue('') == 'Completed'
              && (exit.?message.orValue('') == "Exit code inferred by pod-status-guard from the pod's Succeeded phase"
                || exit.?message.orValue('').startsWith('Unable to get init container status from container runtime')) ? 1 : 2))[0] : -1),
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
    - reason: Forbidden
      message: >-
        pod-status-guard's backstop: this write to a finished pod breaks disruption-dropped. If the guard is down,
        it repairs the write once it is back. To opt out, label the namespace pod-status-guard.io/ignore=true
      expression: |-
        !(variables.isDeniable
        && (variables.holds[0] == [true, false]))
    - reason: Forbidden
      message: >-
        pod-status-guard's backstop: this write to a finished pod breaks exit-dropped. If the guard is down,
        it repairs the write once it is back. To opt out, label the namespace pod-status-guard.io/ignore=true
      expression: |-
        !(variables.isDeniable
        && (variables.entries.exists(entries, size(entries) == 1)))
    - reason: Forbidden
      message: >-
        pod-status-guard's backstop: this write to a finished pod breaks exit-overwritten. If the guard is down,
        it repairs the write once it is back. To opt out, label the namespace pod-status-guard.io/ignore=true
      expression: |-
        !(variables.isDeniable
        && (variables.changes.exists(c, c.is.rank == -1 && (!c.is.running || c.was.rank == 2 && c.sameRun))))
    - reason: Forbidden
      message: >-
        pod-status-guard's backstop: this write to a finished pod breaks exit-replaced. If the guard is down,
        it repairs the write once it is back. To opt out, label the namespace pod-status-guard.io/ignore=true
      expression: |-
        !(variables.isDeniable
        && (variables.changes.exists(c, c.is.rank >= 0 && !(c.was.id.startsWith('aci://') && c.was.exit.exitCode == 0 && c.is.rank == 2)
          && (c.was.rank == 2 && c.is.rank == 0 || c.sameRun && (c.is.rank < c.was.rank || c.was.rank == 2 && (c.older
            || c.is.exit.exitCode != c.was.exit.exitCode
            || c.was.exit.?reason.orValue('') == 'OOMKilled' && c.is.exit.?reason.orValue('') != 'OOMKilled'))))))
    - reason: Forbidden
      message: >-
        pod-status-guard's backstop: this write to a finished pod breaks interruption-failed. If the guard is down,
        it repairs the write once it is back. To opt out, label the namespace pod-status-guard.io/ignore=true
      expression: |-
        !(variables.isFinished && (variables.isDeniable || variables.isWithinHold)
        && (variables.old.phase == 'Failed' && variables.phase in ['Succeeded', 'Failed']
          && variables.old.?message.orValue('').startsWith('pod-status-guard failed this pod because it was interrupted. It exited with 0, but its work may not be done.')
          && ['phase', 'reason', 'message'].exists(field, variables.new[?field] != variables.old[?field])))
    - reason: Forbidden
      message: >-
        pod-status-guard's backstop: this write to a finished pod breaks message-lost. If the guard is down,
        it repairs the write once it is back. To opt out, label the namespace pod-status-guard.io/ignore=true
      expression: |-
        !(variables.isDeniable
        && (!variables.isWitnessed && variables.changes.exists(c, c.was.rank == 2 && c.is.rank == 2 && c.sameRun && !c.older
          && c.is.exit.exitCode == c.was.exit.exitCode
          && (c.was.exit.?reason.orValue('') != 'OOMKilled' || c.is.exit.?reason.orValue('') == 'OOMKilled')
          && has(c.was.exit.message) && !c.was.exit.message.contains('Error on reading termination ')
          && (!has(c.is.exit.message) || c.is.exit.message.matches('(^|: )Error on reading termination (message|log)')
            && !c.is.exit.message.contains(c.was.exit.message)))))
    - reason: Forbidden
      message: >-
        pod-status-guard's backstop: this write to a finished pod breaks phase-flipped. If the guard is down,
        it repairs the write once it is back. To opt out, label the namespace pod-status-guard.io/ignore=true
      expression: |-
        !(variables.isDeniable
        && (variables.phase in ['Succeeded', 'Failed'] && variables.phase != variables.old.phase))
    - reason: Forbidden
      message: >-
        pod-status-guard's backstop: this write to a finished pod breaks phase-reverted. If the guard is down,
        it repairs the write once it is back. To opt out, label the namespace pod-status-guard.io/ignore=true
      expression: |-
        !(variables.isDeniable
        && (!(variables.phase in ['Succeeded', 'Failed'])))
    - reason: Forbidden
      message: >-
        pod-status-guard's backstop: this write to a finished pod breaks ready-after-finish. If the guard is down,
        it repairs the write once it is back. To opt out, label the namespace pod-status-guard.io/ignore=true
      expression: |-
        !(variables.isDeniable
        && (variables.holds[1] == [false, true] || variables.holds[2] == [false, true]))
    - reason: Forbidden
      message: >-
        pod-status-guard's backstop: this write to a finished pod breaks reason-lost. If the guard is down,
        it repairs the write once it is back. To opt out, label the namespace pod-status-guard.io/ignore=true
      expression: |-
        !(variables.isDeniable
        && (variables.phase == variables.old.phase && has(variables.old.reason) && variables.new.?reason != variables.old.?reason))
    - reason: Forbidden
      message: >-
        pod-status-guard's backstop: this pod was stopped, and the guard has not said whether its work had ended.
        Its success is held until the guard answers, or until five minutes after its last exit
      expression: |-
        !(!variables.isFinished && oldObject.spec.restartPolicy != 'Always'
        && [variables.metadata.?annotations[?'pod-status-guard.io/fail-if-interrupted'].orValue('')].exists(choice, choice == 'true')
        && !variables.new.?conditions.orValue([]).exists(c, c.type == 'pod-status-guard.io/Interrupted')
        && variables.isWithinHold)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: pod-status-guard-backstop
  labels:
    app.kubernetes.io/component: backstop
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
spec:
  policyName: pod-status-guard-backstop
  validationActions: [Deny]
