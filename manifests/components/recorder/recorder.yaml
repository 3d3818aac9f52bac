# Rendered from manifests/chart by scripts/render-manifests. For Kubernetes 1.28 and later.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pod-status-guard-recorder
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
      app.kubernetes.io/component: recorder
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pod-status-guard-recorder
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
  namespace: "pod-status-guard"
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: podexits.pod-status-guard.io
spec:
  group: pod-status-guard.io
  names:
    kind: PodExit
    plural: podexits
    singular: podexit
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pod.name
      name: Pod
      type: string
    - jsonPath: .spec.result
      name: Result
      type: string
    - jsonPath: .spec.cause
      name: Cause
      type: string
    - jsonPath: .spec.exitCode
      name: Exit Code
      type: integer
    - jsonPath: .spec.exit
      name: Exit
      type: string
    - jsonPath: .spec.node
      name: Node
      type: string
    - jsonPath: .spec.endedAt
      name: Age
      type: date
    - jsonPath: .spec.container
      name: Container
      priority: 1
      type: string
    - jsonPath: .spec.detail
      name: Detail
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: How a pod ended, kept after the pod is gone.
        properties:
          spec:
            description: How a pod ended, kept after the pod is gone.
            properties:
              cause:
                description: 'Why the pod ended: the first thing that doomed its work.'
                enum:
                - Completed
                - Error
                - OutOfMemory
                - CouldNotStart
                - Deadline
                - Evicted
                - Preempted
                - NodeLost
                - Rejected
                - Deleted
                - Unknown
                type: string
              container:
                description: The container whose exit, or failure to start, the result
                  and exitCode are about.
                nullable: true
                type: string
              containers:
                description: How each container ended. At most 100, with those that
                  did not succeed kept first.
                items:
                  description: How a container's latest run ended, with the history
                    of its runs.
                  properties:
                    clockLagSeconds:
                      description: How many seconds the node's clock was behind the
                        API server's at most, when this run ended. Only for a pod
                        that was stopped.
                      format: uint32
                      minimum: 0
                      nullable: true
                      type: integer
                    containerID:
                      description: The runtime's ID for this run.
                      nullable: true
                      type: string
                    exit:
                      description: Whether exitCode was reported (Real), was inferred
                        from what followed, or is not known.
                      enum:
                      - Unknown
                      - Inferred
                      - Real
                      type: string
                    exitCode:
                      description: Absent if it is not known. A placeholder's 137
                        is never shown here.
                      format: int32
                      nullable: true
                      type: integer
                    exitedFirst:
                      description: Whether this exit was already in the pod's status
                        when the pod was deleted or marked finished. Absent if that
                        was not seen.
                      nullable: true
                      type: boolean
                    finishedAt:
                      description: When this run ended.
                      format: date-time
                      nullable: true
                      type: string
                    inContainerSet:
                      description: It belongs to an Argo containerSet, so it does
                        work and is no sidecar.
                      type: boolean
                    lastRealExit:
                      description: 'Beside an exit that is not real: the last one
                        that was, which may be an earlier run''s.'
                      nullable: true
                      properties:
                        exitCode:
                          description: The code that it exited with.
                          format: int32
                          type: integer
                        finishedAt:
                          description: When it exited.
                          format: date-time
                          nullable: true
                          type: string
                        reason:
                          description: The reason of the exit.
                          nullable: true
                          type: string
                      required:
                      - exitCode
                      type: object
                    mayRestart:
                      description: The restart policy allowed another run after this
                        one.
                      type: boolean
                    memoryLimit:
                      description: 'The memory limit that was in force, such as 64Mi:
                        the container''s own, or else its pod''s. Only with oomKilled,
                        and absent if it had none.'
                      nullable: true
                      type: string
                    message:
                      description: The message that came with that reason, or the
                        runtime's error if the container could not start. At most
                        1,024 bytes.
                      nullable: true
                      type: string
                    name:
                      description: The container's name.
                      type: string
                    oomKilled:
                      description: Some run of this container had a process killed
                        for lack of memory.
                      type: boolean
                    probeThresholdOfOne:
                      description: Its liveness or startup probe has a failureThreshold
                        of 1, so one Unhealthy Event can explain a kill.
                      type: boolean
                    reason:
                      description: The reason of the exit, or of the wait that the
                        container ended in.
                      nullable: true
                      type: string
                    restartCount:
                      description: How many runs came before this one.
                      format: int32
                      type: integer
                    role:
                      description: What the container is for. The exits of sidecars
                        and ephemeral containers do not decide a pod's phase.
                      enum:
                      - Init
                      - Sidecar
                      - Regular
                      - Ephemeral
                      type: string
                    runs:
                      description: The first run that failed and the latest five,
                        oldest first, of those whose real exit was seen.
                      items:
                        description: One run of a container that has ended.
                        properties:
                          containerID:
                            description: The runtime's ID for this run.
                            nullable: true
                            type: string
                          exitCode:
                            description: The code that it exited with.
                            format: int32
                            type: integer
                          finishedAt:
                            description: When it ended.
                            format: date-time
                            nullable: true
                            type: string
                          reason:
                            description: The reason of the exit, such as Error or
                              OOMKilled.
                            nullable: true
                            type: string
                          restartCount:
                            description: How many runs came before this one.
                            format: int32
                            type: integer
                          startedAt:
                            description: When it started.
                            format: date-time
                            nullable: true
                            type: string
                        required:
                        - exitCode
                        - restartCount
                        type: object
                      type: array
                    runsNotSeen:
                      description: How many runs ended without their exit being seen,
                        going by the restart count.
                      format: uint32
                      minimum: 0
                      type: integer
                    runsOmitted:
                      description: How many more runs were seen than are listed.
                      format: uint32
                      minimum: 0
                      type: integer
                    source:
                      description: 'Where an exit came from that the pod''s status
                        lacked: Witness for the container runtime, or Guard for the
                        guard''s Event.'
                      nullable: true
                      type: string
                    started:
                      description: This run is known to have started, although not
                        when.
                      type: boolean
                    startedAt:
                      description: When this run started.
                      format: date-time
                      nullable: true
                      type: string
                    wroteMessage:
                      description: The container wrote the message itself. Any other
                        termination message can be the end of its log.
                      type: boolean
                  required:
                  - exit
                  - name
                  - restartCount
                  - role
                  type: object
                type: array
              corrections:
                description: What the webhook repaired in the pod's status.
                items:
                  description: One repair that the guard made to the pod's status.
                  properties:
                    container:
                      description: The container that it concerned, unless it concerned
                        the whole pod.
                      nullable: true
                      type: string
                    kept:
                      description: What was stored in its place.
                      nullable: true
                      type: string
                    rule:
                      description: The name of the rule that the write broke.
                      type: string
                    sent:
                      description: What the writer sent.
                      nullable: true
                      type: string
                    writer:
                      description: The user who sent the write.
                      nullable: true
                      type: string
                  required:
                  - rule
                  type: object
                type: array
              createdAt:
                description: When the pod was created.
                format: date-time
                nullable: true
                type: string
              deletionMayBeEarlier:
                description: The pod may have been deleted before deletionRequestedAt,
                  since a forced deletion moves that time.
                type: boolean
              deletionRequestedAt:
                description: When the pod's deletion was first asked for, unless the
                  pod had already finished.
                format: date-time
                nullable: true
                type: string
              detail:
                description: More about the cause, such as ImagePullFailed or LivenessProbeFailed.
                  Later releases may add values.
                nullable: true
                type: string
              disruptionTarget:
                description: The DisruptionTarget condition, unless it came after
                  the end.
                nullable: true
                properties:
                  message:
                    description: Their own explanation.
                    nullable: true
                    type: string
                  reason:
                    description: Who disrupted the pod, such as EvictionByEvictionAPI.
                    nullable: true
                    type: string
                  time:
                    description: When the condition was set.
                    format: date-time
                    nullable: true
                    type: string
                type: object
              endedAt:
                description: When the last container finished, or else the last time
                  that is known of the pod. Absent while the pod is live.
                format: date-time
                nullable: true
                type: string
              evictionEvent:
                description: The message of the kubelet's Evicted Event, in records
                  of earlier releases. It is now among the marks.
                nullable: true
                type: string
              exit:
                description: Whether exitCode was reported (Real), was inferred from
                  what followed, or is not known.
                enum:
                - Unknown
                - Inferred
                - Real
                type: string
              exitCode:
                description: The code of the container that decided the result. Absent
                  if it is not known.
                format: int32
                nullable: true
                type: integer
              falseEndings:
                description: How often the pod ran on after it had been called finished,
                  for no known reason or for its node's shutdown.
                format: uint32
                minimum: 0
                type: integer
              job:
                description: How the pod's Job ended. It is on the record of the pod
                  that explains that, and may be on others.
                nullable: true
                properties:
                  attempts:
                    description: How many of the Job's pods the outcome rests on.
                    format: uint32
                    minimum: 0
                    nullable: true
                    type: integer
                  completions:
                    description: How many of its pods had to succeed.
                    format: int32
                    type: integer
                  failedIndexes:
                    description: The indexes that failed for good, such as 0,3-5.
                      At most 1,024 bytes.
                    nullable: true
                    type: string
                  message:
                    description: The message that came with that reason.
                    nullable: true
                    type: string
                  outcome:
                    description: What became of the Job's work. Absent if that is
                      not known, and in records of earlier releases.
                    enum:
                    - Succeeded
                    - Recovered
                    - WorkLost
                    - Failed
                    - Interrupted
                    type: string
                  pod:
                    description: The name of the pod that explains the outcome, unless
                      that pod is not known.
                    nullable: true
                    type: string
                  reason:
                    description: The reason of that condition, such as BackoffLimitExceeded.
                    nullable: true
                    type: string
                  state:
                    description: The Job's final condition, or Deleted if it was deleted
                      before it had one.
                    enum:
                    - Complete
                    - Failed
                    - Deleted
                    type: string
                  succeeded:
                    description: How many the Job counted as succeeded.
                    format: int32
                    type: integer
                  time:
                    description: When the Job's end was decided.
                    format: date-time
                    nullable: true
                    type: string
                required:
                - completions
                - state
                - succeeded
                type: object
              mainContainer:
                description: The container that an annotation named as the one that
                  does the work.
                nullable: true
                type: string
              markedFinished:
                description: Someone wrote a finished phase while a container was
                  still running.
                type: boolean
              marks:
                description: 'What else was said about why the pod stopped or could
                  not start: Events, conditions and waiting reasons. At most 16.'
                items:
                  description: Something that a component said about a pod, and that
                    can explain its end.
                  properties:
                    container:
                      description: The container that it is about, unless it is about
                        the whole pod.
                      nullable: true
                      type: string
                    count:
                      description: The Event's count, if that is more than one.
                      format: uint32
                      minimum: 0
                      type: integer
                    kind:
                      description: 'Where it was said: in an Event, a condition, a
                        container''s waiting state, the pod''s status or its Job.'
                      enum:
                      - Event
                      - Condition
                      - Waiting
                      - Pod
                      - Job
                      type: string
                    lastTime:
                      description: When it was last said, if it was repeated.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: The message that came with that reason. At most
                        512 bytes.
                      nullable: true
                      type: string
                    reason:
                      description: The reason that was given.
                      type: string
                    source:
                      description: The component that sent the Event, or the type
                        of the condition.
                      nullable: true
                      type: string
                    time:
                      description: When it was first said.
                      format: date-time
                      nullable: true
                      type: string
                  required:
                  - kind
                  - reason
                  type: object
                type: array
              mayStopAtAnyTime:
                description: The pod's annotation fail-if-interrupted was "false",
                  so its Job loses no work if it is stopped.
                type: boolean
              message:
                description: The message that came with that reason.
                nullable: true
                type: string
              node:
                description: The node that the pod ran on. Absent if it was never
                  scheduled.
                nullable: true
                type: string
              nodeEvents:
                description: What Events about the pod's node said at the time that
                  the pod was interrupted, such as a spot interruption or a reboot.
                  At most 3.
                items:
                  description: Something that a component said about a pod, and that
                    can explain its end.
                  properties:
                    container:
                      description: The container that it is about, unless it is about
                        the whole pod.
                      nullable: true
                      type: string
                    count:
                      description: The Event's count, if that is more than one.
                      format: uint32
                      minimum: 0
                      type: integer
                    kind:
                      description: 'Where it was said: in an Event, a condition, a
                        container''s waiting state, the pod''s status or its Job.'
                      enum:
                      - Event
                      - Condition
                      - Waiting
                      - Pod
                      - Job
                      type: string
                    lastTime:
                      description: When it was last said, if it was repeated.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      description: The message that came with that reason. At most
                        512 bytes.
                      nullable: true
                      type: string
                    reason:
                      description: The reason that was given.
                      type: string
                    source:
                      description: The component that sent the Event, or the type
                        of the condition.
                      nullable: true
                      type: string
                    time:
                      description: When it was first said.
                      format: date-time
                      nullable: true
                      type: string
                  required:
                  - kind
                  - reason
                  type: object
                type: array
              owner:
                description: The pod's controller, or else its first owner.
                nullable: true
                properties:
                  apiVersion:
                    description: The owner's API group and version.
                    type: string
                  kind:
                    description: Such as Job or ReplicaSet.
                    type: string
                  name:
                    description: The owner's name.
                    type: string
                  uid:
                    description: The owner's UID.
                    type: string
                required:
                - apiVersion
                - kind
                - name
                - uid
                type: object
              phase:
                description: The first finished phase that the pod had, or else its
                  last phase.
                type: string
              pod:
                description: The pod that this record is about.
                properties:
                  name:
                    description: The pod's name.
                    type: string
                  uid:
                    description: The pod's UID.
                    type: string
                required:
                - name
                - uid
                type: object
              reason:
                description: The reason in the pod's own status, such as Evicted.
                nullable: true
                type: string
              result:
                description: Failed is the application's own doing. Interrupted is
                  the infrastructure's, or a person's.
                enum:
                - Succeeded
                - Failed
                - Interrupted
                - Unknown
                type: string
              startedAt:
                description: When a kubelet took the pod on.
                format: date-time
                nullable: true
                type: string
              truncated:
                description: Some of the pod's containers, corrections or labels were
                  left out.
                type: boolean
              workload:
                description: 'What people know the pod by: the CronJob above its Job,
                  the Deployment above its ReplicaSet, or else its owner.'
                nullable: true
                properties:
                  kind:
                    description: Such as CronJob or Deployment.
                    type: string
                  name:
                    description: The workload's name.
                    type: string
                required:
                - kind
                - name
                type: object
            required:
            - cause
            - containers
            - exit
            - phase
            - pod
            - result
            type: object
        required:
        - spec
        title: PodExit
        type: object
    served: true
    storage: true
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pod-status-guard-recorder
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
rules:
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [pod-status-guard.io]
    resources: [podexits]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pod-status-guard-view
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [pod-status-guard.io]
    resources: [podexits]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pod-status-guard-recorder
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: pod-status-guard-recorder
subjects:
  - kind: ServiceAccount
    name: pod-status-guard-recorder
    namespace: "pod-status-guard"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pod-status-guard-recorder
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
  namespace: "pod-status-guard"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [pod-status-guard-recorder]
    verbs: [get, patch]
  # Kubernetes cannot narrow create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pod-status-guard-recorder
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
  namespace: "pod-status-guard"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: pod-status-guard-recorder
