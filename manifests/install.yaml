# Rendered from manifests/chart by scripts/render-manifests. For Kubernetes 1.30 and later.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: pod-status-guard
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
value: 1000000
description: Above ordinary workloads, whose status writes wait for the guard.
---
apiVersion: v1
kind: Namespace
metadata:
  name: "pod-status-guard"
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-status-guard.io/ignore: "true"
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pod-status-guard
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
  namespace: "pod-status-guard"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: pod-status-guard
      app.kubernetes.io/instance: "pod-status-guard"
      app.kubernetes.io/component: webhook
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pod-status-guard
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
  namespace: "pod-status-guard"
automountServiceAccountToken: true
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pod-status-guard
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [pod-status-guard]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pod-status-guard
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: pod-status-guard
subjects:
  - kind: ServiceAccount
    name: pod-status-guard
    namespace: "pod-status-guard"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pod-status-guard
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
  namespace: "pod-status-guard"
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [pod-status-guard-ca]
    verbs: [get, update]
  # Kubernetes cannot narrow create by name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pod-status-guard
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
  namespace: "pod-status-guard"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: pod-status-guard
subjects:
  - kind: ServiceAccount
    name: pod-status-guard
    namespace: "pod-status-guard"
---
apiVersion: v1
kind: Service
metadata:
  name: pod-status-guard
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
  namespace: "pod-status-guard"
