"""What Kubernetes deletes along with an object, though no owner reference says so."""

from collections.abc import Sequence

from kstale.cluster.view import View
from kstale.model import shapes
from kstale.model.documents import Document
from kstale.model.gaps import Gap
from kstale.model.objects import Object
from kstale.model.resources import (
    ACCOUNTS,
    DEFINITIONS,
    ENDPOINTS,
    NAMESPACES,
    NODES,
    PODS,
    SECRETS,
    SERVICES,
)

CONTAINERS = (NAMESPACES, DEFINITIONS)
"""These wait for their content. What follows any other object goes only after it."""
_TOKEN_OF = "kubernetes.io/service-account.uid"


def followers_of(view: View, leader: Object) -> Sequence[Object]:
    if leader.resource == NODES:
        return _pods_on(view, leader)
    if leader.resource == SERVICES:
        # The endpoints controller deletes those of the same name, whoever made them.
        endpoints = view.index.named(ENDPOINTS, leader.namespace, leader.name)
        return [endpoints] if endpoints else []
    return _tokens_of(view, leader) if leader.resource == ACCOUNTS else content_of(view, leader)


def content_of(view: View, container: Object) -> Sequence[Object]:
    if container.resource == NAMESPACES:
        content = view.index.in_namespace(container.name)
        return [each for each in content if "delete" in each.resource.verbs]
    if container.resource == DEFINITIONS and (kind := view.resources.defined_by(container.name)):
        return view.index.of_type(kind)
    return ()


def _pods_on(view: View, node: Object) -> list[Object]:
    listed = view.bodies(PODS, shapes.Pod)
    pods = [] if isinstance(listed, Gap) else listed
    placed = (each.metadata.uid for each in pods if each.spec.node_name == node.name)
    return [view.index.objects[uid] for uid in placed if uid in view.index.objects]


def _tokens_of(view: View, account: Object) -> list[Object]:
    """Metadata does not show a Secret's type, but the token controller marks its own."""
    if not view.index.has_any(SECRETS, account.namespace):
        return []
    listed = view.bodies(SECRETS, Document, account.namespace)
    secrets = [] if isinstance(listed, Gap) else listed
    own = (
        s.metadata.uid for s in secrets if s.annotations(_TOKEN_OF).get(_TOKEN_OF) == account.uid
    )
    return [view.index.objects[uid] for uid in own if uid in view.index.objects]