subjects:
  - kind: ServiceAccount
    name: pod-status-guard-recorder
    namespace: "pod-status-guard"
---
apiVersion: v1
kind: Service
metadata:
  name: pod-status-guard-recorder
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
  namespace: "pod-status-guard"
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: pod-status-guard
    app.kubernetes.io/instance: "pod-status-guard"
    app.kubernetes.io/component: recorder
  ports:
    - {name: admin, port: 9090, targetPort: admin}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pod-status-guard-recorder
  labels:
    app.kubernetes.io/instance: pod-status-guard
    app.kubernetes.io/name: pod-status-guard
  namespace: "pod-status-guard"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: pod-status-guard
      app.kubernetes.io/instance: "pod-status-guard"
      app.kubernetes.io/component: recorder
  template:
    metadata:
      labels:
        app.kubernetes.io/component: recorder
        app.kubernetes.io/instance: pod-status-guard
        app.kubernetes.io/name: pod-status-guard
    spec:
      serviceAccountName: pod-status-guard-recorder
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
              app.kubernetes.io/component: recorder
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: pod-status-guard
              app.kubernetes.io/instance: "pod-status-guard"
              app.kubernetes.io/component: recorder
      containers:
        - name: recorder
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
              memory: 48Mi
          livenessProbe:
            httpGet: {path: /livez, port: admin}
            timeoutSeconds: 3
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          args:
            - record
            - --admin-listen=[::]:9090
            - --lease=pod-status-guard-recorder
            - --retention=24h
            - --max-records=20000
            - --max-exit-series=2000
          ports:
            - {name: admin, containerPort: 9090}
