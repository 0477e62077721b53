# Two teams share 32 GPUs through Kueue. Each is sure of 16, and may borrow those that the other
# leaves idle. When their owner needs them, the borrower's job is suspended and queued again.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: { name: gpu }
spec:
  nodeLabels: { nvidia.com/gpu.present: "true" }
  tolerations:
    - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
---
apiVersion: v1
kind: Namespace
metadata:
  name: vision
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: { name: vision }
spec:
  cohortName: gpus
  namespaceSelector:
    matchLabels: { kubernetes.io/metadata.name: vision }
  preemption: { reclaimWithinCohort: Any, withinClusterQueue: LowerPriority }
  resourceGroups:
    - coveredResources: [nvidia.com/gpu, cpu, memory]
      flavors:
        - name: gpu
          resources:
            - { name: nvidia.com/gpu, nominalQuota: 16, borrowingLimit: 16 }
            - { name: cpu, nominalQuota: 128 }
            - { name: memory, nominalQuota: 1Ti }
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: { name: gpus, namespace: vision }
spec:
  clusterQueue: vision
---
apiVersion: v1
kind: Namespace
metadata:
  name: language
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: { name: language }
spec:
  cohortName: gpus
  namespaceSelector:
    matchLabels: { kubernetes.io/metadata.name: language }
  preemption: { reclaimWithinCohort: Any, withinClusterQueue: LowerPriority }
  resourceGroups:
    - coveredResources: [nvidia.com/gpu, cpu, memory]
      flavors:
        - name: gpu
          resources:
            - { name: nvidia.com/gpu, nominalQuota: 16, borrowingLimit: 16 }
            - { name: cpu, nominalQuota: 128 }
            - { name: memory, nominalQuota: 1Ti }
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: { name: gpus, namespace: language }
spec:
  clusterQueue: language
