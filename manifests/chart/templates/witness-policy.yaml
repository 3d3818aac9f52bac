{{- include "guard.checkValues" . }}
{{- /* The right to patch pods/status also reaches labels, annotations and finalizers, on every node. */}}
{{- if and .Values.witness.enabled (include "guard.hasPolicies" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "guard.clusterMetadata" (list . "-witness") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events]}
  matchConditions:
    - name: is-the-witness
      expression: {{ include "guard.isAccount" (list . "-witness") }}
  variables:
    - {name: node, expression: "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([''])[0]"}
    - {name: isEvent, expression: "request.resource.resource == 'events'"}
    - {name: old, expression: dyn(oldObject)}
    - {name: new, expression: dyn(object)}
    - {name: lists, expression: "['initContainerStatuses', 'containerStatuses', 'ephemeralContainerStatuses']"}
    - name: changedLists
      expression: variables.lists.filter(l, variables.new.status[?l] != variables.old.status[?l])
  validations:
    - message: the witness may act only for the node that its token is bound to
      reason: Forbidden
      expression: |-
        variables.node != ''
        && variables.node == (variables.isEvent ? variables.new.?source.?host : variables.old.spec.?nodeName).orValue('')
    - message: the witness may create only ExitWitnessed Events
      reason: Forbidden
      expression: "!variables.isEvent || variables.new.?reason.orValue('') == 'ExitWitnessed'"
    # The policy sees the write after /mutate, which may have added an exit and its annotation.
    - message: the witness may not change a pod's metadata
      reason: Forbidden
      expression: |-
        variables.isEvent || [[variables.old.metadata, variables.new.metadata], [variables.new.metadata, variables.old.metadata]].all(m,
          m[0].all(key, key in ['managedFields', 'resourceVersion', 'annotations'] || m[0][?key] == m[1][?key])
          && m[0].?annotations.orValue({}).all(key, m[0].annotations[?key] == m[1].?annotations[?key]
            || key == 'pod-status-guard.io/corrections' && size(variables.changedLists) > 0))
    - message: the witness may write only its own condition
      reason: Forbidden
      expression: |-
        variables.isEvent || [[variables.old.status, variables.new.status], [variables.new.status, variables.old.status]].all(s,
          s[0].all(key, key == 'conditions' || key in variables.lists || s[0][?key] == s[1][?key])
          && s[0].?conditions.orValue([]).all(c, c.type == 'pod-status-guard.io/ExitWitnessed' || c in s[1].?conditions.orValue([])))
    - message: the witness may only give an exit to a container of an ending pod that is not running
      reason: Forbidden
      expression: |-
        variables.isEvent || variables.changedLists.all(l,
          (has(variables.old.metadata.deletionTimestamp) || variables.old.status.phase in ['Succeeded', 'Failed'])
          && variables.old.status[l].map(e, e.name) == variables.new.status[l].map(e, e.name)
          && variables.new.status[l].all(n, n in variables.old.status[l] || has(n.state.terminated)
            && variables.old.status[l].exists(o, o.name == n.name && !has(o.state.running)
              && size(o) == size(n) && o.all(key, key == 'state' || o[?key] == n[?key])
              && (!has(o.state.terminated) || o.state.terminated.exitCode == n.state.terminated.exitCode
                || [o.state.terminated].all(exit, {{ include "guard.exitRank" . | nindent 18 }} < 2)))))
---
{{ include "guard.policyBinding" (list . "-witness") }}
{{- end }}
