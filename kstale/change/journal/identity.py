"""Which cluster a run changed, and as whom. Neither is worth failing a run for."""

from kstale.cluster.connection import Cluster
from kstale.model.decoding import Shape, decode_json
from kstale.model.failures import RequestError
from kstale.model.objects import Object
from kstale.model.resources import NAMESPACES

_REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}


class _User(Shape, frozen=True):
    username: str | None = None


class _ReviewStatus(Shape, frozen=True):
    user_info: _User = _User()


class _Review(Shape, frozen=True):
    status: _ReviewStatus = _ReviewStatus()


def cluster_uid(cluster: Cluster) -> str | None:
    """A cluster has no ID of its own, but kube-system can never be deleted."""
    found = cluster.reader.get(NAMESPACES, Object, None, "kube-system")
    return found.uid if isinstance(found, Object) else None


def user_name(cluster: Cluster) -> str | None:
    """As `kubectl auth whoami` gives it. A review stores nothing; dryRun tells audit logs so."""
    path = f"/apis/{_REVIEW['apiVersion']}/selfsubjectreviews"
    try:
        answer = cluster.client.request("POST", path, {"dryRun": "All"}, body=_REVIEW)
        return decode_json(answer, _Review).status.user_info.username
    except RequestError:
        return None
