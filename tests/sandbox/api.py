"""A small admin client for staging. It shares no code with kstale, so it can check kstale."""

import json

import urllib3

from tests.sandbox.processes import eventually

_CLUSTER_SCOPED = {
    "APIService", "ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition", "Namespace",
    "Node", "PersistentVolume", "StorageClass", "ValidatingAdmissionPolicy", "VolumeAttachment",
    "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration", "PriorityClass",
    "MutatingWebhookConfiguration", "ServiceCIDR", "VolumeAttributesClass", "FlowSchema",
    "PriorityLevelConfiguration", "IngressClass", "GatewayClass", "RuntimeClass",
    "ResourceGraphDefinition",
}  # fmt: skip


class ApiFailure(Exception):
    def __init__(self, status, text):
        super().__init__(f"{status}: {text}")
        self.status = status


def plural_of(kind):
    kind = kind.lower()
    if kind == "endpoints":
        return kind
    return kind[:-1] + "ies" if kind.endswith("cy") else kind + ("es" if kind[-1] == "s" else "s")


def collection_path(body):
    version, plural = body["apiVersion"], plural_of(body["kind"])
    namespace = body["metadata"].get("namespace")
    scope = f"/namespaces/{namespace}" if namespace and body["kind"] not in _CLUSTER_SCOPED else ""
    return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural}"


def path_of(body):
    return f"{collection_path(body)}/{body['metadata']['name']}"


class Api:
    def __init__(self, url, authority, token):
        self.url, self._token = url, token
        self.agent = "python-urllib3"
        """The field manager of its writes."""
        self._pool = urllib3.PoolManager(
            ca_certs=str(authority), maxsize=16, retries=False, timeout=60
        )

    def call(self, method, path, body=None, content_type="application/json"):
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": content_type}
        headers["User-Agent"] = self.agent
        payload = None if body is None else json.dumps(body)
        answer = self._pool.request(method, self.url + path, body=payload, headers=headers)
        if answer.status >= 300:
            raise ApiFailure(answer.status, answer.data.decode())
        return answer.json() if answer.data.startswith(b"{") else answer.data.decode()

    def create(self, body):
        return self.call("POST", collection_path(body), body)

    def get(self, body):
        """The object as it is now, or None."""
        try:
            return self.call("GET", path_of(body))
        except ApiFailure as failure:
            if failure.status != 404:
                raise
            return None

    def patch(self, body, changes, subresource=""):
        return self.call(
            "PATCH", path_of(body) + subresource, changes, "application/merge-patch+json"
        )

    def set_status(self, body, **status):
        return self.patch(body, {"status": status}, "/status")

    def delete(self, body, policy="Background", **options):
        return self.call("DELETE", path_of(body), {"propagationPolicy": policy, **options})

    def wait_gone(self, *bodies):
        for body in bodies:
            eventually(lambda body=body: not self.get(body), f"{path_of(body)} to go")

    def is_deleting(self, body):
        return "deletionTimestamp" in self.get(body)["metadata"]

    def delete_namespace(self, namespace):
        """One that will be stuck. Its controller writes conditions once it has tried every type."""
        self.delete(namespace)
        eventually(lambda: self.get(namespace)["status"].get("conditions"), "its first round")

    def wait_deleting(self, *bodies):
        for body in bodies:
            eventually(lambda body=body: self.is_deleting(body), f"{path_of(body)} to be deleting")
