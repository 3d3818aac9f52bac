apiVersion: v2
name: pod-status-guard
description: An admission webhook that keeps a finished pod finished
type: application
version: 0.4.0
appVersion: 0.4.0
kubeVersion: ">=1.21.0-0"
annotations:
  artifacthub.io/license: Apache-2.0
