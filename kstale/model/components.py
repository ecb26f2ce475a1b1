"""The names of the control plane's programs."""

API_SERVER = "kube-apiserver"
CONTROLLER_MANAGER = "kube-controller-manager"
SCHEDULER = "kube-scheduler"
CLOUD_MANAGER = "cloud-controller-manager"
