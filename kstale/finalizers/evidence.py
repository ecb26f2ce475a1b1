"""What the rules may ask about the cluster. A failed read becomes a gap, and the answer None."""

import functools
import re
from typing import Any

from kstale.kube import shapes
from kstale.kube.bodies import B, Bodies
from kstale.kube.errors import Gap, RequestError
from kstale.kube.fetching import get_object
from kstale.kube.inventory import Inventory
from kstale.kube.objects import Object
from kstale.kube.resources import NAMESPACES, PODS, Resource

_EVENTS = Resource("", "v1", "events", "Event", namespaced=True)
_ORDERED_FROM_MINOR = 33


class Evidence:
    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self.cluster = inventory.cluster
        self.commands = inventory.cluster.commands
        self.bodies = Bodies(inventory.cluster)
        self._gaps: dict[Gap, None] = {}
        self._claim_users: dict[str | None, dict[str, list[str]] | None] = {}
        self._warnings: dict[str, dict[str, shapes.Event]] = {}
        self._namespaces: dict[str, Object | Gap | None] = {}

    @property
    def gaps(self) -> list[Gap]:
        return list(self._gaps)

    def record(self, gap: Gap) -> None:
        self._gaps[gap] = None

    def listed(
        self, resource: Resource, shape: type[B], namespace: str | None = None
    ) -> list[B] | None:
        found = self.bodies.listed(resource, shape, namespace)
        if isinstance(found, Gap):
            self.record(found)
            return None
        return found

    def body(
        self, resource: Resource, shape: type[B], namespace: str | None, name: str
    ) -> B | None:
        found = self.bodies.one(resource, shape, namespace, name)
        if isinstance(found, Gap):
            self.record(found)
            return None
        return found

    def named(self, resource: Resource, namespace: str | None, name: str) -> Object | None:
        self.inventory.load([(resource, namespace)])
        return self.inventory.named(resource, namespace, name)

    def namespace(self, name: str) -> Object | Gap | None:
        """None only when a live read says that it does not exist."""
        if name not in self._namespaces:
            try:
                found = self.inventory.named(NAMESPACES, None, name)
                self._namespaces[name] = found or get_object(
                    self.cluster.client, NAMESPACES, None, name
                )
            except RequestError as error:
                self._namespaces[name] = error.gap(NAMESPACES.name)
        return self._namespaces[name]

    def users_of(self, claim: Object) -> list[Object] | None:
        if claim.namespace not in self._claim_users:
            pods = self.listed(PODS, shapes.Pod, claim.namespace)
            users: dict[str, list[str]] = {}
            for pod in pods or ():
                for name in pod.claims:
                    users.setdefault(name, []).append(pod.metadata.name)
            self._claim_users[claim.namespace] = None if pods is None else users
        by_claim = self._claim_users[claim.namespace]
        if by_claim is None:
            return None
        found = [self.named(PODS, claim.namespace, name) for name in by_claim.get(claim.name, ())]
        # A Pod newer than the scan still uses the claim, so the answer is not known.
        return None if None in found else list(filter(None, found))

    def defined_by(self, definition: Object) -> Resource | None:
        plural, _, group = definition.name.partition(".")
        return self.cluster.resources.find(group, plural)

    def last_warning(self, about: Object) -> shapes.Event | None:
        namespace = about.namespace or "default"
        if namespace not in self._warnings:
            # Events only add detail, so failing to read them is no gap.
            events = self.bodies.listed(_EVENTS, shapes.Event, namespace)
            warnings = [] if isinstance(events, Gap) else [e for e in events if e.type == "Warning"]
            warnings.sort(key=lambda event: event.last_timestamp or event.event_time or "")
            self._warnings[namespace] = {event.involved_object.uid: event for event in warnings}
        return self._warnings[namespace].get(about.uid)

    @functools.cached_property
    def deletes_pods_first(self) -> bool:
        """Whether a terminating namespace leaves its other content alone while a Pod remains."""
        try:
            minor = re.match(
                r"\d+", str(self.cluster.client.get("/version", dict[str, Any]).get("minor"))
            )
        except RequestError:
            return True
        return not minor or int(minor[0]) >= _ORDERED_FROM_MINOR
