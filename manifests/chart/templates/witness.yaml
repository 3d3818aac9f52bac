{{- include "guard.checkValues" . }}
{{- $witness := .Values.witness }}
{{- if $witness.enabled }}
{{- $labels := include "guard.selectorLabels" (list . "witness") }}
{{- $directory := $witness.runtimeDirectory }}
{{- $pod := deepCopy $witness }}
{{- $isOpenShift := .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
{{- with $witness.seLinuxType | default ($isOpenShift | ternary "spc_t" "") }}
{{- $_ := set $pod.podSecurityContext "seLinuxOptions" (dict "type" .) }}
{{- end }}
{{- $nodeName := dict "name" "NODE_NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "spec.nodeName")) }}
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
    {{- include "guard.podMetadata" (list . "witness" $witness) | nindent 4 }}
    spec:
      serviceAccountName: {{ include "guard.name" . }}-witness
      {{- with $witness.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- /* containerd queues events for a frozen witness until it is killed. */}}
      terminationGracePeriodSeconds: 10
      {{- include "guard.pod" (list . $pod) | nindent 6 }}
      containers:
        - name: witness
          {{- include "guard.container" (list . $witness (list $nodeName)) | nindent 10 }}
          {{- include "guard.probes" . | nindent 10 }}
          args:
            - witness
            - --admin-listen=[::]:{{ .Values.ports.admin }}
            - --node-name=$(NODE_NAME)
            - --host-root=/host
            {{- with $witness.runtimeEndpoint }}
            - {{ print "--runtime-endpoint=" . | quote }}
            {{- end }}
            {{- range $witness.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: admin, containerPort: {{ .Values.ports.admin }}}
          volumeMounts:
            {{- /* Without the propagation, it would hold on to the mounts of containers that are gone. */}}
            {{- /* At /run itself it would hide the container's own, where CRI-O puts files. */}}
            - {name: runtime, mountPath: {{ print "/host" $directory | quote }}, readOnly: true, mountPropagation: HostToContainer}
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
{{ include "guard.serviceAccount" (list . "-witness" $witness) }}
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
{{ include "guard.criticalQuota" (list . "-witness" $witness.priorityClassName) }}
{{- if $isOpenShift }}
---
{{- /* No lesser one of OpenShift's own allows a host's directory, root and this SELinux type. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "guard.metadata" (list . "-witness") }}
rules:
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [privileged], verbs: [use]}
---
{{ include "guard.binding" (list . "Role" "-witness") }}
{{- end }}
{{- end }}
