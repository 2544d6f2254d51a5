---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: rollouts.tidegate.dev
spec:
  group: tidegate.dev
  names:
    categories:
    - tidegate
    kind: Rollout
    listKind: RolloutList
    plural: rollouts
    shortNames:
    - tro
    - rollout
    singular: rollout
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.rolloutTargetSize
      name: Target
      type: integer
    - jsonPath: .status.upgradedReplicas
      name: Upgraded
      type: integer
    - jsonPath: .status.upgradedReadyReplicas
      name: Ready
      type: integer
    - jsonPath: .status.batchRollingState
      name: Batch-State
      type: string
    - jsonPath: .status.rollingState
      name: Rolling-State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Rollout moves a UnitedDeployment or a component to a revision
          in batches.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: RolloutSpec says what is rolled, where to, and how.
            properties:
              componentName:
                description: ComponentName names a UnitedDeployment in this namespace,
                  or if there is none, a component.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: 'cannot be changed: make another Rollout'
                  rule: self == oldSelf
              rolloutPlan:
                description: RolloutPlan is the batches and their gates.
                properties:
                  abortOnFailure:
                    description: AbortOnFailure returns the pods to the source when
                      a batch is rejected.
                    type: boolean
                  batchPartition:
                    description: BatchPartition is the last batch that may run, from
                      0. Unset, all may.
                    format: int32
                    minimum: 0
                    type: integer
                  canaryMetric:
                    description: CanaryMetric are checked for every batch.
                    items:
                      description: CanaryMetric is a Prometheus query whose every
                        value must be in a range.
                      properties:
                        interval:
                          description: |-
                            Interval is how long the batch must have been available before the query is made, and what
                            {{interval}} stands for in it.
                          maxLength: 32
                          pattern: ^([0-9]{1,5}(s|m|h))*$
                          type: string
                        metricsRange:
                          description: MetricsRange holds the values that pass. Unset,
                            any number does.
                          properties:
                            max:
                              anyOf:
                              - type: integer
                              - type: string
                              description: Max is the greatest.
                              maxLength: 43
                              pattern: ^-?[0-9]{1,20}([.][0-9]{1,20})?%?$
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: 'is too large for a number: put it in quotes'
                                rule: 'type(self) == int ? self >= -2147483648 &&
                                  self <= 2147483647 : true'
                            min:
                              anyOf:
                              - type: integer
                              - type: string
                              description: Min is the least value that passes.
                              maxLength: 43
                              pattern: ^-?[0-9]{1,20}([.][0-9]{1,20})?%?$
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: 'is too large for a number: put it in quotes'
                                rule: 'type(self) == int ? self >= -2147483648 &&
                                  self <= 2147483647 : true'
                          type: object
                        name:
                          description: Name is used in messages.
                          maxLength: 253
                          type: string
                        templateRef:
                          description: TemplateRef names a ConfigMap in this namespace,
                            with the keys address and query.
                          properties:
                            apiVersion:
                              description: API version of the referent.
                              type: string
                            fieldPath:
                              description: |-
                                If referring to a piece of an object instead of an entire object, this string
                                should contain a valid JSON/Go field access statement, such as desiredState.manifest.containers[2].
                                For example, if the object reference is to a container within a pod, this would take on a value like:
                                "spec.containers{name}" (where "name" refers to the name of the container that triggered
                                the event) or if no container name is specified "spec.containers[2]" (container with
                                index 2 in this pod). This syntax is chosen only to have some well-defined way of
                                referencing a part of an object.
                              type: string
                            kind:
                              description: |-
                                Kind of the referent.
                                More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
                              type: string
                            name:
                              description: |-
                                Name of the referent.
                                More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                              type: string
                            namespace:
                              description: |-
                                Namespace of the referent.
                                More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                              type: string
                            resourceVersion:
                              description: |-
                                Specific resourceVersion to which this reference is made, if any.
                                More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#concurrency-control-and-consistency
                              type: string
                            uid:
                              description: |-
                                UID of the referent.
                                More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#uids
                              type: string
                          type: object
                          x-kubernetes-map-type: atomic
                          x-kubernetes-validations:
                          - message: must name a ConfigMap
                            rule: has(self.name) && self.?kind.orValue('ConfigMap')
                              == 'ConfigMap'
                      required:
                      - name
                      - templateRef
                      type: object
                    maxItems: 20
                    type: array
                    x-kubernetes-list-type: atomic
                  numBatches:
                    description: NumBatches splits the pods evenly, if there is no
                      list.
                    format: int32
                    maximum: 1000
                    minimum: 1
                    type: integer
                  paused:
                    description: Paused freezes the batches.
                    type: boolean
                  progressDeadlineSeconds:
                    default: 600
                    description: ProgressDeadlineSeconds rejects a batch that takes
                      longer. Time paused or held does not count.
                    format: int32
                    minimum: 1
                    type: integer
                  rolloutBatches:
                    description: RolloutBatches are increments. The last takes all
                      that is left.
                    items:
                      description: RolloutBatch is one step.
                      properties:
                        batchRolloutWebhooks:
                          description: BatchRolloutWebhooks are called before or after
                            this batch.
                          items:
                            description: RolloutWebhook is a call that must succeed
                              for the run to go on. It may be made more than once.
                            properties:
                              expectedStatus:
                                description: ExpectedStatus are the codes that pass.
                                  Unset, 200 to 202 do.
                                items:
                                  format: int32
                                  maximum: 499
                                  minimum: 200
                                  type: integer
                                maxItems: 20
                                type: array
                                x-kubernetes-list-type: atomic
                              metadata:
                                additionalProperties:
                                  type: string
                                description: Metadata is sent in the body.
                                type: object
                              method:
                                default: POST
                                description: Method is the HTTP method.
                                enum:
                                - GET
                                - PUT
                                - POST
                                type: string
                              name:
                                description: Name is used in messages.
                                maxLength: 253
                                type: string
                              type:
                                description: Type says when it is called.
                                enum:
                                - initialize-rollout
                                - pre-batch-rollout
                                - post-batch-rollout
                                - finalize-rollout
                                type: string
                              url:
                                description: URL must name a Service in this namespace,
                                  or a host that the operator allows.
                                maxLength: 2048
                                pattern: ^https?://[^/?#\s]+
                                type: string
                            required:
                            - name
                            - type
                            - url
                            type: object
                          maxItems: 20
                          type: array
                          x-kubernetes-list-type: atomic
                          x-kubernetes-validations:
                          - message: must be of type pre-batch-rollout or post-batch-rollout
                            rule: self.all(h, h.type in ['pre-batch-rollout', 'post-batch-rollout'])
                        canaryMetric:
                          description: CanaryMetric are checked for this batch.
                          items:
                            description: CanaryMetric is a Prometheus query whose
                              every value must be in a range.
                            properties:
                              interval:
                                description: |-
                                  Interval is how long the batch must have been available before the query is made, and what
                                  {{interval}} stands for in it.
                                maxLength: 32
                                pattern: ^([0-9]{1,5}(s|m|h))*$
                                type: string
                              metricsRange:
                                description: MetricsRange holds the values that pass.
                                  Unset, any number does.
                                properties:
                                  max:
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: Max is the greatest.
                                    maxLength: 43
                                    pattern: ^-?[0-9]{1,20}([.][0-9]{1,20})?%?$
                                    x-kubernetes-int-or-string: true
                                    x-kubernetes-validations:
                                    - message: 'is too large for a number: put it
                                        in quotes'
                                      rule: 'type(self) == int ? self >= -2147483648
                                        && self <= 2147483647 : true'
                                  min:
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: Min is the least value that passes.
                                    maxLength: 43
                                    pattern: ^-?[0-9]{1,20}([.][0-9]{1,20})?%?$
                                    x-kubernetes-int-or-string: true
                                    x-kubernetes-validations:
                                    - message: 'is too large for a number: put it
                                        in quotes'
                                      rule: 'type(self) == int ? self >= -2147483648
                                        && self <= 2147483647 : true'
                                type: object
                              name:
                                description: Name is used in messages.
                                maxLength: 253
                                type: string
                              templateRef:
                                description: TemplateRef names a ConfigMap in this
                                  namespace, with the keys address and query.
                                properties:
                                  apiVersion:
                                    description: API version of the referent.
                                    type: string
                                  fieldPath:
                                    description: |-
                                      If referring to a piece of an object instead of an entire object, this string
                                      should contain a valid JSON/Go field access statement, such as desiredState.manifest.containers[2].
                                      For example, if the object reference is to a container within a pod, this would take on a value like:
                                      "spec.containers{name}" (where "name" refers to the name of the container that triggered
                                      the event) or if no container name is specified "spec.containers[2]" (container with
                                      index 2 in this pod). This syntax is chosen only to have some well-defined way of
                                      referencing a part of an object.
                                    type: string
                                  kind:
                                    description: |-
                                      Kind of the referent.
                                      More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
                                    type: string
                                  name:
                                    description: |-
                                      Name of the referent.
                                      More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                    type: string
                                  namespace:
                                    description: |-
                                      Namespace of the referent.
                                      More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                                    type: string
                                  resourceVersion:
                                    description: |-
                                      Specific resourceVersion to which this reference is made, if any.
                                      More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#concurrency-control-and-consistency
                                    type: string
                                  uid:
                                    description: |-
                                      UID of the referent.
                                      More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#uids
                                    type: string
                                type: object
                                x-kubernetes-map-type: atomic
                                x-kubernetes-validations:
                                - message: must name a ConfigMap
                                  rule: has(self.name) && self.?kind.orValue('ConfigMap')
                                    == 'ConfigMap'
                            required:
                            - name
                            - templateRef
                            type: object
                          maxItems: 20
                          type: array
                          x-kubernetes-list-type: atomic
                        instanceInterval:
                          description: InstanceInterval is the seconds between one
                            pod and the next.
                          format: int32
                          minimum: 0
                          type: integer
                        maxUnavailable:
                          anyOf:
                          - type: integer
                          - type: string
                          description: MaxUnavailable is how many new pods may be
                            unready when the batch passes.
                          maxLength: 16
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a count or a whole percentage
                            rule: 'type(self) == int ? self >= 0 && self <= 1000000
                              : self.matches(''^[0-9]{1,3}%$'')'
                        podList:
                          description: PodList names the pods that the batch replaces.
                          items:
                            maxLength: 253
                            type: string
                          maxItems: 1000
                          type: array
                          x-kubernetes-list-type: set
                        replicas:
                          anyOf:
                          - type: integer
                          - type: string
                          description: 'Replicas is how many pods the batch adds:
                            a count, or a percentage rounded up.'
                          maxLength: 16
                          x-kubernetes-int-or-string: true
                          x-kubernetes-validations:
                          - message: must be a count or a whole percentage
                            rule: 'type(self) == int ? self >= 0 && self <= 1000000
                              : self.matches(''^[0-9]{1,3}%$'')'
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .podList
                        message: cannot be used with replicas
                        rule: '!has(self.replicas) || !has(self.podList) || size(self.podList)
                          == 0'
                    maxItems: 100
                    type: array
                    x-kubernetes-list-type: atomic
                  rolloutStrategy:
                    default: IncreaseFirst
                    description: RolloutStrategy is unused for kinds that upgrade
                      in place.
                    enum:
                    - IncreaseFirst
                    - DecreaseFirst
                    type: string
                  rolloutWebhooks:
                    description: RolloutWebhooks are called in order, before a batch's
                      own.
                    items:
                      description: RolloutWebhook is a call that must succeed for
                        the run to go on. It may be made more than once.
                      properties:
                        expectedStatus:
                          description: ExpectedStatus are the codes that pass. Unset,
                            200 to 202 do.
                          items:
                            format: int32
                            maximum: 499
                            minimum: 200
                            type: integer
                          maxItems: 20
                          type: array
                          x-kubernetes-list-type: atomic
                        metadata:
                          additionalProperties:
                            type: string
                          description: Metadata is sent in the body.
                          type: object
                        method:
                          default: POST
                          description: Method is the HTTP method.
                          enum:
                          - GET
                          - PUT
                          - POST
                          type: string
                        name:
                          description: Name is used in messages.
                          maxLength: 253
                          type: string
                        type:
                          description: Type says when it is called.
                          enum:
                          - initialize-rollout
                          - pre-batch-rollout
                          - post-batch-rollout
                          - finalize-rollout
                          type: string
                        url:
                          description: URL must name a Service in this namespace,
                            or a host that the operator allows.
                          maxLength: 2048
                          pattern: ^https?://[^/?#\s]+
                          type: string
                      required:
                      - name
                      - type
                      - url
                      type: object
                    maxItems: 20
                    type: array
                    x-kubernetes-list-type: atomic
                  targetSize:
                    description: TargetSize is a component's final size. Unset, it
                      is the source's. A UnitedDeployment has its own.
                    format: int32
                    maximum: 1000000
                    minimum: 0
                    type: integer
                type: object
                x-kubernetes-validations:
                - fieldPath: .numBatches
                  message: must equal the length of rolloutBatches
                  rule: '!has(self.numBatches) || !has(self.rolloutBatches) || size(self.rolloutBatches)
                    == 0 || self.numBatches == size(self.rolloutBatches)'
              sourceRevisionName:
                description: SourceRevisionName is the revision to leave. Unset, it
                  is the last one that succeeded.
                maxLength: 63
                pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                type: string
              targetRevisionName:
                description: TargetRevisionName is the ControllerRevision to reach,
                  or for a UnitedDeployment, "latest".
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
            required:
            - componentName
            - rolloutPlan
            - targetRevisionName
            type: object
          status:
            description: RolloutStatus holds all the progress of a run, so that a
              controller may stop at any point.
            properties:
              LastSourceRevision:
                description: LastSourceRevision is the one that is, or was last, left.
                type: string
              aborted:
                description: Aborted is true once pods are being, or have been, returned
                  to the source.
                type: boolean
              availableTime:
                description: AvailableTime is when the batch became available. Metric
                  intervals count from it.
                format: date-time
                type: string
              batchRollingState:
                description: BatchRollingState is where the current batch stands.
                type: string
              conditions:
                description: Conditions are false while the step of their type waits,
                  and true once it has passed.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              currentBatch:
                description: CurrentBatch counts from 0.
                format: int32
                type: integer
              history:
                description: History holds up to ten earlier runs, oldest first.
                items:
                  description: RolloutRun is a run that is over.
                  properties:
                    run:
                      description: Run is its number.
                      format: int32
                      type: integer
                    source:
                      description: Source is the one that it left.
                      type: string
                    state:
                      description: State is its last state.
                      type: string
                    target:
                      description: Target is the revision that it rolled to.
                      type: string
                    time:
                      description: Time is when that began.
                      format: date-time
                      type: string
                  required:
                  - run
                  - state
                  - time
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              lastAppliedPodTemplateIdentifier:
                description: LastAppliedPodTemplateIdentifier is the targetGeneration
                  of the last run that succeeded.
                type: string
              lastTargetRevision:
                description: LastTargetRevision is the revision that is, or was last,
                  rolled to.
                type: string
              message:
                description: Message says what the run waits for, or why it failed.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              progressTime:
                description: ProgressTime is when the state or the batch began, or
                  its last pod was let start. Deadlines count from it.
                format: date-time
                type: string
              requestedSize:
                description: RequestedSize is the targetSize that the run began with.
                format: int32
                type: integer
              rollingState:
                description: RollingState is where the run stands.
                type: string
              rolloutOriginalSize:
                description: RolloutOriginalSize is the size at the start.
                format: int32
                type: integer
              rolloutTargetSize:
                description: RolloutTargetSize is the size at the end, or -1 until
                  the spec is verified.
                format: int32
                type: integer
              run:
                description: Run counts the runs, from 1. Promote, abort and retry
                  name the one that they mean.
                format: int32
                type: integer
              sourceReplicas:
                description: SourceReplicas is how many the source runs, where it
                  is a workload apart.
                format: int32
                type: integer
              stableRevision:
                description: StableRevision is the last one that every batch passed
                  with, or before that, the one that the first run left.
                type: string
              targetGeneration:
                description: TargetGeneration is a hash that stands for the target.
                type: string
              targetReplicas:
                description: TargetReplicas is how many pods the target may run now.
                format: int32
                type: integer
              upgradedReadyReplicas:
                description: UpgradedReadyReplicas counts the target's ready pods.
                format: int32
                type: integer
              upgradedReplicas:
                description: UpgradedReplicas is the goal of the last batch that has
                  started.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
