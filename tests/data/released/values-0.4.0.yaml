mode: repair
rules: {}
enforceNamespaces: []
failIfInterruptedNamespaces: []
exemptUsers: []
podOptOut: true
events: true
eventsFromAnyCaller: false
backstop:
  enabled: true
failurePolicy: Ignore
timeoutSeconds: 2
webhooks:
  mutating: true
  validating: true
matchConditions: true
excludeNamespaces: [kube-system]
namespaceSelector: {}
objectSelector: {}
tls:
  source: managed
  secretName: ""
  caBundle: ""
  issuerRef: {}
  clientCAConfigMap: ""
image:
  repository: pod-status-guard
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
nameOverride: ""
fullnameOverride: ""
commonLabels: {}
podLabels: {}
podAnnotations: {}
replicas: 2
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 128Mi}
ports:
  webhook: 9443
  admin: 9090
hostNetwork: false
priorityClassName: ""
tolerations: []
nodeSelector: {}
affinity: {}
topologySpreadConstraints: []
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
serviceAccount:
  annotations: {}
extraArgs: []
extraEnv: []
createNamespace: false
networkPolicy:
  enabled: false
  webhookFrom: []
  adminFrom: []
monitoring:
  serviceMonitor: false
  alerts: false
  dashboard: false
  labels: {}
  docsURL: ""
recorder:
  enabled: false
  linesOnly: false
  retention: 24h
  maxRecords: 20000
  namespaces: []
  excludeNamespaces: []
  selector: ""
  failuresOnly: false
  everyExit: false
  exitLabels: []
  maxExitSeries: 2000
  replicas: 2
  resources:
    requests: {cpu: 10m, memory: 48Mi}
    limits: {memory: 128Mi}
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  topologySpreadConstraints: []
  priorityClassName: ""
  tolerations: []
  nodeSelector: {}
  affinity: {}
  podSecurityContext: {}
  securityContext: {}
  podLabels: {}
  podAnnotations: {}
  serviceAccount:
    annotations: {}
  extraArgs: []
  extraEnv: []
witness:
  enabled: false
  acceptUnconfined: false
  runtimeDirectory: /run
  runtimeEndpoint: ""
  seLinuxType: ""
  priorityClassName: system-node-critical
  tolerations:
    - operator: Exists
  nodeSelector: {}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: type, operator: NotIn, values: [virtual-kubelet]}
              - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
  podSecurityContext:
    runAsUser: 0
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
  podLabels: {}
  podAnnotations: {}
  serviceAccount:
    annotations: {}
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: 5m, memory: 16Mi}
    limits: {memory: 64Mi}
