# Puts the guard in audit mode, and keeps the backstop from denying.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: pod-status-guard}
    patch: |-
      - {op: test, path: /spec/template/spec/containers/0/args/3, value: --mode=repair}
      - {op: replace, path: /spec/template/spec/containers/0/args/3, value: --mode=audit}
  - target: {kind: ValidatingAdmissionPolicyBinding, name: pod-status-guard-backstop}
    patch: |-
      - {op: replace, path: /spec/validationActions, value: [Audit]}
