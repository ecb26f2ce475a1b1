"""The rule for a PersistentVolumeClaim."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from kstale.diagnose.causes.quotes import quote_event
from kstale.diagnose.why import registry
from kstale.diagnose.why.case import NO_LIMIT, SETTLED, Assessment, Case
from kstale.diagnose.why.faults import references
from kstale.diagnose.why.rules import volumes
from kstale.graph import storage
from kstale.graph.references import Reference, is_missing
from kstale.model import quantities, resources
from kstale.model.answers import State
from kstale.model.decoding import Shape
from kstale.model.documents import Document, dig
from kstale.model.findings import Finding, Quote, Remark, Remedy
from kstale.model.gaps import Gap
from kstale.model.objects import Identity
from kstale.model.reasons import Reason
from kstale.model.shapes import Event
from kstale.model.statuses import conditions_of
from kstale.model.summaries import Summary
from kstale.model.support.clock import parse_time

CLAIM_UNBOUND = "ClaimUnbound"
# A cloud disk is made in well under this.
_LONGEST_PROVISIONING = 300
_LONGEST_RESIZE = 3600
_OLD_CLASS = "volume.beta.kubernetes.io/storage-class"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_PROVISIONER = "volume.kubernetes.io/storage-provisioner"
_DRIVERS = resources.Resource("storage.k8s.io", "v1", "csidrivers", "CSIDriver", namespaced=False)
# Kubernetes hands the work of its old plugins to these drivers. See csi-translation-lib.
_MIGRATED = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/azure-file": "file.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/vsphere-volume": "csi.vsphere.vmware.com",
}
_BEFORE_PROVISIONING = ("ExternalProvisioning", "WaitForFirstConsumer", "WaitForPodScheduled")
_BEFORE_BINDING = ("FailedBinding", "ProvisioningFailed", "VolumeMismatch")


class _StorageClass(Shape, frozen=True):
    metadata: Identity
    provisioner: str = ""
    volume_binding_mode: str = ""


def _is_unbound_or_resizing(_resource: resources.Resource, summary: Summary) -> bool:
    status = summary.status
    return dig(status, "phase") != "Bound" or _shortfall(summary.spec, status) is not None


@registry.rule(
    resources.CLAIMS,
    reads={
        resources.CLAIMS: """
            spec.volumeName spec.storageClassName spec.volumeAttributesClassName spec.volumeMode
            spec.accessModes[] spec.resources.requests.storage status.capacity.storage
            spec.selector?
        """,
        resources.VOLUMES: """
            spec.storageClassName spec.volumeAttributesClassName spec.volumeMode
            spec.accessModes[] spec.capacity.storage
        """,
        resources.STORAGE_CLASSES: "provisioner volumeBindingMode",
        _DRIVERS: "",
    },
    suspect=_is_unbound_or_resizing,
    reasons=[CLAIM_UNBOUND],
)
def claim(case: Case) -> Assessment:
    """Judge a claim by whether it is bound, and has the size that it asks for."""
    return _resized(case) if dig(case.status, "phase") == "Bound" else unbound(case)


def unbound(case: Case, *, is_wanted: bool = False) -> Assessment:
    """Judge a claim that is not bound.

    `is_wanted` says that the scheduler has looked for a volume for it, and found none.
    """
    phase, target, events = dig(case.status, "phase"), case.object, case.events
    failures = [
        event for event in events if event.type != "Normal" or event.reason == "FailedBinding"
    ]
    quotes = [quote_event(event, case.now) for event in (failures or events)[:1]]
    predicate = "has lost its volume" if phase == "Lost" else "is not bound"
    name, below = dig(case.spec, "storageClassName"), []
    volume_name = dig(case.spec, "volumeName")
    withheld = volumes.volume_withheld(case, volume_name) if volume_name else []
    # A class that does not exist is only a label, which volumes made by hand can carry.
    if name and not volume_name:
        below = references.absent(
            case.optional, [Reference(resources.STORAGE_CLASSES, None, name, "uses")]
        )
        advice = "Create it, or make a new claim that names one of these:"
        below = [replace(cause, remedy=replace(cause.remedy, advice=advice)) for cause in below]
    has_failed = phase == "Lost" or failures or withheld or is_wanted
    if not (has_failed or is_being_provided(case)):
        return _before_its_pod(case, quotes)
    waits = (event.time for event in events if event.reason.startswith("WaitFor"))
    began = max([target.created or case.now, *waits])
    is_silent = not has_failed and all(event.reason in _BEFORE_PROVISIONING for event in events)
    driver = _missing_driver(case) if is_silent and not volume_name else []
    is_late = case.now - began > _LONGEST_PROVISIONING
    if not (has_failed or is_late or (driver and case.is_overdue("no driver", began))):
        return case.too_early(f"{predicate} yet", quotes)
    unfit = volumes.nearest_free_volume(case) if _nothing_makes_it(case) else []
    if phase != "Lost" and not volume_name and _has_no_class(case):
        predicate += ": it names no class, and there is no default StorageClass"
    return case.assessed(
        State.BLOCKED,
        CLAIM_UNBOUND,
        predicate,
        _remedy(case, events, has_failed=bool(failures)),
        quotes=quotes,
        below=withheld or below or driver or unfit,
        since=case.last_written if phase == "Lost" else target.created,
    )


def is_being_provided(claim: Case) -> bool:
    """Tell whether an unbound claim waits for its volume, and not for a Pod to be scheduled."""
    if dig(claim.status, "phase") == "Bound":
        return False
    if claim.document.annotations(_SELECTED_NODE):
        return True
    if claim.events:
        return not claim.events[0].reason.startswith("WaitFor")
    found = _class_of(claim)
    return found is None or found.volume_binding_mode != "WaitForFirstConsumer"


def _before_its_pod(case: Case, quotes: list[Quote]) -> Assessment:
    """Judge a claim that gets its volume only once a Pod that uses it has been given a Node."""
    inventory, target = case.inventory, case.object
    users = inventory.users_of_claim(target.namespace, target.name) if inventory.has_pods else None
    if users == []:
        quote = Remark("its class", "binds it when a Pod first uses it, and none does yet")
        return Assessment(State.SETTLED, decided_by=quote)
    # The scheduler marks the claim before it gives the Pod a Node.
    placed = [pod for pod in users or () if pod.spec.node_name]
    if placed and case.is_overdue("no Node chosen", placed[0].metadata.created):
        user = f"pod/{placed[0].metadata.name}"
        advice = "Choose its Node with a nodeSelector, and not with nodeName. To see the Pod:"
        look = case.view.commands.kubectl("describe", user, namespace=target.namespace)
        return case.assessed(
            State.BLOCKED,
            CLAIM_UNBOUND,
            f"waits for the scheduler to choose a Node, but {user} got its Node without that",
            Remedy(advice, (look,)),
            quotes=quotes,
            since=placed[0].metadata.created,
        )
    # The Pod's own rule says when that has taken too long.
    return case.in_progress("is not bound yet", since=None, limit=NO_LIMIT, quotes=quotes)


def _provisioner_of(claim: Case) -> str:
    """Name what should make a claim's volume. For an in-tree plugin, that is its CSI driver."""
    found = _class_of(claim)
    named = claim.document.annotations(_PROVISIONER).get(_PROVISIONER)
    name = named or (found.provisioner if found else "")
    return _MIGRATED.get(name, name)


