# repair, reject or audit. Start with audit to see what the guard would do.
mode: repair
# Rule name, or "all", to enforce, audit or "off". For example {all: audit, phase-reverted: enforce}.
rules: {}
# If not empty, all other namespaces are only audited.
enforceNamespaces: []
# Users whose writes are left alone.
exemptUsers: []
# Whether a pod can opt out with the label pod-status-guard.io/ignore=true. A namespace always can.
podOptOut: true
# Create Events on pods for repairs, denials and notes.
events: true

# With Ignore, writes pass unchecked while the guard is down. With Fail, no pod can finish then.
failurePolicy: Ignore
timeoutSeconds: 2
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
  # managed: the guard keeps its own CA in a Secret, and caBundle in the registrations.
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

image:
  repository: pod-status-guard
  # The chart's appVersion if empty. May end in @sha256:...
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
# For control planes that cannot reach pod addresses. It needs the privileged Pod Security level.
hostNetwork: false
# If empty, the chart makes a class of its own.
priorityClassName: ""
tolerations: []
nodeSelector: {}
affinity: {}
podAnnotations: {}
# More flags for `serve`.
extraArgs: []
# Render the Namespace too, as install.yaml does. With Helm, use --create-namespace instead.
createNamespace: false

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may reach each port. If empty, anyone may.
  webhookFrom: []
  adminFrom: []

monitoring:
  # These two need the Prometheus Operator's custom resources.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Labels by which your Prometheus selects the ServiceMonitor and the alerts.
  labels: {}

# Keeps a PodExit for every pod that ends. The webhook does not depend on it.
recorder:
  enabled: false
  # If true, there is no custom resource, only one JSON line for each pod on standard output.
  linesOnly: false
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
  exitLabels: []
  maxExitSeries: 2000
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 48Mi}
    limits: {memory: 128Mi}

# A ValidatingAdmissionPolicy that holds writes which would revive a finished pod while no replica
# answers. It needs Kubernetes 1.30, and follows mode, rules and the exemptions above, but not extraArgs.
backstop:
  enabled: false

# An agent on each node that recovers exits which the kubelet loses. The runtime's socket makes it
# root on the node, and its namespace needs the privileged Pod Security level.
witness:
  enabled: false
  # The host's directory that holds the socket. For MicroK8s, /var/snap/microk8s/common/run.
  runtimeDirectory: /run
  # The socket. If empty, the usual ones are tried.
  runtimeEndpoint: ""
  # Where SELinux enforces, a type that may use the socket, such as spc_t.
  seLinuxType: ""
  priorityClassName: system-node-critical
  # More flags for `witness`.
  extraArgs: []
  resources:
    requests: {cpu: 5m, memory: 16Mi}
    limits: {memory: 64Mi}
