"""Asking the server what the user may do, so that kstale suggests no forbidden command."""

from kstale.cluster.connection import Cluster
from kstale.model.decoding import Shape, decode_json
from kstale.model.failures import RequestError
from kstale.model.resources import Resource

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class _Status(Shape, frozen=True):
    allowed: bool = False


class _Review(Shape, frozen=True):
    status: _Status = _Status()


def is_allowed(
    cluster: Cluster,
    verb: str,
    resource: Resource,
    namespace: str | None,
    name: str = "",
    subresource: str = "",
) -> bool:
    """Tell whether the user may do this, by a SelfSubjectAccessReview.

    Return False if the review fails. Although it is a POST, the server stores nothing.
    """
    attributes = {"verb": verb, "group": resource.group, "resource": resource.plural}
    attributes |= {"namespace": namespace or "", "name": name, "subresource": subresource}
    body = {"spec": {"resourceAttributes": attributes}}
    try:
        answer = cluster.client.request("POST", _REVIEWS, {"dryRun": "All"}, body=body)
        return decode_json(answer, _Review).status.allowed
    except RequestError:
        return False
