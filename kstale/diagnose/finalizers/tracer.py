"""Following a stuck deletion down to its root causes.

For each finalizer, the tracer asks that finalizer's rule what still holds it, and then traces each
holder in turn. A finalizer with no rule, or with no holder, waits for its controller.
"""

from collections.abc import Callable

from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.controllers import finder
from kstale.diagnose.causes.advice import losses_under, warning_of, with_safe_advice
from kstale.diagnose.causes.quotes import Quoter
from kstale.diagnose.finalizers.rules import (
    Rule,
    collector,
    containers,
    pods,
    protections,
    unverified,
)
from kstale.diagnose.finalizers.rules.controllers import NOT_REACHED, waiting_for_controller
from kstale.diagnose.finalizers.rules.protections import held_by_users
from kstale.graph import uses
from kstale.graph.ownership import ForegroundCycles, Ownership
from kstale.graph.references import Link
from kstale.graph.storage import DataLoss, StorageLinks
from kstale.model import catalogue, shapes
from kstale.model.controllers import REASONS, Controller, ControllerState
from kstale.model.findings import Finding, Remedy, roots_of
from kstale.model.gaps import Gap, Missing, Unreadable
from kstale.model.objects import FOREGROUND, ORPHAN, Object
from kstale.model.pod_shapes import Pod
from kstale.model.reasons import Reason
from kstale.model.reports.finalizers import LiveAnswers, Stuck
from kstale.model.resources import CLAIMS, NAMESPACES, NODES, PODS, VOLUMES
from kstale.model.support.clock import format_duration
from kstale.model.support.wording import listing

_BEING_COPIED = held_by_users(uses.claims_filled_from)
_RULES: dict[str, Rule] = {
    FOREGROUND: collector.blocking_dependents,
    ORPHAN: collector.dependents_to_orphan,
    catalogue.NAMESPACE_CONTENT: containers.remaining_content,
    catalogue.DEFINITION_CLEANUP: containers.remaining_instances,
    catalogue.CLAIM_PROTECTION: protections.claim_in_use,
    catalogue.VOLUME_PROTECTION: protections.volume_bound,
    # A provisioner acts only on a volume that is released, so until then it only waits.
    catalogue.PROVISIONER: protections.volume_bound,
    catalogue.IN_TREE_PROVISIONER: protections.volume_bound,
    catalogue.ATTACHER_PREFIX: protections.still_attached,
    "kubernetes.io/vac-protection": held_by_users(uses.users_of_attributes_class),
    "resource.kubernetes.io/delete-protection": held_by_users(uses.users_of_device_claim),
    "networking.k8s.io/service-cidr-finalizer": held_by_users(uses.users_of_address_range),
    "scheduling.k8s.io/podgroup-protection": held_by_users(uses.members_of_pod_group),
    "provisioner.storage.kubernetes.io/cloning-protection": _BEING_COPIED,
    "provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection": (_BEING_COPIED),
    "snapshot.storage.kubernetes.io/volumesnapshot-as-source-protection": _BEING_COPIED,
    "snapshot.storage.kubernetes.io/pvc-as-source-protection": protections.being_snapshotted,
}
# Past these, a chain is cut down to its roots: one that branches and rejoins grows exponentially.
_LARGEST_NESTED = 60
_DEEPEST_NESTED = 10


# Each level takes several of Python's frames, of which there are 1,000.
_DEEPEST_RECURSION = 50
Causes = tuple[Finding, ...]


