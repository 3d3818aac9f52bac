# Rendered from manifests/chart by scripts/render-manifests. For Kubernetes 1.28 and later.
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
