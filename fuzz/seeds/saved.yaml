kind: List
items:
  - {kind: Pod, metadata: {name: a, uid: u, resourceVersion: "1", deletionTimestamp: "2026-01-05T10:00:30Z", deletionGracePeriodSeconds: 30}, spec: {containers: [{name: c}]}, status: {phase: Failed, containerStatuses: [{name: c, restartCount: 1, state: {terminated: {exitCode: 137, finishedAt: "2026-01-05T10:00:01Z"}}}]}}
  - {kind: Event, involvedObject: {kind: Pod, name: a, uid: u}, reason: Killing, message: failed liveness probe, source: {component: kubelet}}
