# For doctor, why, lag, controllers, routes, owners, and finalizers without --patch.
#
# Kubernetes cannot grant a metadata-only list. This role therefore lets its holder read every
# Secret, although kstale asks for none of their data. See docs/permissions.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kstale-diagnose
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    # No get: with a wildcard it would also grant pods/exec and nodes/proxy.
    verbs: [list, watch]
  - nonResourceURLs: [/metrics]
    verbs: [get]
