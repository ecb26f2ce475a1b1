"""How to take a change back. That depends on what deployed the object."""

from typing import NamedTuple

from kstale.cluster.view import View
from kstale.diagnose.changes.rollouts import Rollout
from kstale.model import helm, resources
from kstale.model.documents import Document, dig
from kstale.model.findings import NO_REMEDY, Remedy
from kstale.model.gaps import Gap
from kstale.model.limits import ROUNDING
from kstale.model.objects import Labelled, Object, managed_fields

# The labels and field managers by which each program marks what it keeps in step with Git.
_SYNCERS = {
    "Argo CD": (
        "argocd.argoproj.io/instance",
        "argocd-controller",
        "argocd-application-controller",
    ),
    "Flux": (
        *("kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"),
        *("kustomize-controller", "helm-controller"),
    ),
}
_ONCE_DEPLOYED = ("deployed", "superseded")


class Release(NamedTuple):
    namespace: str
    name: str


class Record(NamedTuple):
    """The Secret or ConfigMap in which Helm keeps one revision."""

    number: int
    object: Object


def way_back(
    view: View, target: Object, manager: str | None, time: float, rollout: Rollout | None
) -> Remedy:
    """Return the command that undoes an edit, or the reason why none would last."""
    if rollout and (rollout.way_back is None or rollout.is_a_restart):
        return NO_REMEDY
    if syncer := syncer_of(view, target):
        advice = f"{syncer} manages {target.label}, and would put back whatever you undo here."
        return Remedy(f"{advice} If that change is to blame, mend it in Git.")
    owner = next((owner for owner in target.owners if owner.controller), None)
    if owner and rollout:
        return Remedy(f"{owner.ref().label} would put back a rollback of {target.label}.")
    if manager == "helm" and (release := release_of(view, target)):
        return _helm_rollback(view, release, rollout.left_at if rollout else time)
    if rollout is None or _is_paused(view, target):
        return NO_REMEDY
    words = ("rollout", "undo", target.label, f"--to-revision={rollout.way_back}")
    command = view.commands.kubectl(*words, namespace=target.namespace)
    return Remedy("If that rollout is to blame, undo it:", (command,))


def syncer_of(view: View, target: Object) -> str | None:
    """Name the program that keeps an object in step with Git, if one does."""
    if (found := _marks_of(view, target)) is None:
        return None
    metadata = found.metadata
    if metadata.annotations and metadata.annotations.argo_id:
        return "Argo CD"
    marks = {write.manager for write in managed_fields(metadata.managed_fields)}
    marks |= set(metadata.labels or ())
    return next((name for name, own in _SYNCERS.items() if not marks.isdisjoint(own)), None)


def release_of(view: View, target: Object) -> Release | None:
    """Return the Helm release of which an object is a part."""
    found = None if target.owners else _marks_of(view, target)
    marks = found.metadata.annotations if found else None
    if marks and marks.release_name and marks.release_namespace:
        return Release(marks.release_namespace, marks.release_name)
    return None


def records_of(view: View, release: Release) -> list[Record]:
    """Return a release's records, oldest first. Only their metadata is read."""
    return view.shared(_records_in, release.namespace).get(release.name, [])


def _records_in(view: View, namespace: str) -> dict[str, list[Record]]:
    records: dict[str, list[Record]] = {}
    for resource in (resources.SECRETS, resources.CONFIG_MAPS):
        listed = view.objects(resource, namespace)
        for obj in () if isinstance(listed, Gap) else listed:
            if revision := helm.revision_recorded_in(obj.name):
                records.setdefault(revision.release, []).append(Record(revision.number, obj))
    return {name: sorted(own, key=lambda record: record.number) for name, own in records.items()}


def _helm_rollback(view: View, release: Release, edited: float) -> Remedy:
    """Offer the last revision that was deployed before the one that made an edit at this time."""
    records = records_of(view, release)
    until_then = [one for one in records if (one.object.created or 0) <= edited + ROUNDING]
    for record in reversed(until_then[:-1]):
        found = _marks_of(view, record.object)
        if found and (found.metadata.labels or {}).get("status") in _ONCE_DEPLOYED:
            words = ("rollback", release.name, str(record.number))
            command = view.commands.helm(*words, namespace=release.namespace)
            return Remedy("If that upgrade is to blame, roll it back:", (command,))
    return NO_REMEDY


def _marks_of(view: View, target: Object) -> Labelled | None:
    found = view.body(target.resource, Labelled, target.namespace, target.name)
    return found if isinstance(found, Labelled) else None


def _is_paused(view: View, workload: Object) -> bool:
    """Tell whether a Deployment is paused, in which case kubectl refuses to roll it back."""
    found = view.body(workload.resource, Document, workload.namespace, workload.name)
    return isinstance(found, Document) and dig(found.content, "spec.paused") is True
