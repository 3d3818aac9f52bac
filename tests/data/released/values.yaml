mode: repair
rules: {}
enforceNamespaces: []
exemptUsers: []
podOptOut: true
events: true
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
replicas: 2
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
podAnnotations: {}
extraArgs: []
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
recorder:
  enabled: false
  linesOnly: false
  retention: 24h
  maxRecords: 20000
  namespaces: []
  excludeNamespaces: []
  selector: ""
  failuresOnly: false
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 48Mi}
    limits: {memory: 128Mi}
