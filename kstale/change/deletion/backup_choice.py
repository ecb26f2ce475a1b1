"""Which of the objects that go are worth a backup."""

from collections.abc import Collection, Iterable

from kstale.cluster.view import View
from kstale.graph.declarations import POD_TEMPLATES
from kstale.model.documents import Document, dig, loosely
from kstale.model.objects import DEFAULT_OBJECTS, Object
from kstale.model.resources import ENDPOINT_SLICES, ENDPOINTS, EVENTS, SERVICES, group_of
from kstale.model.secrecy import holds_secret_data

_MADE_BY_THEIR_OWNER = {
    "pods",
    "replicasets.apps",
    "jobs.batch",
    "controllerrevisions.apps",
    "endpointslices.discovery.k8s.io",
}
_BOOKKEEPING = {"events", "controllerrevisions.apps", "leases.coordination.k8s.io"}
_MAKERS = {"Service", "Endpoints", *(resource.kind for resource in POD_TEMPLATES)}


def worth_saving(
    view: View, doomed: Iterable[Object], named: Collection[str], *, with_secrets: bool = False
) -> list[Object]:
    """Choose what to back up: all but Events, Secrets and what Kubernetes makes again.

    What an operator would make again is saved, since the operator may be going too.
    """
    return [
        target
        for target in doomed
        if target.resource != EVENTS
        and (with_secrets or not holds_secret_data(target.ref))
        and (target.uid in named or not is_remade(view, target))
    ]


def is_routine(view: View, target: Object) -> bool:
    """Tell whether an object is Kubernetes' own bookkeeping, which a preview only counts."""
    if target.resource in (ENDPOINTS, ENDPOINT_SLICES):
        return is_remade(view, target)
    return target.resource.name in _BOOKKEEPING or target.label in DEFAULT_OBJECTS


def is_remade(view: View, target: Object) -> bool:
    """Tell whether Kubernetes makes this object again once its owner is restored."""
    if target.resource == ENDPOINTS:
        service = view.with_own_gaps().body(SERVICES, Document, target.namespace, target.name)
        return isinstance(service, Document) and bool(dig(loosely(service.spec), "selector"))
    made = any(
        owner.controller
        and owner.kind in _MAKERS
        and group_of(owner.api_version) in ("", "apps", "batch")
        for owner in target.owners
    )
    return (
        made and target.resource.name in _MADE_BY_THEIR_OWNER
    ) or target.label == "configmap/kube-root-ca.crt"
