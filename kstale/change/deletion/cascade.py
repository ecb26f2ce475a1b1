"""Working out all that a delete reaches, and what holds each object.

`collector.py` knows only owner references. This adds what goes with a Namespace, a CRD, a Node or
the parent of an ApplySet, and the finalizers that will keep an object from going.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from kstale.change.deletion import collector
from kstale.cluster.view import View
from kstale.controllers import finder
from kstale.graph.ownership import UNRESOLVABLE, OwnerLink, Ownership
from kstale.graph.references import Link
from kstale.graph.storage import StorageLinks
from kstale.model import catalogue, resources, statuses
from kstale.model.controllers import ControllerState
from kstale.model.documents import Document, loosely
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import FOREGROUND, ORPHAN, Labelled, Object
from kstale.model.placement import Node
from kstale.model.pod_shapes import Pod
from kstale.model.reports.delete import Fate, Policy, Uninstall
from kstale.model.reports.owners import Validity
from kstale.model.selectors import Selector
from kstale.model.support.wording import listing

_SOLID, _DANGLING = frozenset({collector.Effect.SOLID}), frozenset({collector.Effect.DANGLING})


NOT_SERVED = "NotServed"
TOKEN_OF = "kubernetes.io/service-account.uid"


_SELF_CLEARING = (ORPHAN, FOREGROUND, catalogue.JOB_TRACKING, catalogue.DEFINITION_CLEANUP)


class Solution(NamedTuple):
    final: collector.Prediction
    settled: collector.Prediction
    """The state for as long as the holds last."""
    holds: dict[str, str]
    containers: dict[str, Object]
    """What an object goes with, other than an owner: its Namespace or its CRD, for example."""


class Cascade:
    def __init__(self, view: View, targets: Sequence[Object]) -> None:
        self._view = view
        self._storage = StorageLinks(view)
        self.targets = targets
        graph = Ownership(view)
        for target in targets:
            graph.load_around(target)
        self._content: dict[str, Sequence[Object]] = {}
        self.objects: dict[str, Object] = {}
        fresh = list(targets)
        while fresh:
            reached = [
                descendant
                for descendant in graph.descendants(fresh)
                if descendant.uid not in self.objects
            ]
            self.objects |= {obj.uid: obj for obj in reached}
            content = {
                obj.uid: followers for obj in reached if (followers := followers_of(view, obj))
            }
            self._content |= content
            fresh = list({obj.uid: obj for group in content.values() for obj in group}.values())
            # What they own is reached through them, and so comes after them.
            fresh.sort(key=lambda obj: bool(obj.owners))
        graph.fetch_owners(self.objects.values())
        self.links = {uid: graph.links(obj) for uid, obj in self.objects.items()}
        self._members = {
            uid: collector.Member(
                [self._edge(link) for link in self.links[uid]],
                collector.policy_in_force(obj) or Policy.BACKGROUND,
                obj.deleting,
                obj.resource.collected,
            )
            for uid, obj in self.objects.items()
        }

    def reach_of(self, starts: Iterable[Object]) -> set[str]:
        """Return the UIDs of these objects, and of all that deleting them touches."""
        reached, pending = set(), list(starts)
        while pending:
            obj = pending.pop()
            if obj.uid in self.objects and obj.uid not in reached:
                reached.add(obj.uid)
                pending += [*self._view.index.dependents(obj), *self._content.get(obj.uid, ())]
        return reached

    def entangled(self, targets: Sequence[Object]) -> list[list[Object]]:
        """Group the targets whose cascades touch. The order matters only within a group."""
        neighbours = defaultdict(list)
        for uid in self.reach_of(targets):
            obj = self.objects[uid]
            for other in (*self._view.index.dependents(obj), *self._content.get(uid, ())):
                neighbours[uid].append(other.uid)
                neighbours[other.uid].append(uid)
        group_of: dict[str, str] = {}
        groups = defaultdict(list)
        for target in targets:
            pending = [target.uid]
            while pending:
                uid = pending.pop()
                if uid not in group_of:
                    group_of[uid] = target.uid
                    pending += neighbours[uid]
            groups[group_of[target.uid]].append(target)
        return list(groups.values())

    def _edge(self, link: OwnerLink) -> collector.Edge:
        outside = _DANGLING
        if link.validity is Validity.VALID:
            outside = frozenset() if link.reference.uid in self.objects else _SOLID
        elif link.validity in UNRESOLVABLE:
            outside = frozenset({collector.Effect.UNRESOLVABLE})
        elif link.validity is Validity.UNREADABLE:
            outside = _SOLID | _DANGLING
        return collector.Edge(
            link.reference.uid, bool(link.reference.block_owner_deletion), outside
        )

    def solve(
        self, policy: Policy, cleared: Mapping[str, Collection[str]] | None = None
    ) -> Solution:
        """Predict each object's fate. `cleared` has the finalizers that will be removed, by UID."""
        keys = cleared or {}
        final, containers = self._with_content(policy, {})
        doomed = [self.objects[uid] for uid, ways in final.ways.items() if ways]
        settled, holds = final, dict[str, str]()

        def remains(uid: str) -> bool:
            return settled.fates.get(uid) != {Fate.DELETED}

        # A held Pod holds its claim, which holds its namespace; holds only ever grow.
        while more := {
            obj.uid: hold
            for obj in doomed
            if obj.uid not in holds
            and (hold := hold_on(self._view, self._storage, obj, remains, keys.get(obj.uid, ())))
        }:
            holds |= more
            settled, _ = self._with_content(policy, holds)
        return Solution(final, settled, holds, containers)

    def _with_content(
        self, policy: Policy, holds: Mapping[str, str]
    ) -> tuple[collector.Prediction, dict[str, Object]]:
        roots = dict.fromkeys((target.uid for target in self.targets), policy)
        for target in self.targets:
            # The server ignores the policy in a CRD's first DELETE.
            if target.resource == resources.DEFINITIONS and not target.deleting:
                roots[target.uid] = Policy.BACKGROUND
        containers: dict[str, Object] = {}
        emptied: set[str] = set()
        doubtful: set[str] = set()
        while True:
            prediction = collector.predict(self._members, roots, holds)
            opened = [
                uid
                for uid in self._content
                if prediction.ways[uid]
                and uid not in emptied
                and (self.objects[uid].resource in resources.CONTAINERS or uid not in holds)
            ]
            if not opened:
                for uid in doubtful:
                    prediction.fates[uid].add(Fate.KEPT)
                return prediction, containers
            for uid in opened:
                emptied.add(uid)
                container, content = self.objects[uid], self._content[uid]
                pods = [obj for obj in content if obj.resource == resources.PODS]
                if (
                    container.resource == resources.NAMESPACES
                    and any(pod.uid in holds for pod in pods)
                    and self._view.deletes_pods_first
                ):
                    content = pods
                for obj in content:
                    # An operator decides for itself what to delete, and kstale cannot see how.
                    if container.apply_set and obj.part_of == container.apply_set.id:
                        doubtful.update(self._only_through(obj, prediction))
                    own = self._members[obj.uid].own_policy
                    roots.setdefault(
                        obj.uid,
                        Policy.BACKGROUND if container.resource == resources.NAMESPACES else own,
                    )
                    if container.resource in resources.CONTAINERS or obj.uid not in containers:
                        containers[obj.uid] = container
                    if prediction.fates[uid] & {Fate.KEPT, Fate.ORPHANED}:
                        doubtful.add(obj.uid)

    def _only_through(self, member: Object, so_far: collector.Prediction) -> set[str]:
        """Return the UIDs of a member and of all below it, unless they go in any case."""
        return {uid for uid in self.reach_of([member]) if not so_far.ways[uid]}


