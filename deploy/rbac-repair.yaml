# For finalizers --patch and delete, beside kstale-diagnose.
#
# RBAC cannot limit a patch to finalizers, so this is close to an administrator's power wherever
# it is bound. Prefer a RoleBinding in the namespace under repair.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kstale-repair
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, patch, delete]
  - apiGroups: [""]
    resources: [namespaces/finalize]
    verbs: [update]
