# The least that an agent needs. No job should run in the namespace berth, which has its token.
apiVersion: v1
kind: Namespace
metadata: {name: berth}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: berth-agent, namespace: berth}
---
# To know what is free, it must see everyone's pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: berth-watch}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: berth-watch}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-watch}
subjects: [{kind: ServiceAccount, name: berth-agent, namespace: berth}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: berth-run}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [services], verbs: [create, get]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [create, get]}
---
# One of these for each namespace that the agent opens.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: berth-run, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-run}
subjects: [{kind: ServiceAccount, name: berth-agent, namespace: berth}]