# What is deleted along with an object, though no owner reference says so.


def followers_of(view: View, leader: Object) -> Sequence[Object]:
    if leader.resource == resources.NODES:
        return _pods_on(view, leader)
    if leader.resource == resources.SERVICES:
        # The endpoints controller deletes those of the same name, whoever made them.
        endpoints = view.index.named(resources.ENDPOINTS, leader.namespace, leader.name)
        return [endpoints] if endpoints else []
    if leader.resource == resources.ACCOUNTS:
        return _tokens_of(view, leader)
    if leader.apply_set and _is_pruned_on_delete(view, leader):
        return Ownership(view).members_of(leader)
    return content_of(view, leader)


def _is_pruned_on_delete(view: View, parent: Object) -> bool:
    """Tell whether an operator may delete an ApplySet's members before it lets the parent go.

    It needs a finalizer for that. One that is down counts, since it does so when it is back.
    """
    controllers = (
        finder.controller_of_finalizer(view, parent, key)
        for key in catalogue.third_party_keys(parent)
    )
    return not parent.resource.built_in and any(
        controller.state is not ControllerState.ABSENT for controller in controllers
    )


def content_of(view: View, container: Object) -> Sequence[Object]:
    if container.resource == resources.NAMESPACES:
        content = view.index.in_namespace(container.name)
        return [obj for obj in content if "delete" in obj.resource.verbs]
    if container.resource != resources.DEFINITIONS:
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
    found = view.body(resources.DEFINITIONS, Document, None, definition.name)
    if not isinstance(found, Document):
        return found if isinstance(found, Gap) else None
    if statuses.condition_named(loosely(found.status), "Established").get("status") != "True":
        return None
    return Gap(definition.name, None, NOT_SERVED, "its CRD serves no version")


