# Only to measure use in a cluster without a metrics server. It is a strong right: whoever has it can
# also run commands in any pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: berth-kubelets}
rules:
  - {apiGroups: [""], resources: [nodes/proxy], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: berth-kubelets}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-kubelets}
subjects: [{kind: ServiceAccount, name: berth-agent, namespace: berth}]
