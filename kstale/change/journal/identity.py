"""Finding which cluster a run changes, and as whom. If that fails, the run goes on."""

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
    """Return the UID of kube-system. A cluster has no ID, but that namespace never goes."""
    found = cluster.reader.get(NAMESPACES, Object, None, "kube-system")
    return found.uid if isinstance(found, Object) else None


def user_name(cluster: Cluster) -> str | None:
    """Return the name that `kubectl auth whoami` gives.

    The review stores nothing. It is sent as a dry run so that audit logs show that too.
    """
    path = f"/apis/{_REVIEW['apiVersion']}/selfsubjectreviews"
    try:
        answer = cluster.client.request("POST", path, {"dryRun": "All"}, body=_REVIEW)
        return decode_json(answer, _Review).status.user_info.username
    except RequestError:
        return None
