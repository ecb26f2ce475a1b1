"""One class for each built-in kind, with the fields that kstale reads of it.

A list is decoded straight into such a *shape*, which skips every other field. The View caches by
shape, so code that uses the same one also shares the request. Pods and workloads are in
`pod_shapes.py`, and Nodes in `placement.py`.
"""

from kstale.model.decoding import Shape
from kstale.model.objects import Identity, Stamp
from kstale.model.selectors import Selector
from kstale.model.support.clock import parse_time


class Condition(Shape, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None


class ObjectStatus(Shape, frozen=True):
    phase: str = ""
    conditions: tuple[Condition, ...] | None = None

    def condition(self, kind: str) -> Condition | None:
        return next(
            (condition for condition in self.conditions or () if condition.type == kind), None
        )


class _CsiSource(Shape, frozen=True):
    driver: str = ""


class VolumeSpec(Shape, frozen=True):
    csi: _CsiSource | None = None
    claim_ref: Identity | None = None
    persistent_volume_reclaim_policy: str = ""
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""
    volume_mode: str = "Filesystem"
    access_modes: tuple[str, ...] = ()
    capacity: dict[str, str] | None = None
    """None in a snapshot that saved neither the capacity nor the modes."""


class PersistentVolume(Shape, frozen=True):
    metadata: Identity
    spec: VolumeSpec = VolumeSpec()
    status: ObjectStatus = ObjectStatus()


class _AttachmentSource(Shape, frozen=True):
    persistent_volume_name: str = ""


class _AttachmentSpec(Shape, frozen=True):
    node_name: str = ""
    source: _AttachmentSource = _AttachmentSource()


class _AttachmentStatus(Shape, frozen=True):
    detach_error: Condition | None = None


class VolumeAttachment(Shape, frozen=True):
    metadata: Identity
    spec: _AttachmentSpec = _AttachmentSpec()
    status: _AttachmentStatus = _AttachmentStatus()


class _NamespaceSpec(Shape, frozen=True):
    finalizers: tuple[str, ...] = ()


class Namespace(Shape, frozen=True):
    metadata: Identity
    spec: _NamespaceSpec = _NamespaceSpec()
    status: ObjectStatus = ObjectStatus()


class ServiceSpec(Shape, frozen=True):
    type: str = ""
    selector: dict[str, str] | None = None
    publish_not_ready_addresses: bool = False


class Service(Shape, frozen=True):
    metadata: Identity
    spec: ServiceSpec = ServiceSpec()


class ServiceReference(Shape, frozen=True):
    service: Identity | None = None


class ApiService(Shape, frozen=True):
    metadata: Identity
    spec: ServiceReference = ServiceReference()
    status: ObjectStatus = ObjectStatus()


class WebhookRule(Shape, frozen=True):
    operations: tuple[str, ...] = ()
    api_groups: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()


class Webhook(Shape, frozen=True):
    name: str = ""
    client_config: ServiceReference = ServiceReference()
    failure_policy: str = "Fail"
    timeout_seconds: int = 10
    rules: tuple[WebhookRule, ...] | None = None
    namespace_selector: Selector = Selector()
    object_selector: Selector = Selector()


class WebhookConfiguration(Shape, frozen=True):
    metadata: Identity
    webhooks: tuple[Webhook, ...] | None = None


class _Conversion(Shape, frozen=True):
    webhook: Webhook | None = None


class _DefinitionSpec(Shape, frozen=True):
    versions: tuple[Identity, ...] = ()
    conversion: _Conversion = _Conversion()


class Definition(Shape, frozen=True):
    metadata: Identity
    spec: _DefinitionSpec = _DefinitionSpec()
    status: ObjectStatus = ObjectStatus()


class _EventSource(Shape, frozen=True):
    component: str = ""


class _EventSeries(Shape, frozen=True):
    last_observed_time: str | None = None
    count: int = 0


class _Involved(Identity, frozen=True):
    field_path: str = ""
    """For one container of a Pod, such as "spec.containers{app}"."""


class Event(Shape, frozen=True):
    metadata: Stamp
    involved_object: _Involved = _Involved()
    type: str = ""
    reason: str = ""
    message: str = ""
    count: int | None = None
    first_timestamp: str | None = None
    last_timestamp: str | None = None
    event_time: str | None = None
    series: _EventSeries | None = None
    source: _EventSource = _EventSource()
    reporting_component: str = ""

    @property
    def time(self) -> float:
        repeated = self.series.last_observed_time if self.series else None
        text = (
            repeated or self.last_timestamp or self.event_time or self.metadata.creation_timestamp
        )
        return parse_time(text) or 0

    @property
    def first_time(self) -> float:
        return parse_time(self.first_timestamp or self.event_time) or self.time

    @property
    def repeats(self) -> int:
        """How many times it has happened."""
        return (self.series.count if self.series else self.count) or 1

    def may_be_about(self, container: str) -> bool:
        path = self.involved_object.field_path
        return not (path and container) or path.endswith(f"{{{container}}}")

    @property
    def reporter(self) -> str:
        return self.reporting_component or self.source.component


class _LeaseSpec(Shape, frozen=True):
    holder_identity: str | None = None
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_duration_seconds: int | None = None


class Lease(Shape, frozen=True):
    metadata: Stamp
    spec: _LeaseSpec = _LeaseSpec()