class DeletionTracer(Quoter):
    def __init__(self, view: View, live: LiveAnswers | None = None) -> None:
        super().__init__(view, live)
        self.storage = StorageLinks(view)
        self.cycles = ForegroundCycles(view.index)
        # Someone who works in one namespace often may not read the Namespace itself.
        self._optional = view.with_own_gaps()
        self._optional_storage = StorageLinks(self._optional)
        self._data_loss = DataLoss(self._optional, self._optional_storage)
        self._chains = Chains(self._trace)
        self._pod_waits: dict[str, containers.PodWaits] = {}

    @property
    def traced(self) -> list[Object]:
        """Every object that a chain has passed through."""
        return list(self._chains.traced.values())

    def explain(self, target: Object) -> Stuck:
        """Return an object's finalizers, how long it has been deleting, and why."""
        seconds = None if target.deleted is None else int(self.now - target.deleted)
        keys = self.keys_of(target)
        if self._in_grace(target):
            return Stuck(target, causes=(), deleting_seconds=min(seconds or 0, -1), finalizers=keys)
        causes = self.why(target) if target.deleting else self._vanished(target)
        causes = with_safe_advice(self.view, "finalizers", target, causes)
        seconds = seconds and max(seconds, 0)
        return Stuck(target, causes=causes, deleting_seconds=seconds, finalizers=keys)

    def keys_of(self, target: Object) -> tuple[str, ...]:
        """Return an object's finalizers, including those in a Namespace's spec."""
        if target.resource != NAMESPACES:
            return target.finalizers
        body = self.view.body(NAMESPACES, shapes.Namespace, None, target.name)
        if isinstance(body, Missing | Gap):
            return (catalogue.NAMESPACE_CONTENT, *target.finalizers)
        return (*body.spec.finalizers, *target.finalizers)

    def controller_of(self, target: Object, key: str) -> Controller:
        controller = finder.controller_of_finalizer(self.view, target, key)
        self.waits.append((target, controller))
        return controller

    def why(self, target: Object) -> tuple[Finding, ...]:
        """Return the reasons why this object is still there."""
        return self._chains.causes_of(target)

    def _trace(self, target: Object) -> tuple[Finding, ...]:
        return self._why_deleting(target) if target.deleting else self._why_untouched(target)

    def held_by(self, reason: Reason, holder: Object, message: str) -> Finding:
        causes = self.why(holder)
        message += self._describe(holder)
        if any(cause.depth > _DEEPEST_NESTED for cause in causes):
            ends = {root: step for cause in causes for root, step in cause.last_steps.items()}
            causes = tuple(ends.values())
            message += ", and further down the chain:"
        if sum(cause.size for cause in causes) > _LARGEST_NESTED:
            causes = tuple(roots_of(causes).values())
        cause = Finding(reason, holder.ref, message, causes=causes, found=holder, guards=True)
        if self._in_grace(holder):
            return replace(
                cause,
                remedy=Remedy("A Pod above is within its grace period. Wait for that to end."),
            )
        return cause if causes else self._as_root(cause, holder)

    def _describe(self, holder: Object) -> str:
        if holder.deleted is None:
            return self._describe_untouched(holder)
        if self._in_grace(holder):
            return ", which is within its grace period"
        overdue = format_duration(max(1, self.now - holder.deleted))
        return f", {overdue} past its grace period" if holder.grace else ""

    def _as_root(self, cause: Finding, holder: Object) -> Finding:
        """Add the next command to a cause whose holder has no cause of its own."""
        commands = self.view.commands
        if holder.deleting:
            fix = commands.kstale("finalizers", holder.label, namespace=holder.namespace)
            return replace(cause, remedy=Remedy(f"See what holds {holder.label}:", (fix,)))
        if cause.reason in (Reason.CLAIM_IN_USE, Reason.VOLUME_BOUND, Reason.IN_USE):
            may_be_mounted = self._mounts_of(holder) != []
            advice = (
                f"The protection is doing its job. If {holder.label} is no longer needed, "
                f"{'stop any Pod that mounts it. Then ' if may_be_mounted else ''}"
                "this previews its delete and asks:"
            )
            fix = commands.kstale("delete", holder.label, namespace=holder.namespace)
            return warning_of(
                losses_under(self._data_loss, holder, thorough=False),
                replace(cause, remedy=Remedy(advice, (fix,))),
            )
        advice = "Kubernetes should have deleted it. Test whether the controllers keep up:"
        fix = commands.kstale("lag", "--probe")
        return replace(cause, remedy=Remedy(advice, (fix,)), problem=NOT_REACHED)

    def _why_deleting(self, target: Object) -> tuple[Finding, ...]:
        if self._in_grace(target):
            return ()
        if not self._live.writes_need_no_namespace and (vanished := self._vanished(target)):
            return vanished
        refusal = self._live.refusals.get(target.uid)
        causes = []
        for key in dict.fromkeys(self.keys_of(target)):
            found = self._holders(target, key)
            # The refusal also blocks the built-in controller's write, so do not blame that.
            explained = (
                refusal and not refusal.inferred and catalogue.is_built_in(key, target.resource)
            )
            if not (found or explained):
                found = self._waiting(target, key)
            causes += [replace(cause, finalizer=key) for cause in found]
        if target.resource == PODS and target.grace:
            waiting = pods.awaiting_kubelet(self, target)
            # The Job controller waits for the Pod to stop, so then only the kubelet is to blame.
            causes = waiting + [
                cause
                for cause in causes
                if not (waiting and cause.finalizer == catalogue.JOB_TRACKING)
            ]
        if refusal:
            causes.insert(0, refusal)
        offers_removal = any(cause.remedy.removal for cause in causes)
        risks = losses_under(self._data_loss, target, thorough=offers_removal)
        return tuple(warning_of(risks, cause) for cause in causes or [self._unfinished(target)])

    def _holders(self, target: Object, key: str) -> list[Finding]:
        rule = _RULES.get(key) or _RULES.get(key.partition("/")[0] + "/")
        misplaced = (key == catalogue.NAMESPACE_CONTENT and target.resource != NAMESPACES) or (
            rule is protections.volume_bound and target.resource != VOLUMES
        )
        try:
            return rule(self, target) if rule and not misplaced else []
        except Unreadable as error:
            return [unverified(target, error.gap.resource)]

    def _waiting(self, target: Object, key: str) -> list[Finding]:
        causes = waiting_for_controller(self, target, key)
        others = [cause for cause in causes if cause.reason != REASONS[ControllerState.RUNNING]]
        awaited = pods.undrained_pods(self, target) if target.resource == NODES else []
        if target.apply_set and others != causes:
            awaited = self._leaving_members(target)
        return awaited + others if awaited else causes

    def _leaving_members(self, parent: Object) -> list[Finding]:
        """Return the members of an ApplySet that its operator has deleted, and now waits for."""
        return [
            self.held_by(
                Reason.BLOCKING_DEPENDENT, member, f"its operator waits for {member.label}"
            )
            for member in Ownership(self._optional).members_of(parent)
            if member.deleting
        ]

    def _why_untouched(self, target: Object) -> tuple[Finding, ...]:
        """Explain an object that is not being deleted, if it waits for its namespace's turn."""
        if vanished := self._vanished(target):
            return vanished
        namespace = self._namespace_of(target)
        if not (isinstance(namespace, Object) and namespace.deleting):
            return ()
        if target.resource != PODS and self.view.deletes_pods_first:
            if namespace.name not in self._pod_waits:
                self._pod_waits[namespace.name] = containers.PodWaits(self, namespace.name)
            if waits := self._pod_waits[namespace.name].of(target):
                return waits
        failure = containers.content_failure(self, namespace)
        return (failure,) if failure else ()

    def _vanished(self, target: Object) -> tuple[Finding, ...]:
        if target.namespace and isinstance(self._namespace_of(target), Missing):
            return (containers.vanished_namespace(self, target.namespace),)
        return ()

    def _namespace_of(self, target: Object) -> Object | Missing | Gap | None:
        if target.namespace is None:
            return None
        return self._optional.object(NAMESPACES, None, target.namespace)

    def _describe_untouched(self, holder: Object) -> str:
        facts = []
        if holder.resource == PODS:
            pod = self.view.body(PODS, Pod, holder.namespace, holder.name)
            if isinstance(pod, Pod) and pod.is_finished:
                facts.append(f"has finished ({pod.status.phase})")
        mounts = self._mounts_of(holder)
        if not isinstance(mounts, Gap) and mounts:
            facts.append(f"is mounted by {listing(link.source.label for link in mounts)}")
        if holder.owners:
            facts.append(f"belongs to {holder.owners[0].ref().label}")
        unread = " (its Pods could not be read)" if isinstance(mounts, Gap) else ""
        return f", which {listing([*facts, 'is not being deleted'])}{unread}"

    def _mounts_of(self, holder: Object) -> list[Link] | Gap:
        return self._optional_storage.mounts_of(holder) if holder.resource == CLAIMS else []

    def _unfinished(self, target: Object) -> Finding:
        command = self.view.commands.kstale("delete", target.label, namespace=target.namespace)
        message = "nothing holds it, but its delete stopped short of the last step"
        return Finding(
            Reason.DELETE_UNFINISHED,
            target.ref,
            message,
            Remedy("Send the delete again:", (command,)),
        )

    def _in_grace(self, target: Object) -> bool:
        return bool(target.grace) and target.deleted is not None and target.deleted > self.now


