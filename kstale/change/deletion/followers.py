"""What Kubernetes deletes along with an object, though no owner reference says so."""

from collections.abc import Sequence

from kstale.cluster.view import View
from kstale.model import shapes
from kstale.model.documents import Document
from kstale.model.gaps import NOT_IN_DUMP, Gap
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

TOKEN_OF = "kubernetes.io/service-account.uid"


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


def unlisted_content(view: View, container: Object) -> list[Gap]:
    """Return the failures that hide some of what a Namespace or CRD takes with it.

    An aggregated API that is down is left out: it holds the namespace until it is back.
    """
    view = view.with_own_gaps()
    if container.resource == NAMESPACES:
        view.scan(container.name)
    elif container.resource == DEFINITIONS and (kind := view.resources.defined_by(container.name)):
        view.objects(kind)
    return [gap for gap in view.gaps if gap.reason not in ("DiscoveryFailed", NOT_IN_DUMP)]


def account_of_token(secret: Document) -> str | None:
    """Return the UID of the ServiceAccount whose token a Secret holds, if it holds one."""
    return secret.annotations(TOKEN_OF).get(TOKEN_OF)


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
    own = (secret.metadata.uid for secret in secrets if account_of_token(secret) == account.uid)
    return [view.index.objects[uid] for uid in own if uid in view.index.objects]
