"""What Kubernetes deletes along with an object, though no owner reference says so."""

from collections.abc import Sequence

from kstale.cluster.view import View
from kstale.model.documents import Document, loosely
from kstale.model.gaps import Gap
from kstale.model.objects import Object
from kstale.model.pod_shapes import Pod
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
from kstale.model.statuses import condition_named

NOT_SERVED = "NotServed"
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
    if container.resource != DEFINITIONS:
        return ()
    if kind := view.resources.defined_by(container.name):
        return view.index.of_type(kind)
    if gap := why_not_served(view, container):
        view.note(gap)
    return ()


def why_not_served(view: View, definition: Object) -> Gap | None:
    """Explain a CRD whose type the server does not offer. None if it cannot have any objects."""
    if hidden := view.resources.gap_for(definition.name.partition(".")[2]):
        return hidden
    found = view.body(DEFINITIONS, Document, None, definition.name)
    if not isinstance(found, Document):
        return found if isinstance(found, Gap) else None
    if condition_named(loosely(found.status), "Established").get("status") != "True":
        return None
    return Gap(definition.name, None, NOT_SERVED, "its CRD serves no version")


def account_of_token(secret: Document) -> str | None:
    """Return the UID of the ServiceAccount whose token a Secret holds, if it holds one."""
    return secret.annotations(TOKEN_OF).get(TOKEN_OF)


def _pods_on(view: View, node: Object) -> list[Object]:
    pods = view.maybe(PODS, Pod)
    placed = (each.metadata.uid for each in pods if each.spec.node_name == node.name)
    return [view.index.objects[uid] for uid in placed if uid in view.index.objects]


def _tokens_of(view: View, account: Object) -> list[Object]:
    """Return a ServiceAccount's token Secrets, by the annotation that the token controller sets."""
    if not view.index.has_any(SECRETS, account.namespace):
        return []
    secrets = view.maybe(SECRETS, Document, account.namespace)
    own = (secret.metadata.uid for secret in secrets if account_of_token(secret) == account.uid)
    return [view.index.objects[uid] for uid in own if uid in view.index.objects]