# Following a chain of objects that hold one another, however long it is.
#
# Each object is traced once, and a cycle ends the chain. A chain can be deeper than Python's stack
# allows, so a long one is traced in parts.


class _TooDeep(Exception):
    def __init__(self, target: Object, path: set[str]) -> None:
        self.target = target
        self.path = path


class Chains:
    """Remembers each object's causes.

    `trace` returns the causes of one object, and calls `causes_of` for each object that holds it.
    """

    def __init__(self, trace: Callable[[Object], Causes]) -> None:
        self._trace = trace
        self._known: dict[str, Causes] = {}
        self._path: set[str] = set()
        self._interrupted: set[str] = set()
        """The objects above the part of a long chain that is being traced."""
        self.traced: dict[str, Object] = {}

    def causes_of(self, target: Object) -> Causes:
        if target.uid in self._path or target.uid in self._interrupted:
            return ()  # A cycle.
        if target.uid in self._known:
            return self._known[target.uid]
        if len(self._path) == _DEEPEST_RECURSION:
            raise _TooDeep(target, set(self._path))
        return self._traced(target) if self._path else self._traced_in_parts(target)

    def _traced(self, target: Object) -> Causes:
        self.traced[target.uid] = target
        self._path.add(target.uid)
        try:
            self._known[target.uid] = self._trace(target)
        finally:
            self._path.remove(target.uid)
        return self._known[target.uid]

    def _traced_in_parts(self, top: Object) -> Causes:
        """Trace an object. If its chain is too deep, trace the far end first and start again."""
        parts = [(top, set[str]())]
        while parts:
            start, above = parts[-1]
            try:
                self._traced(start)
            except _TooDeep as rest:
                parts.append((rest.target, rest.path))
                self._interrupted |= rest.path
            else:
                parts.pop()
                self._interrupted -= above
        return self._known[top.uid]