def _missing_driver(claim: Case) -> list[Finding]:
    """Report a claim's CSI driver that is not installed. Other provisioners leave no such trace."""
    name = _provisioner_of(claim)
    is_csi = "csi" in name.split(".")
    if not (is_csi and is_missing(claim.optional, Reference(_DRIVERS, None, name, "uses"))):
        return []
    remedy = Remedy(
        "Install it, or make a new claim of another class. To see the drivers that there are:",
        (claim.view.commands.kubectl("get", _DRIVERS.plural),),
    )
    ref = Reference(_DRIVERS, None, name, "uses").ref
    return [
        Finding(Reason.REFERENCE_MISSING, ref, f"the CSI driver {name} is not installed", remedy)
    ]


def _remedy(case: Case, events: Sequence[Event], *, has_failed: bool) -> Remedy:
    commands = case.view.commands
    said = {event.reason for event in events if not event.reason.startswith("WaitFor")}
    if not has_failed and said == {"ExternalProvisioning"}:
        advice = (
            f"Its provisioner has said nothing. See whether {_provisioner_of(case) or 'it'} runs:"
        )
        return Remedy(advice, (commands.kubectl("get", "pods", "--all-namespaces"),))
    is_untried = dig(case.status, "phase") != "Lost" and said <= {"FailedBinding"}
    if is_untried and (lack := _nothing_makes_it(case)):
        return Remedy(lack, (commands.kubectl("get", "storageclasses,persistentvolumes"),))
    return case.describe()


