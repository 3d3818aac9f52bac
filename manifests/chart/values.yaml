# repair, reject or audit. Start with audit to see what the guard would do.
mode: repair
# Rule name, or "all", to enforce, audit or "off". For example {all: audit, phase-reverted: enforce}.
rules: {}
# If not empty, all other namespaces are only audited.
enforceNamespaces: []
# In these namespaces an interrupted pod is stored as Failed, unless it has the annotation
# pod-status-guard.io/fail-if-interrupted: "false". Their work must be safe to run twice.
failIfInterruptedNamespaces: []
# Users whose writes are left alone.
exemptUsers: []
# Whether a pod can opt out with the label pod-status-guard.io/ignore=true. A namespace always can.
podOptOut: true
# Create Events on pods for repairs, denials and notes.
events: true
# Any pod can send the guard a review. With managed certificates or a client CA, it knows the API
# server's from the rest. With neither, it creates Events only if this is true as well.
eventsFromAnyCaller: false

# A ValidatingAdmissionPolicy that holds writes which would revive a finished pod while no replica
# answers. It follows the settings above. Left out before Kubernetes 1.30, and with no mutating webhook.
backstop:
  enabled: true

# With Ignore, only the backstop checks writes while the guard is down. With Fail, no pod can finish then.
failurePolicy: Ignore
timeoutSeconds: 2
# Which registrations there are. With neither, there is no guard.
webhooks:
  mutating: true
  validating: true
# Keep a live pod's routine writes inside the API server. Left out before Kubernetes 1.28.
matchConditions: true
# The release's own namespace is always excluded, so that the guard cannot block its own recovery.
excludeNamespaces: [kube-system]
# Label selectors that narrow the registrations further.
namespaceSelector: {}
objectSelector: {}

tls:
  # managed: the guard keeps its own CA in a Secret, and caBundle and a secret path in the registrations.
  # cert-manager: a Certificate, and cert-manager's CA injector.
  # secret: your own kubernetes.io/tls Secret for SERVICE.NAMESPACE.svc.
  source: managed
  # For "secret": its name, and the PEM of its CA.
  secretName: ""
  caBundle: ""
  # For "cert-manager": an issuer that fills in ca.crt. If empty, the chart makes a CA.
  issuerRef: {}
  # A ConfigMap with the key ca.crt. Only clients with a certificate from that CA are admitted.
  clientCAConfigMap: ""

# The image of all three parts.
image:
  repository: pod-status-guard
  # The chart's appVersion if empty. May end in @sha256:...
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The first replaces the chart's name in the objects' names, and the second the whole name.
nameOverride: ""
fullnameOverride: ""
# For every object.
commonLabels: {}
# For the pods of every part.
podLabels: {}
podAnnotations: {}

replicas: 2
# Takes maxUnavailable, or minAvailable instead.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 128Mi}
ports:
  webhook: 9443
  admin: 9090
# For control planes that cannot reach pod addresses. It needs the privileged Pod Security level.
hostNetwork: false
# If empty, the chart makes a class of its own. A system class comes with the ResourceQuota that GKE asks for.
priorityClassName: ""
tolerations: []
nodeSelector: {}
affinity: {}
# If empty, replicas keep to different nodes and zones where they can.
topologySpreadConstraints: []
# There is no runAsUser: the image has one, and OpenShift assigns its own.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
serviceAccount:
  annotations: {}
# More flags and environment variables for `serve`.
extraArgs: []
extraEnv: []
# Render the Namespace too, as install.yaml does. With Helm, use --create-namespace instead.
createNamespace: false

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may reach the webhook: the addresses that the API server calls from. Required.
  webhookFrom: []
  # The same for the metrics and the probes. If empty, anyone may read them.
  adminFrom: []

monitoring:
  # These two need the Prometheus Operator's custom resources.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Labels by which your Prometheus selects the ServiceMonitor and the alerts.
  labels: {}
  # Where this project's files can be read, ending in a slash. It begins each alert's runbook_url.
  docsURL: ""

# Keeps a PodExit for every pod that ends. The webhook does not depend on it.
recorder:
  enabled: false
  # If true, there is no custom resource, only one JSON line for each pod on standard output.
  linesOnly: false
  # For how long records are kept, and how many.
  retention: 24h
  maxRecords: 20000
  # If not empty, only these namespaces are recorded.
  namespaces: []
  excludeNamespaces: []
  # A label selector for pods, as kubectl takes it.
  selector: ""
  failuresOnly: false
  # Also print a line for every exit of every container.
  everyExit: false
  # Any of namespace, owner and container, as labels of container_exits_total, and the cap on its series.
  # monitoring.alerts adds namespace.
  exitLabels: []
  maxExitSeries: 2000
  # With two, a drain loses no ending. Each prints every line.
  replicas: 2
  resources:
    requests: {cpu: 10m, memory: 48Mi}
    limits: {memory: 128Mi}
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  topologySpreadConstraints: []
  # Each of these six is the guard's if empty.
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
  # More flags and environment variables for `record`.
  extraArgs: []
  extraEnv: []

# An agent on each node that recovers exits which the kubelet loses. The runtime's socket makes it
# root on the node, and its namespace needs the privileged Pod Security level.
witness:
  enabled: false
  # Before Kubernetes 1.30 nothing confines its token, which you must accept here. See SECURITY.md.
  acceptUnconfined: false
  # The host's directory that holds the socket. For MicroK8s, /var/snap/microk8s/common/run.
  runtimeDirectory: /run
  # The socket, by its path on the host. If empty, the usual ones are tried.
  runtimeEndpoint: ""
  # Where SELinux enforces, a type that may use the socket, such as spc_t. That is the default on OpenShift.
  seLinuxType: ""
  # A node that shuts down stops critical pods last. A system class comes with the ResourceQuota that
  # GKE asks for. If empty, there is no class and no quota.
  priorityClassName: system-node-critical
  tolerations:
    - operator: Exists
  nodeSelector: {}
  # Virtual nodes have no runtime to read.
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: type, operator: NotIn, values: [virtual-kubelet]}
              - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
  # The socket belongs to root, so its owner needs no capability.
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
  # More flags and environment variables for `witness`.
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: 5m, memory: 16Mi}
    limits: {memory: 64Mi}
