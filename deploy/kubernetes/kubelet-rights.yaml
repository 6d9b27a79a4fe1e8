# Lets the agent ask the kubelets what pods use. Apply it only if the cluster has no metrics server.
# This is a strong right: whoever has it can also run commands in any pod.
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
