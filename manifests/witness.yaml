# Rendered from manifests/chart by scripts/render-manifests. For Kubernetes 1.30 and later.
---
apiVersion: v1
kind: Namespace
metadata:
  name: "pod-status-guard-witness"
  labels:
    pod-security.kubernetes.io/enforce: privileged
    pod-status-guard.io/ignore: "true"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: pod-status-guard-witness
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events]}
  matchConditions:
    - name: is-the-witness
      expression: request.userInfo.?username.orValue('').matches('^system:serviceaccount:[^:]+:pod-status-guard-witness$')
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
                || [o.state.terminated].all(exit, 
                  (exit.?reason.orValue('') + '/' + string(exit.exitCode) in ['ContainerStatusUnknown/137',
                      'RestartingAllContainers/137', 'Unknown/255', 'NotFound/-137', 'NotFound/0', 'Terminated/0']
                    || exit.exitCode == -1 && exit.?reason.orValue('') == 'Error' && !exit.?containerID.orValue('').matches('^(containerd|docker)://') ? 0
                  : exit.exitCode == 0 && exit.?reason.orValue('') == 'Completed'
                    && (exit.?message.orValue('') == "Exit code inferred by pod-status-guard from the pod's Succeeded phase"
                      || exit.?message.orValue('').startsWith('Unable to get init container status from container runtime')) ? 1 : 2) < 2)))))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: pod-status-guard-witness
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
spec:
  policyName: pod-status-guard-witness
  validationActions: [Deny]
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: pod-status-guard-witness
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
  namespace: "pod-status-guard-witness"
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pod-status-guard-witness
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
  namespace: "pod-status-guard-witness"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pod-status-guard-witness
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pod-status-guard-witness
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: pod-status-guard-witness
subjects:
  - kind: ServiceAccount
    name: pod-status-guard-witness
    namespace: "pod-status-guard-witness"
---
apiVersion: v1
kind: Service
metadata:
  name: pod-status-guard-witness
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
  namespace: "pod-status-guard-witness"
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: pod-status-guard
    app.kubernetes.io/instance: "pod-status-guard"
    app.kubernetes.io/component: witness
  ports:
    - {name: admin, port: 9090, targetPort: admin}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pod-status-guard-witness
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
  namespace: "pod-status-guard-witness"
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels:
      app.kubernetes.io/name: pod-status-guard
      app.kubernetes.io/instance: "pod-status-guard"
      app.kubernetes.io/component: witness
  template:
    metadata:
      labels:
        app.kubernetes.io/component: witness
        app.kubernetes.io/instance: pod-status-guard
        app.kubernetes.io/name: pod-status-guard
    spec:
      serviceAccountName: pod-status-guard-witness
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 10
      enableServiceLinks: false
      securityContext:
        runAsUser: 0
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
      containers:
        - name: witness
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
              memory: 64Mi
            requests:
              cpu: 5m
              memory: 16Mi
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          livenessProbe:
            httpGet: {path: /livez, port: admin}
            timeoutSeconds: 3
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          args:
            - witness
            - --admin-listen=[::]:9090
            - --node-name=$(NODE_NAME)
            - --host-root=/host
          ports:
            - {name: admin, containerPort: 9090}
          volumeMounts:
            - {name: runtime, mountPath: "/host/run", readOnly: true, mountPropagation: HostToContainer}
      volumes:
        - name: runtime
          hostPath: {path: "/run", type: Directory}
