"""Which saved objects a restore refuses. The delete preview and `restore` both ask here."""

from typing import Any

from kstale.model.documents import dig, mappings_in
from kstale.model.helm import revision_recorded_in
from kstale.model.objects import Ref
from kstale.model.resources import (
    API_SERVICES,
    ATTACHMENTS,
    PODS,
    VOLUMES,
    Resource,
)
from kstale.model.risks import Loss
from kstale.model.secrecy import holds_secret_data
from kstale.model.statuses import condition_named, finished_at

_NEVER = {
    ATTACHMENTS.name: "Kubernetes attaches a volume again when a Pod needs it",
    "volumesnapshots.snapshot.storage.k8s.io": "that would take a new snapshot under the old name",
}
_SERVING = ("Ready", "Available")
_ENDED = ("Complete", "Completed", "Succeeded", "Finished", "Failed")
_ONLY_BY_NAME = "so it is restored only if you name it"
WOULD_START_EMPTY = f"it would start on an empty disk, {_ONLY_BY_NAME}"
"""For a StatefulSet whose claim cannot be restored."""


def why_never_restored(resource: Resource, body: dict[str, Any], *, has_data: bool) -> str | None:
    """Say why no restore brings an object back. `has_data` is whether a Secret's is saved."""
    name = str(dig(body, "metadata.name"))
    ref = Ref(resource.api_version, resource.kind, None, name, None)
    if holds_secret_data(ref) and not has_data:
        if revision := revision_recorded_in(name):
            return (
                f"Helm's record of the release {revision.release} is not saved, "
                "and Helm cannot upgrade it or roll it back without that"
            )
        return "the data is not saved, and an empty Secret would pass for the real one"
    if resource == VOLUMES and dig(body, "spec.persistentVolumeReclaimPolicy") != "Retain":
        return "the reclaim policy is not Retain, so the disk may go too"
    return _NEVER.get(resource.name)


def why_only_by_name(resource: Resource, body: dict[str, Any]) -> str | None:
    """Say why creating an object again could do harm, so that the user has to ask for it."""
    if _has_finished(resource, body.get("status")):
        return f"it has finished and would run again, {_ONLY_BY_NAME}"
    webhooks = mappings_in(body.get("webhooks")) if resource.built_in else []
    fails_closed = any(webhook.get("failurePolicy") != "Ignore" for webhook in webhooks)
    if fails_closed or (resource == API_SERVICES and dig(body, "spec.service")):
        return f"requests fail until its backend runs, {_ONLY_BY_NAME}"
    return None


def is_lifted_by_naming(loss: Loss) -> bool:
    """Tell whether a loss is only that a restore needs the object's name."""
    return loss.message.endswith(_ONLY_BY_NAME)


def claim_prefixes(stateful_set: str, spec: Any) -> list[str]:
    """Return the names of a StatefulSet's claims, without the number at their end."""
    templates = mappings_in(dig(spec, "volumeClaimTemplates"))
    return [f"{dig(template, 'metadata.name')}-{stateful_set}" for template in templates]


def _has_finished(resource: Resource, status: Any) -> bool:
    if resource == PODS:
        return dig(status, "phase") in ("Succeeded", "Failed")

    def says(kinds: tuple[str, ...]) -> bool:
        return any(condition_named(status, kind).get("status") == "True" for kind in kinds)

    # An object that is serving can have the end time of its last step, such as its set-up.
    words = (dig(status, "phase"), dig(status, "state"))
    is_ready = says(_SERVING) or dig(status, "ready") is True or any(w in _SERVING for w in words)
    return finished_at(status) is not None and (says(_ENDED) or not is_ready)
