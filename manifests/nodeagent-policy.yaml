# The agent may change only its pressure report and the taint that goes with it, on its own Node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: tidegate-nodeagent}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
  matchConditions:
    - name: is-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:tidegate-system:tidegate-nodeagent'
  variables:
    - {name: annotations, expression: "object.metadata.?annotations.orValue({})"}
    - {name: oldAnnotations, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: taints, expression: "object.spec.?taints.orValue([])"}
    - {name: oldTaints, expression: "oldObject.spec.?taints.orValue([])"}
    - {name: state, expression: "variables.oldAnnotations[?'tidegate.dev/state'].orValue('')"}
    - {name: own, expression: "variables.oldAnnotations[?'tidegate.dev/evict-offline-taint'].orValue('=').split('=')"}
  validations:
    - message: the agent may write only its own Node
      expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.metadata.name]
    - message: the agent may not write a Node's status
      expression: request.?subResource.orValue('') == ''
    - message: the agent may not change labels, finalizers or owners
      expression: >-
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
    - message: the agent may change no annotation but tidegate.dev/pressure
      expression: >-
        variables.annotations.all(k, k == 'tidegate.dev/pressure' || variables.oldAnnotations[?k] == variables.annotations[?k]) &&
        variables.oldAnnotations.all(k, k == 'tidegate.dev/pressure' || k in variables.annotations)
    - message: the agent may change nothing in the spec but its taint
      expression: >-
        dyn(object.spec).all(k, k == 'taints' || k in dyn(oldObject.spec) && dyn(object.spec)[k] == dyn(oldObject.spec)[k]) &&
        dyn(oldObject.spec).all(k, k == 'taints' || k in dyn(object.spec))
    - message: the agent may change no taint but the pool's evict-offline taint
      expression: >-
        variables.taints.filter(t, t.key != variables.own[0]) == variables.oldTaints.filter(t, t.key != variables.own[0])
    - message: the taints of a Reclaiming node are the controller's
      expression: variables.state != 'Reclaiming' || variables.taints == variables.oldTaints
    - message: the agent's taint must have the pool's value, and be NoSchedule on a lent node and PreferNoSchedule on an online one
      expression: >-
        variables.taints.all(t, t in variables.oldTaints || t.?value.orValue('') == variables.own[1] &&
        t.effect == (variables.state == 'Offline' ? 'NoSchedule' : 'PreferNoSchedule'))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: tidegate-nodeagent}
spec:
  policyName: tidegate-nodeagent
  validationActions: [Deny]
