# For lag and routes to reach control-plane pods, or --pod. Bind it in those pods' namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kstale-port-forward
rules:
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [create, get]
