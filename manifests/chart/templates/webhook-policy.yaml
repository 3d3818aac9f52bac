{{- include "guard.checkValues" . }}
{{- /*
RBAC cannot narrow a patch to some fields, nor a create to one name. With its rights alone, the guard's
token could point its registration at Secrets, or mint a token for another account of its namespace.
*/}}
{{- if and (include "guard.hasWebhook" .) (eq .Values.tls.source "managed") (include "guard.hasPolicies" .) }}
{{- $name := include "guard.name" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "guard.clusterMetadata" (list . "-webhook") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
        resourceNames: [{{ $name }}]
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}
  matchConditions:
    - name: is-the-guard
      expression: {{ include "guard.isAccount" (list . "") }}
  variables:
    - {name: isSecret, expression: "request.resource.resource == 'secrets'"}
    - {name: old, expression: dyn(oldObject)}
    - {name: new, expression: dyn(object)}
    - {name: both, expression: "[[variables.old, variables.new], [variables.new, variables.old]]"}
    # Each webhook with its namesake on the other side, in both directions.
    - name: hooks
      expression: |-
        variables.old.?webhooks.orValue([]).map(h, [h, variables.new.webhooks.filter(n, n.name == h.name)[0]])
          .map(pair, [pair, [pair[1], pair[0]]])
    - {name: path, expression: "'/' + (request.resource.resource.startsWith('mutating') ? 'mutate' : 'validate') + '/[0-9a-f]+$'"}
  validations:
    - message: the guard may write only its own CA Secret
      reason: Forbidden
      expression: |-
        !variables.isSecret || variables.new.metadata.name == '{{ $name }}-ca' && variables.new.?type.orValue('Opaque') == 'Opaque'
    - message: the guard may change only caBundle and the secret path of its registrations
      reason: Forbidden
      expression: |-
        variables.isSecret || size(variables.old.?webhooks.orValue([])) == size(variables.new.?webhooks.orValue([]))
        && variables.both.all(o, o[0].metadata.all(key, key in ['managedFields', 'resourceVersion', 'generation']
          || o[0].metadata[?key] == o[1].metadata[?key]))
        && variables.hooks.all(pairs, pairs.all(h, h[0].all(key, key == 'clientConfig' || h[0][?key] == h[1][?key])
          && h[0].clientConfig.?service.orValue({}).all(key, key == 'path' || h[0].clientConfig.service[?key] == h[1].clientConfig.?service[?key])
          && h[0].clientConfig.?url.orValue('').find('^https://[^/]+') == h[1].clientConfig.?url.orValue('').find('^https://[^/]+')))
        && variables.hooks.all(pairs, [pairs[0].map(h, h.clientConfig.?url.or(h.clientConfig.?service.?path).orValue(''))].all(called,
          called[0] == called[1] || called[1].matches('^(https://[^/]+)?' + variables.path)))
---
{{ include "guard.policyBinding" (list . "-webhook") }}
{{- end }}
