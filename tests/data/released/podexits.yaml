apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: How a pod ended, kept after the pod is gone.
        properties:
          spec:
            description: How a pod ended, kept after the pod is gone.
            properties:
              cause:
                description: Why the pod ended.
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
              containers:
                description: At most 100, with those that did not succeed kept first.
                items:
                  properties:
                    exit:
                      description: >-
                        Whether the code was reported, was inferred from the pod's success, or is not
                        known.
                      enum:
                      - Unknown
                      - Inferred
                      - Real
                      type: string
                    exitCode:
                      description: Absent if it is not known. A placeholder's 137 is never shown here.
                      format: int32
                      nullable: true
                      type: integer
                    finishedAt:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      nullable: true
                      type: string
                    lastRealExit:
                      description: "Beside an exit that is not real: the last one that was, which may be an earlier run's."
                      nullable: true
                      properties:
                        exitCode:
                          format: int32
                          type: integer
                        finishedAt:
                          description: >-
                            Time is a wrapper around time.Time which supports correct marshaling to YAML
                            and JSON.  Wrappers are provided for many of the factory methods that the time
                            package offers.
                          format: date-time
                          nullable: true
                          type: string
                        reason:
                          nullable: true
                          type: string
                      required:
                      - exitCode
                      type: object
                    message:
                      description: At most 1,024 bytes.
                      nullable: true
                      type: string
                    name:
                      type: string
                    reason:
                      description: The reason of the exit, or of the wait that the container ended in.
                      nullable: true
                      type: string
                    restartCount:
                      format: int32
                      type: integer
                    role:
                      enum:
                      - Init
                      - Sidecar
                      - Regular
                      - Ephemeral
                      type: string
                    startedAt:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      nullable: true
                      type: string
                  required:
                  - exit
                  - name
                  - restartCount
                  - role
                  type: object
                type: array
              corrections:
                description: What the webhook repaired.
                items:
                  properties:
                    container:
                      nullable: true
                      type: string
                    kept:
                      nullable: true
                      type: string
                    rule:
                      type: string
                    sent:
                      nullable: true
                      type: string
                    writer:
                      nullable: true
                      type: string
                  required:
                  - rule
                  type: object
                type: array
              createdAt:
                description: >-
                  Time is a wrapper around time.Time which supports correct marshaling to YAML
                  and JSON.  Wrappers are provided for many of the factory methods that the time
                  package offers.
                format: date-time
                nullable: true
                type: string
              deletionRequestedAt:
                description: When the pod's deletion was asked for, unless that came after the end.
                format: date-time
                nullable: true
                type: string
              disruptionTarget:
                description: The DisruptionTarget condition, unless it came after the end.
                nullable: true
                properties:
                  message:
                    nullable: true
                    type: string
                  reason:
                    nullable: true
                    type: string
                  time:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    nullable: true
                    type: string
                type: object
              endedAt:
                description: >-
                  When the last container finished, or else the last time that is known of the
                  pod.
                format: date-time
                nullable: true
                type: string
              evictionEvent:
                description: The message of the kubelet's Evicted Event.
                nullable: true
                type: string
              exit:
                description: >-
                  Whether the code was reported, was inferred from the pod's success, or is not
                  known.
                enum:
                - Unknown
                - Inferred
                - Real
                type: string
              exitCode:
                description: The code of the container that decided the result. Absent if it is not known.
                format: int32
                nullable: true
                type: integer
              message:
                nullable: true
                type: string
              node:
                nullable: true
                type: string
              owner:
                description: The pod's controller, or else its first owner.
                nullable: true
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  uid:
                    type: string
                required:
                - apiVersion
                - kind
                - name
                - uid
                type: object
              phase:
                description: The first finished phase that the pod had, or else its last phase.
                type: string
              pod:
                properties:
                  name:
                    type: string
                  uid:
                    type: string
                required:
                - name
                - uid
                type: object
              reason:
                nullable: true
                type: string
              result:
                description: >-
                  Failed is the application's own doing. Interrupted is the infrastructure's, or
                  a person's.
                enum:
                - Succeeded
                - Failed
                - Interrupted
                - Unknown
                type: string
              startedAt:
                description: >-
                  Time is a wrapper around time.Time which supports correct marshaling to YAML
                  and JSON.  Wrappers are provided for many of the factory methods that the time
                  package offers.
                format: date-time
                nullable: true
                type: string
              truncated:
                description: Containers or corrections were left out.
                type: boolean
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