def _class_of(claim: Case) -> _StorageClass | None:
    if not (name := dig(claim.spec, "storageClassName")):
        return None
    found = claim.optional.body(resources.STORAGE_CLASSES, _StorageClass, None, name)
    return found if isinstance(found, _StorageClass) else None


def _has_no_class(claim: Case) -> bool:
    """Tell whether a claim names no class, and no default one is there to be filled in."""
    if dig(claim.spec, "storageClassName") is not None or claim.document.annotations(_OLD_CLASS):
        return False
    classes = claim.optional.bodies(resources.STORAGE_CLASSES, Document)
    if isinstance(classes, Gap):
        return any(event.reason == "FailedBinding" for event in claim.events)
    return not any(map(storage.is_default_class, classes))


def _nothing_makes_it(case: Case) -> str | None:
    """Return the advice for a claim that no provisioner will ever serve, or None."""
    name, by_hand = dig(case.spec, "storageClassName"), "Create a PersistentVolume that fits it"
    if dig(case.spec, "volumeName"):
        return None
    if name is None:
        advice = "Make a class the default, after installing its provisioner. Or add a volume:"
        return advice if _has_no_class(case) else None
    if (found := _class_of(case)) and found.provisioner == "kubernetes.io/no-provisioner":
        return f"{by_hand}, as its class {name} makes none:"
    return None if name else f"{by_hand}, as it asks for one without a class:"


def _shortfall(spec: Any, status: Any) -> str | None:
    """Describe a bound claim that is smaller than it asks to be."""
    asked, granted = dig(spec, "resources.requests.storage"), dig(status, "capacity.storage")
    if not (asked and granted) or asked == granted:
        return None
    if quantities.quantity(granted) >= quantities.quantity(asked):
        return None
    return f"has {granted} of the {asked} that it asks for"


def _resized(case: Case) -> Assessment:
    shortfall = _shortfall(case.spec, case.status)
    if shortfall is None:
        return SETTLED
    events = case.events
    # Those about its binding may still be there, and are over.
    warnings = (
        event for event in events if event.type != "Normal" and event.reason not in _BEFORE_BINDING
    )
    failures = [quote_event(event, case.now) for event in warnings][:1]
    unmet = [one for one in conditions_of(case.status) if one.get("status") == "True"]
    failures += [case.quote(one) for one in unmet if str(one.get("type")).endswith("Error")]
    if not failures:
        times = (parse_time(condition.get("lastTransitionTime")) for condition in unmet)
        since = max([case.spec_written, *filter(None, times)])
        quotes = [case.quote(condition) for condition in unmet if condition.get("message")]
        return case.in_progress(shortfall, since=since, limit=_LONGEST_RESIZE, quotes=quotes[:1])
    return case.assessed(
        State.BLOCKED, Reason.RESIZE_FAILED, shortfall, case.describe(), quotes=failures[:1]
    )
