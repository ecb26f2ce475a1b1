# For lag --probe. Bind it in one namespace: whoever may create workloads may run Pods there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kstale-probe
rules:
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [create, delete, get, list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete, get, list]
  - apiGroups: [""]
    resources: [configmaps, pods]
    verbs: [create, delete, get, list]
