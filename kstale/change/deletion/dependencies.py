"""Finding what each deleted object needs in order to finish going.

That is its finalizers' controllers, their accounts, roles and credentials, the object that made its
type, and the backends of the webhooks that see its last update.
"""

import functools
import re
from collections.abc import Mapping, Sequence

from msgspec import Struct

from kstale.cluster.view import View
from kstale.controllers import finder, links
from kstale.controllers.rights import Rights
from kstale.graph.backends import Admission, is_called_for, webhooks
from kstale.graph.graph import Links
from kstale.graph.made_types import types_made_by
from kstale.graph.ownership import Ownership
from kstale.graph.references import Link
from kstale.model import catalogue, resources, statuses
from kstale.model.controllers import ControllerState, Workload
from kstale.model.documents import Document, dig, loosely
from kstale.model.objects import Object


class Backend(Struct, frozen=True):
    """A Service that goes, or loses all its Pods, while the API server calls it."""

    link: Link
    parts: tuple[Object, ...]
    """The Service and those of its Pods that go."""


def _links_in(view: View) -> Links:
    return Links(view, links.backing_links(view))


class Dependencies:
    def __init__(self, view: View, doomed: Sequence[Object]) -> None:
        self.view = view
        self.links = view.shared(_links_in)
        self.ownership = Ownership(self.view)
        self.doomed: Mapping[str, Object] = {obj.uid: obj for obj in doomed}
        self._parts_of = functools.cache(self._find_parts)
        self.links.prepare(doomed)

    def is_lost(self, target: Object) -> bool:
        """Tell whether an object goes, with no surviving workload to make another."""
        return target.uid in self.doomed and self.ownership.workload_of(target).uid in self.doomed

    @functools.cached_property
    def emptied_services(self) -> list[Object]:
        """The Services that stay, and are left with no Pod."""
        lost = [
            obj
            for obj in self.doomed.values()
            if obj.resource == resources.PODS and self.is_lost(obj)
        ]
        selecting = {link.source.uid: link.source for pod in lost for link in self.links.into(pod)}
        return [
            service
            for service in selecting.values()
            if service.resource == resources.SERVICES
            and service.uid not in self.doomed
            and all(self.is_lost(pod) or self.is_idle(pod) for pod in self._pods_of(service))
        ]

    @functools.cached_property
    def backends(self) -> list[Backend]:
        services = [obj for obj in self.doomed.values() if obj.resource == resources.SERVICES]
        return [
            Backend(
                link, tuple(obj for obj in (service, *self._pods_of(service)) if self.is_lost(obj))
            )
            for service in (*services, *self.emptied_services)
            for link in self.links.into(service)
            if link.verb == "calls"
        ]

    @functools.cached_property
    def makers(self) -> dict[resources.Resource, Object]:
        """For each custom type that was made by an object which goes, that object."""
        return {
            made: maker
            for maker in self.doomed.values()
            for made in types_made_by(self.view, maker)
        }

    def is_idle(self, user: Object) -> bool:
        """Tell whether an object is past harm: finished, an old revision, or being deleted."""
        if user.resource not in (resources.PODS, resources.JOBS, resources.REPLICA_SETS):
            return user.deleting and user.resource.built_in
        document = self.view.body(user.resource, Document, user.namespace, user.name)
        if user.deleting or not isinstance(document, Document):
            return user.deleting
        status = loosely(document.status)
        if user.resource == resources.REPLICA_SETS:
            return bool(user.owners) and dig(loosely(document.spec), "replicas") == 0
        return (
            dig(status, "phase") in ("Succeeded", "Failed")
            or statuses.finished_at(status) is not None
        )

    def words_in_spec(self, target: Object) -> set[str]:
        """Return each string in an object's spec that could be another object's name."""
        view = self.view.shared(View.with_own_gaps)
        found = view.body(target.resource, Document, target.namespace, target.name)
        spec = bytes(found.spec).decode() if isinstance(found, Document) else ""
        return set(re.findall(r'"([a-z0-9.-]+)"(?!:)', spec))

    def needs_of(self, target: Object) -> list[Object]:
        """Return the deleted objects that must outlast this one."""
        needs = [
            part
            for backend in self.backends
            if self._stands_before(backend, target)
            for part in backend.parts
        ]
        for key in catalogue.third_party_keys(target):
            needs += filter(None, [self.makers.get(target.resource)])
            if (
                finder.controller_of_finalizer(self.view, target, key).state
                is not ControllerState.ABSENT
            ):
                needs += self._credentials_of(target)
            for workload in finder.workloads_for(self.view, target, key):
                needs += self._parts_of(workload)
        return list({obj.uid: obj for obj in needs if obj.uid in self.doomed}.values())

    def loss_of(self, workload: Workload, target: Object) -> Object | None:
        """Return a deleted object without which this workload cannot finalize that target."""
        account = self.view.index.named(resources.ACCOUNTS, *workload.account)
        own = self.doomed.get(workload.ref.uid or "")
        if own is not None and self.is_lost(own):
            return own
        # Kubernetes makes a new default account at once.
        if account is not None and account.uid in self.doomed and account.name != "default":
            return account
        grants = self.view.shared(Rights).grants_to_write(
            workload.account, target.resource, target.namespace
        )
        ended = [
            self.doomed.get(grant.binding.uid or "") or self.doomed.get(grant.role.ref.uid or "")
            for grant in grants
        ]
        return ended[0] if ended and all(ended) else None

    def _find_parts(self, workload: Workload) -> list[Object]:
        index = self.view.index
        grants = self.view.shared(Rights).grants_to(workload.account)
        uids = [
            workload.ref.uid,
            *(ref.uid for grant in grants for ref in (grant.binding, grant.role.ref)),
        ]
        parts = [self.doomed[uid] for uid in uids if uid and uid in self.doomed]
        account = index.named(resources.ACCOUNTS, *workload.account)
        own = index.objects.get(workload.ref.uid or "")
        return [*parts, *filter(None, [account]), *(self._used_by(own) if own else ())]

    def _credentials_of(self, target: Object) -> list[Object]:
        """Return what a custom resource names, and what its provider config names in turn."""
        if target.resource.built_in:
            return []
        named = self._used_by(target)
        configurations = [obj for obj in named if not obj.resource.built_in]
        further = [
            used
            for configuration in configurations
            for used in self._used_by(configuration)
            if used.resource.built_in
        ]
        return [*named, *further]

    def _used_by(self, source: Object) -> list[Object]:
        return [
            link.target
            for link in self.links.out_of(source)
            if link.target.resource != resources.NODES
        ]

    def _stands_before(self, backend: Backend, target: Object) -> bool:
        """Tell whether the last update of an object has to pass through this backend."""
        caller, service = backend.link.source, backend.link.target
        if caller.resource == resources.DEFINITIONS:
            return caller.name == target.resource.name
        if caller.resource == resources.API_SERVICES:
            return caller.name.partition(".")[2] == target.resource.group and target.resource.stored
        request = Admission("UPDATE", target.namespace, target)
        return bool(catalogue.third_party_keys(target)) and any(
            ref.uid == caller.uid
            and webhook.client_config.service is not None
            and webhook.client_config.service.name == service.name
            and is_called_for(self.view, webhook, request)
            for ref, webhook in webhooks(self.view)
        )

    def _pods_of(self, service: Object) -> list[Object]:
        return [link.target for link in self.links.out_of(service) if link.verb == "selects"]
