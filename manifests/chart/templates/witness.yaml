{{- /* An upgrade with --reuse-values brings no new defaults, so each value has its own here. */}}
{{- $witness := .Values.witness | default dict }}
{{- if $witness.enabled }}
{{- $labels := print (include "guard.labels" .) "\napp.kubernetes.io/component: witness" }}
{{- $directory := $witness.runtimeDirectory | default "/run" }}
apiVersion: apps/v1
kind: DaemonSet
{{ include "guard.metadata" (list . "-witness") }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels:
      {{- $labels | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $labels | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "guard.name" . }}-witness
      {{- /* A drain leaves a DaemonSet's pods, and a node that shuts down stops critical ones last. */}}
      priorityClassName: {{ $witness.priorityClassName | default "system-node-critical" }}
      tolerations:
        - operator: Exists
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: type, operator: NotIn, values: [virtual-kubelet]}
                  - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
      {{- /* containerd queues events for a frozen witness until it is killed. */}}
      terminationGracePeriodSeconds: 10
      enableServiceLinks: false
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- /* The socket belongs to root, so its owner needs no capability. */}}
      securityContext:
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
        {{- with $witness.seLinuxType }}
        seLinuxOptions: {type: {{ . }}}
        {{- end }}
      containers:
        - name: witness
          {{- include "guard.container" . | nindent 10 }}
          {{- include "guard.probes" . | nindent 10 }}
          args:
            - witness
            - --admin-listen=[::]:{{ .Values.ports.admin }}
            - --node-name=$(NODE_NAME)
            {{- with $witness.runtimeEndpoint }}
            - {{ print "--runtime-endpoint=" . | quote }}
            {{- end }}
            {{- range $witness.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports:
            - {name: admin, containerPort: {{ .Values.ports.admin }}}
          resources:
            {{- $witness.resources | default (dict "requests" (dict "cpu" "5m" "memory" "16Mi") "limits" (dict "memory" "64Mi")) | toYaml | nindent 12 }}
          volumeMounts:
            {{- /* Without the propagation, it would hold on to the mounts of containers that are gone. */}}
            - {name: runtime, mountPath: {{ quote $directory }}, readOnly: true, mountPropagation: HostToContainer}
      volumes:
        {{- /* A socket that is mounted as a file goes stale when the runtime restarts. */}}
        - name: runtime
          hostPath: {path: {{ quote $directory }}, type: Directory}
---
apiVersion: v1
kind: Service
{{ include "guard.metadata" (list . "-witness") }}
spec:
  clusterIP: None
  selector:
    {{- $labels | nindent 4 }}
  ports:
    - {name: admin, port: {{ .Values.ports.admin }}, targetPort: admin}
---
apiVersion: v1
kind: ServiceAccount
{{ include "guard.metadata" (list . "-witness") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "guard.clusterMetadata" (list . "-witness") }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
{{ include "guard.binding" (list . "ClusterRole" "-witness") }}
{{- end }}
