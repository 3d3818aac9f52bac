# Leaves out the admission policies, which Kubernetes 1.28 and 1.29 do not have.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: ValidatingAdmissionPolicy.*}
    patch: |-
      $patch: delete
      kind: ValidatingAdmissionPolicy
      metadata: {name: any}