spec:
  selector:
    app.kubernetes.io/name: pod-status-guard
    app.kubernetes.io/instance: "pod-status-guard"
    app.kubernetes.io/component: webhook
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: admin, port: 9090, targetPort: admin}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pod-status-guard
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
  namespace: "pod-status-guard"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: pod-status-guard
      app.kubernetes.io/instance: "pod-status-guard"
      app.kubernetes.io/component: webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/component: webhook
        app.kubernetes.io/instance: pod-status-guard
        app.kubernetes.io/name: pod-status-guard
    spec:
      serviceAccountName: pod-status-guard
      priorityClassName: pod-status-guard
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: pod-status-guard
              app.kubernetes.io/instance: "pod-status-guard"
              app.kubernetes.io/component: webhook
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: pod-status-guard
              app.kubernetes.io/instance: "pod-status-guard"
              app.kubernetes.io/component: webhook
      containers:
        - name: guard
          image: "pod-status-guard:0.4.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 10m
              memory: 32Mi
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 1
            timeoutSeconds: 1
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /livez, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 4
            terminationGracePeriodSeconds: 1
          args:
            - serve
            - --listen=[::]:9443
            - --admin-listen=[::]:9090
            - --mode=repair
            - --events
            - --tls-secret=pod-status-guard-ca
            - --registration=pod-status-guard
            - --tls-name=pod-status-guard.pod-status-guard.svc
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: admin, containerPort: 9090}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: pod-status-guard
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
  annotations:
    # AKS otherwise rewrites the selectors.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: mutate.pod-status-guard.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 2
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: pod-status-guard
        namespace: "pod-status-guard"
        port: 443
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods/status]
        scope: Namespaced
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
      - name: may-break-a-rule
        expression: |-
          has(oldObject.status.phase) && oldObject.status.phase in ['Succeeded', 'Failed']
          || (has(oldObject.metadata.deletionTimestamp) || has(object.status.phase) && object.status.phase in ['Succeeded', 'Failed'])
            && !([oldObject.status, object.status].all(s, !has(s.conditions)
                || s.conditions.all(c, !(c.type in ['DisruptionTarget', 'pod-status-guard.io/ExitWitnessed'])))
              && !has(oldObject.status.ephemeralContainerStatuses) && !has(object.status.ephemeralContainerStatuses)
              && has(oldObject.status.containerStatuses) && has(object.status.containerStatuses)
              && oldObject.status.containerStatuses == object.status.containerStatuses
              && has(oldObject.status.initContainerStatuses) == has(object.status.initContainerStatuses)
              && (!has(object.status.initContainerStatuses) || oldObject.status.initContainerStatuses == object.status.initContainerStatuses)
              && (!(has(object.status.phase) && object.status.phase in ['Succeeded', 'Failed'])
                || (object.status.containerStatuses + (has(object.status.initContainerStatuses) ? object.status.initContainerStatuses : [])).all(s,
                  has(s.state.terminated) && !has(s.state.terminated.message) && !(has(s.containerID) && s.containerID.startsWith('aci://')))
                  && !(has(oldObject.metadata.annotations) && ['pod-status-guard.io/cause-conditions', 'pod-status-guard.io/fail-if-interrupted'].exists(key,
                    key in oldObject.metadata.annotations))
                  && !(object.status.phase == 'Succeeded' && has(oldObject.metadata.finalizers) && 'batch.kubernetes.io/job-tracking' in oldObject.metadata.finalizers
                    && (has(oldObject.metadata.deletionTimestamp) || has(oldObject.status.reason) || has(object.status.reason)))))
          || has(oldObject.metadata.annotations) && 'pod-status-guard.io/corrections' in oldObject.metadata.annotations
            && !(has(object.metadata.annotations) && 'pod-status-guard.io/corrections' in object.metadata.annotations
              && object.metadata.annotations['pod-status-guard.io/corrections'] == oldObject.metadata.annotations['pod-status-guard.io/corrections'])
          || has(oldObject.status.containerStatuses) && oldObject.status.containerStatuses.exists(s, has(s.state.terminated)
            && (size(oldObject.status.containerStatuses) > 32
              || !(has(object.status.containerStatuses) && size(object.status.containerStatuses) <= 32
                && object.status.containerStatuses.exists(n, n.name == s.name && n.state == s.state && n.restartCount == s.restartCount
                  && (has(n.containerID) ? n.containerID : '') == (has(s.containerID) ? s.containerID : '')))
                && !(has(oldObject.spec.containers) && size(oldObject.spec.containers) <= 32 && oldObject.spec.containers.exists(c, c.name == s.name
                  && ((has(c.restartPolicy) ? c.restartPolicy : oldObject.spec.restartPolicy)
                      in (s.state.terminated.exitCode == 0 ? ['Always'] : ['Always', 'OnFailure'])
                    || has(c.restartPolicyRules) && c.restartPolicyRules.exists(r, has(r.exitCodes) && has(r.exitCodes.operator)
                      && (has(r.exitCodes.values) && s.state.terminated.exitCode in r.exitCodes.values) == (r.exitCodes.operator == 'In')))))))
          || has(oldObject.status.initContainerStatuses) && oldObject.status.initContainerStatuses.exists(s, has(s.state.terminated)
            && (size(oldObject.status.initContainerStatuses) > 32
              || !(has(object.status.initContainerStatuses) && size(object.status.initContainerStatuses) <= 32
                && object.status.initContainerStatuses.exists(n, n.name == s.name && n.state == s.state && n.restartCount == s.restartCount
                  && (has(n.containerID) ? n.containerID : '') == (has(s.containerID) ? s.containerID : '')))
                && !(has(oldObject.spec.initContainers) && size(oldObject.spec.initContainers) <= 32 && oldObject.spec.initContainers.exists(c, c.name == s.name
                  && ((has(c.restartPolicy) ? c.restartPolicy : oldObject.spec.restartPolicy)
                      in (s.state.terminated.exitCode == 0 ? ['Always'] : ['Always', 'OnFailure'])
                    || has(c.restartPolicyRules) && c.restartPolicyRules.exists(r, has(r.exitCodes) && has(r.exitCodes.operator)
                      && (has(r.exitCodes.values) && s.state.terminated.exitCode in r.exitCodes.values) == (r.exitCodes.operator == 'In')))))))
          || has(oldObject.status.ephemeralContainerStatuses) && oldObject.status.ephemeralContainerStatuses.exists(s, has(s.state.terminated)
            && (size(oldObject.status.ephemeralContainerStatuses) > 32
              || !(has(object.status.ephemeralContainerStatuses) && size(object.status.ephemeralContainerStatuses) <= 32
                && object.status.ephemeralContainerStatuses.exists(n, n.name == s.name && n.state == s.state && n.restartCount == s.restartCount
                  && (has(n.containerID) ? n.containerID : '') == (has(s.containerID) ? s.containerID : '')))))
          || has(object.status.initContainerStatuses) && has(oldObject.status.initContainerStatuses)
            && size(oldObject.status.initContainerStatuses) <= 32
            && oldObject.status.initContainerStatuses.exists(s, has(s.state.terminated) && has(s.containerID)
              && object.status.initContainerStatuses.exists(n, has(n.state.running) && has(n.containerID) && n.containerID == s.containerID))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: pod-status-guard
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
  annotations:
    # AKS otherwise rewrites the selectors.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: validate.pod-status-guard.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service:
        name: pod-status-guard
        namespace: "pod-status-guard"
        port: 443
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods/status]
        scope: Namespaced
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
          has(oldObject.status.phase) && oldObject.status.phase in ['Succeeded', 'Failed']
          && !has(oldObject.metadata.deletionTimestamp)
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
kind: ValidatingAdmissionPolicy
metadata:
  name: pod-status-guard-webhook
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
        resourceNames: [pod-status-guard]
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}
  matchConditions:
    - name: is-the-guard
      expression: request.userInfo.?username.orValue('').matches('^system:serviceaccount:[^:]+:pod-status-guard$')
  variables:
    - {name: isSecret, expression: "request.resource.resource == 'secrets'"}
    - {name: old, expression: dyn(oldObject)}
    - {name: new, expression: dyn(object)}
    - {name: both, expression: "[[variables.old, variables.new], [variables.new, variables.old]]"}
    # Each webhook with its namesake on the other side, in both directions.
    - name: hooks
      expression: |-
        variables.old.?webhooks.orValue([]).map(h, [h, variables.new.webhooks.filter(n, n.name == h.name)[0]])
          .map(pair, [pair, [pair[1], pair[0]]])
    - {name: path, expression: "'/' + (request.resource.resource.startsWith('mutating') ? 'mutate' : 'validate') + '/[0-9a-f]+$'"}
  validations:
    - message: the guard may write only its own CA Secret
      reason: Forbidden
      expression: |-
        !variables.isSecret || variables.new.metadata.name == 'pod-status-guard-ca' && variables.new.?type.orValue('Opaque') == 'Opaque'
    - message: the guard may change only caBundle and the secret path of its registrations
      reason: Forbidden
      expression: |-
        variables.isSecret || size(variables.old.?webhooks.orValue([])) == size(variables.new.?webhooks.orValue([]))
        && variables.both.all(o, o[0].metadata.all(key, key in ['managedFields', 'resourceVersion', 'generation']
          || o[0].metadata[?key] == o[1].metadata[?key]))
        && variables.hooks.all(pairs, pairs.all(h, h[0].all(key, key == 'clientConfig' || h[0][?key] == h[1][?key])
          && h[0].clientConfig.?service.orValue({}).all(key, key == 'path' || h[0].clientConfig.service[?key] == h[1].clientConfig.?service[?key])
          && h[0].clientConfig.?url.orValue('').find('^https://[^/]+') == h[1].clientConfig.?url.orValue('').find('^https://[^/]+')))
        && variables.hooks.all(pairs, [pairs[0].map(h, h.clientConfig.?url.or(h.clientConfig.?service.?path).orValue(''))].all(called,
          called[0] == called[1] || called[1].matches('^(https://[^/]+)?' + variables.path)))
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: pod-status-guard-webhook
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
spec:
  policyName: pod-status-guard-webhook
  validationActions: [Deny]
