# A made-up Job with four ranks, in the form that `kubectl get jobs,pods,events -o yaml` saves.
# One rank runs out of memory, and the others fail when they lose their connection to it.
apiVersion: v1
kind: List
items:
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: train
      namespace: ml
      uid: 5d0c7a1e-3b52-4f0a-9c11-000000000000
      creationTimestamp: "2026-01-05T02:00:00Z"
    spec: {completions: 4, parallelism: 4, completionMode: Indexed, backoffLimit: 3}
    status:
      startTime: "2026-01-05T02:00:00Z"
      failed: 4
      conditions:
        - type: Failed
          status: "True"
          reason: BackoffLimitExceeded
          message: Job has reached the specified backoff limit
          lastTransitionTime: "2026-01-05T02:41:16Z"
  - apiVersion: v1
    kind: Pod
    metadata:
      name: train-0-x7k2p
      namespace: ml
      uid: 5d0c7a1e-3b52-4f0a-9c11-000000000001
      creationTimestamp: "2026-01-05T02:00:00Z"
      labels: {batch.kubernetes.io/job-completion-index: "0"}
      ownerReferences:
        - {apiVersion: batch/v1, kind: Job, name: train, uid: 5d0c7a1e-3b52-4f0a-9c11-000000000000, controller: true}
    spec:
      nodeName: gpu-1
      restartPolicy: Never
      containers:
        - {name: trainer, image: registry.example.com/train:1, resources: {limits: {memory: 16Gi}}}
    status:
      phase: Failed
      containerStatuses:
        - name: trainer
          restartCount: 0
          state:
            terminated:
              exitCode: 1
              reason: Error
              message: Connection reset by peer
              startedAt: "2026-01-05T02:00:09Z"
              finishedAt: "2026-01-05T02:41:13Z"
  - apiVersion: v1
    kind: Pod
    metadata:
      name: train-1-m4q9d
      namespace: ml
      uid: 5d0c7a1e-3b52-4f0a-9c11-000000000002
      creationTimestamp: "2026-01-05T02:00:00Z"
      labels: {batch.kubernetes.io/job-completion-index: "1"}
      ownerReferences:
        - {apiVersion: batch/v1, kind: Job, name: train, uid: 5d0c7a1e-3b52-4f0a-9c11-000000000000, controller: true}
    spec:
      nodeName: gpu-1
      restartPolicy: Never
      containers:
        - {name: trainer, image: registry.example.com/train:1, resources: {limits: {memory: 16Gi}}}
    status:
      phase: Failed
      containerStatuses:
        - name: trainer
          restartCount: 0
          state:
            terminated:
              exitCode: 1
              reason: Error
              message: Connection reset by peer
              startedAt: "2026-01-05T02:00:09Z"
              finishedAt: "2026-01-05T02:41:13Z"
  - apiVersion: v1
    kind: Pod
    metadata:
      name: train-2-b8w3n
      namespace: ml
      uid: 5d0c7a1e-3b52-4f0a-9c11-000000000003
      creationTimestamp: "2026-01-05T02:00:00Z"
      labels: {batch.kubernetes.io/job-completion-index: "2"}
      ownerReferences:
        - {apiVersion: batch/v1, kind: Job, name: train, uid: 5d0c7a1e-3b52-4f0a-9c11-000000000000, controller: true}
    spec:
      nodeName: gpu-2
      restartPolicy: Never
      containers:
        - {name: trainer, image: registry.example.com/train:1, resources: {limits: {memory: 16Gi}}}
    status:
      phase: Failed
      containerStatuses:
        - name: trainer
          restartCount: 0
          state:
            terminated:
              exitCode: 137
              reason: OOMKilled
              startedAt: "2026-01-05T02:00:09Z"
              finishedAt: "2026-01-05T02:41:10Z"
  - apiVersion: v1
    kind: Pod
    metadata:
      name: train-3-t5r6c
      namespace: ml
      uid: 5d0c7a1e-3b52-4f0a-9c11-000000000004
      creationTimestamp: "2026-01-05T02:00:00Z"
      labels: {batch.kubernetes.io/job-completion-index: "3"}
      ownerReferences:
        - {apiVersion: batch/v1, kind: Job, name: train, uid: 5d0c7a1e-3b52-4f0a-9c11-000000000000, controller: true}
    spec:
      nodeName: gpu-2
      restartPolicy: Never
      containers:
        - {name: trainer, image: registry.example.com/train:1, resources: {limits: {memory: 16Gi}}}
    status:
      phase: Failed
      containerStatuses:
        - name: trainer
          restartCount: 0
          state:
            terminated:
              exitCode: 1
              reason: Error
              message: Connection reset by peer
              startedAt: "2026-01-05T02:00:09Z"
              finishedAt: "2026-01-05T02:41:12Z"