def account_of_token(secret: Document) -> str | None:
    """Return the UID of the ServiceAccount whose token a Secret holds, if it holds one."""
    return secret.annotations(TOKEN_OF).get(TOKEN_OF)


def _pods_on(view: View, node: Object) -> list[Object]:
    pods = view.maybe(resources.PODS, Pod)
    placed = (pod.metadata.uid for pod in pods if pod.spec.node_name == node.name)
    return [view.index.objects[uid] for uid in placed if uid in view.index.objects]


def _tokens_of(view: View, account: Object) -> list[Object]:
    """Return a ServiceAccount's token Secrets, by the annotation that the token controller sets."""
    if not view.index.has_any(resources.SECRETS, account.namespace):
        return []
    secrets = view.maybe(resources.SECRETS, Document, account.namespace)
    own = (secret.metadata.uid for secret in secrets if account_of_token(secret) == account.uid)
    return [view.index.objects[uid] for uid in own if uid in view.index.objects]


# What will keep a deleted object from going, apart from the garbage collector.


def hold_on(
    view: View,
    storage: StorageLinks,
    target: Object,
    remains: Callable[[str], bool],
    cleared: Collection[str] = (),
) -> str | None:
    """Describe what will hold an object, or return None if nothing will.

    `remains` tells whether the object with a given UID will still be there. `cleared` are the
    finalizers that their controller is counted on to remove.
    """
    keys = [key for key in target.finalizers if key not in (*_SELF_CLEARING, *cleared)]
    if catalogue.CLAIM_PROTECTION in keys:
        keys.remove(catalogue.CLAIM_PROTECTION)
        mounts = storage.mounts_of(target)
        if not isinstance(mounts, Gap) and (pods := _remaining(mounts, remains)):
            return f"{catalogue.CLAIM_PROTECTION}, while {pods} mounts it"
    if catalogue.VOLUME_PROTECTION in keys:
        keys.remove(catalogue.VOLUME_PROTECTION)
        bindings = storage.bindings_of(target)
        if isinstance(bindings, Gap):
            return f"{catalogue.VOLUME_PROTECTION}, if it has a claim, which could not be read"
        if claim := _remaining(bindings, remains):
            return f"{catalogue.VOLUME_PROTECTION}, while it is bound to {claim}"
    if keys:
        return f"the finalizer{'s' if len(keys) > 1 else ''} {listing(keys)}"
    if target.resource == resources.PODS:
        return dead_node_under(view, target, remains)
    if left := [obj for obj in content_of(view, target) if remains(obj.uid)]:
        return f"its content, such as {min(left, key=lambda obj: obj.order).label}"
    if target.resource == resources.NAMESPACES and (failed := view.resources.unavailable):
        return f"the unavailable API {failed[0].resource}"
    return None


def _remaining(links: list[Link], remains: Callable[[str], bool]) -> str:
    return listing(link.source.label for link in links if remains(link.source.uid))


def dead_node_under(view: View, target: Object, remains: Callable[[str], bool]) -> str | None:
    pod = view.body(resources.PODS, Pod, target.namespace, target.name)
    if isinstance(pod, Missing | Gap) or pod.is_finished or not pod.spec.node_name:
        return None
    if pod.spec.termination_grace_period_seconds == 0:
        return None
    node = view.body(resources.NODES, Node, None, pod.spec.node_name)
    if isinstance(node, Missing | Gap) or node.ready:
        return None
    if not remains(node.metadata.uid):
        return None  # The Pods of a Node that is gone are deleted by force.
    return f"node/{pod.spec.node_name}, which is not Ready"


Criterion = Callable[[Labelled], str | None]
"""Says how an object has stopped being one of the targets, or None while it still is one."""


class Targets(Struct, frozen=True):
    objects: Sequence[Object]
    name: str | None = None
    """What to call them, if they were not named one by one and so have no order of their own."""
    criterion: Criterion | None = None
    """For targets that were chosen by their labels or annotations, which can change."""
    uninstall: Uninstall | None = None


def matching(selector: Selector, as_typed: str) -> Criterion:
    def why_unmatched(found: Labelled) -> str | None:
        matches = selector.matches(found.metadata.labels or {})
        return None if matches else f"no longer matches {as_typed}"

    return why_unmatched
