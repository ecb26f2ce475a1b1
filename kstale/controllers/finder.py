"""Finding a controller, and judging whether it works. docs/controllers.md has the method."""

import functools
from collections.abc import Iterable
from dataclasses import replace

from kstale.cluster.view import View
from kstale.controllers import catalogue
from kstale.controllers.activity import Activity, Sign
from kstale.controllers.candidates import Candidate, Candidates, Question, find_candidates
from kstale.controllers.control_plane import control_plane_component
from kstale.controllers.controller import Controller, ControllerState
from kstale.controllers.rights import RBAC_TYPES, Claim, Rights
from kstale.controllers.workloads import WORKLOAD_TYPES, Lease, Workload, Workloads
from kstale.model import shapes
from kstale.model.components import CONTROLLER_MANAGER
from kstale.model.objects import Object
from kstale.model.resources import EVENTS, LEASES, PODS, VOLUMES, Resource
from kstale.support.commands import Commands
from kstale.support.durations import format_duration

SEARCHED_TYPES = (*WORKLOAD_TYPES, LEASES, *RBAC_TYPES, EVENTS, PODS)
# controller-runtime retries a failing object up to 17 minutes apart.
_LONGEST_SILENCE = 20 * 60
# Writes and deletions are dated to the second.
_ROUNDING = 1


class ControllerFinder:
    """It reads nothing until it is asked."""

    def __init__(self, view: View) -> None:
        self._view = view
        self.activity = Activity(view)
        self.rights = functools.cache(lambda: Rights(view))
        self._candidates = functools.cache(self._find_candidates)
        self._foreseen = functools.cache(self._ahead_of_deletion)

    @functools.cached_property
    def workloads(self) -> Workloads:
        return Workloads(self._view)

    def of_finalizer(self, target: Object, key: str) -> Controller:
        question = self._question(target, key)
        candidates = self._candidates(question)
        if not target.deleting:
            return self._foreseen(question)
        if is_built_in(key, target.resource):
            return self._judge(question, candidates, sign=None)
        began = (target.deleted or 0) - target.grace
        signs = self.activity.signs_on(target, key, any_status=candidates.serves_the_type)
        sign = self._newest(each for each in signs if each.time >= began)
        sure = sign is not None and sign.time >= began + _ROUNDING
        controller = self._judge(question, candidates, sign if sure else None)
        if controller.state is not ControllerState.ABSENT:
            return controller
        if (wait := self.activity.next_retry(target) - self._view.now()) > 0:
            promise = f"kopf has set its next try for {format_duration(wait)} from now"
            return Controller(ControllerState.UNKNOWN, (promise,), may_be_running=True)
        if sign is not None and not sure:
            doubt = f"{sign.what} in the second that the deletion began, perhaps in answer to it"
            return Controller(ControllerState.UNKNOWN, (doubt, *controller.evidence))
        if not self.activity.has_read(target):
            return Controller(ControllerState.UNKNOWN, ("its writes and Events could not be read",))
        return controller

    def workloads_for(self, target: Object, key: str) -> list[Workload]:
        """All that could be the controller of this finalizer."""
        return [each.workload for each in self._candidates(self._question(target, key)).workloads]

    def _question(self, target: Object, key: str) -> Question:
        return Question(
            target.resource, target.namespace, key, target.managers_of(key), self._driver(target)
        )

    def _ahead_of_deletion(self, question: Question) -> Controller:
        """Nothing has waited for it yet, so only its work on the type can show life."""
        candidates = self._candidates(question)
        controller = self._judge(question, candidates, sign=None)
        if controller.state is ControllerState.RUNNING or not candidates.serves_the_type:
            return controller
        # A binding that nothing runs as shows an uninstall, which those writes may predate.
        if controller.state is ControllerState.ABSENT and candidates.abandoned:
            return controller
        signs = self.activity.signs_on_type(question.resource)
        return self._judge(question, candidates, self._newest(signs))

    def of_type(self, resource: Resource, *, finds_outsiders: bool = True) -> Controller:
        """Telling an absent controller from one outside the cluster takes a list of the type."""
        question = Question(resource)
        candidates = self._candidates(question)
        controller = self._judge(question, candidates, sign=None)
        unwanted = controller.state is ControllerState.ABSENT and not finds_outsiders
        if controller.state is ControllerState.RUNNING or unwanted:
            return controller
        self._view.preload(resource)
        if not self._view.index.has_any(resource, None):
            return controller
        return self._judge(
            question, candidates, self._newest(self.activity.signs_on_type(resource))
        )

    def of_object(
        self, target: Object, signs: Iterable[Sign] = (), asked: float | None = None
    ) -> Controller:
        """Whoever acts on its spec. `signs` are those of life since that was written.

        `asked` is when that was, if the controller has answered for this object before. One
        that it never touched may be meant for another controller, and proves nothing.
        """
        if target.resource.built_in:
            return control_plane_component(self._view, CONTROLLER_MANAGER)
        question = Question(target.resource, target.namespace)
        controller = self._judge(question, self._candidates(question), self._newest(signs))
        if not controller.has_stopped:
            return controller
        sign = self._newest(self.activity.signs_on_type(target.resource))
        if sign is None or (asked is not None and sign.time < asked + _ROUNDING):
            return controller
        # Each namespace may have an operator of its own, and the write be that of another.
        everywhere = self._candidates(Question(target.resource)).workloads
        if [each.workload.ref for each in everywhere] != [controller.object]:
            return controller
        return self._judge(question, self._candidates(question), sign)

    def _find_candidates(self, question: Question) -> Candidates:
        return find_candidates(self._view, self.workloads, self.rights, question)

    def _driver(self, target: Object) -> str:
        if target.resource != VOLUMES:
            return ""
        volume = self._view.body(VOLUMES, shapes.PersistentVolume, None, target.name)
        return (
            volume.spec.csi.driver
            if isinstance(volume, shapes.PersistentVolume) and volume.spec.csi
            else ""
        )

    def _newest(self, signs: Iterable[Sign]) -> Sign | None:
        oldest = self._view.now() - _LONGEST_SILENCE
        return max((sign for sign in signs if sign.time >= oldest), default=None)

    def _judge(self, question: Question, candidates: Candidates, sign: Sign | None) -> Controller:
        found = self._judge_likeliest(question, candidates, sign)
        # An idle workload with the right rights may be a leftover, or a tool.
        shaky = all(
            each.workload.wanted == 0 or each.claim < Claim.WRITES_STATUS
            for each in candidates.workloads
        )
        gone = found.state in (ControllerState.DOWN, ControllerState.ABSENT)
        if not (gone and shaky and candidates.rivals):
            return found
        doubt = f"{candidates.rivals[0].ref} is ready and may write the type"
        doubt += f", though {found.evidence[0]}" if found.evidence else ""
        return replace(
            found, state=ControllerState.UNKNOWN, evidence=(doubt,), fix=(), may_be_running=True
        )

    def _judge_likeliest(
        self, question: Question, candidates: Candidates, sign: Sign | None
    ) -> Controller:
        if not candidates.workloads:
            return self._without_workload(candidates, sign)
        judged = [
            self._judge_workload(question, each, candidates.leases, sign)
            for each in candidates.workloads
        ]
        judged.sort(key=lambda each: list(ControllerState).index(each.state))
        worst, best = judged[0], judged[-1]
        if candidates.doubtful and sign is None and best.state is ControllerState.RUNNING:
            doubt = f"{_abandoned(candidates)}, but {best.object} may write the type too"
            return replace(
                best, state=ControllerState.UNKNOWN, evidence=(doubt,), may_be_running=True
            )
        if worst.state is best.state or ControllerState.RUNNING is not best.state:
            return worst
        if sign is not None and worst.workload and sign.time > worst.workload.changed + _ROUNDING:
            return best
        doubt = f"two workloads could be it: {worst.evidence[0]}, while {best.evidence[0]}"
        return replace(worst, state=ControllerState.UNKNOWN, evidence=(doubt,), may_be_running=True)

    def _judge_workload(
        self, question: Question, candidate: Candidate, named: list[Lease], sign: Sign | None
    ) -> Controller:
        workload, now, commands = candidate.workload, self._view.now(), self._view.commands
        unheld = [lease for lease in named if self.workloads.holders[lease] is None]
        # Leases of old versions stay behind, so the freshest speaks.
        lease = max(
            [*self.workloads.leases_of(workload), *unheld],
            key=lambda each: each.renewed,
            default=None,
        )
        ref, leads = workload.ref, lease is not None and lease.expires > now

        def found(state: ControllerState, finding: str, *fix: str) -> Controller:
            return Controller(state, (finding, candidate.why), workload, lease, fix)

        def on_workload(*words: str) -> str:
            return commands.kubectl(*words, namespace=ref.namespace)

        logs = on_workload("logs", ref.label, "--all-containers", "--tail=50")

        def running_despite(symptom: str, sign: Sign) -> Controller:
            running = found(ControllerState.RUNNING, f"{symptom}, but {_told(sign, now)}", logs)
            return replace(running, last_sign=sign.time)

        if not workload.ready:
            down_since = workload.changed
            if (
                lease
                and leads
                and (lease.renewed > down_since + _ROUNDING or lease.created >= down_since)
            ):
                return found(
                    ControllerState.RUNNING,
                    f"{ref} has no ready Pod, but {lease.ref.label} is being renewed",
                    logs,
                )
            if sign and sign.time > down_since + _ROUNDING:
                return running_despite(f"{ref} has no ready Pod", sign)
            if not (self.workloads.saw_all and self.workloads.saw_all_leases):
                return found(
                    ControllerState.UNKNOWN,
                    f"{ref} has no ready Pod, but some evidence could not be read",
                )
            if workload.wanted == 0 and ref.kind != "DaemonSet":
                return found(
                    ControllerState.DOWN,
                    f"{ref} is scaled to zero",
                    on_workload("scale", ref.label, "--replicas=1"),
                )
            return found(
                ControllerState.DOWN, f"{ref} has no ready Pod", on_workload("describe", ref.label)
            )
        if self._lacks_rights(question, candidate):
            place = f" in {question.namespace}" if question.namespace else ""
            finding = (
                f"{ref} runs as {workload.account}, "
                f"which may not patch or update {question.resource.name}{place}"
            )
            return found(
                ControllerState.FORBIDDEN, finding, *_restoring(commands, question, candidate)
            )
        if lease and not leads:
            sign = self._its_own(question.resource, sign)
            if sign and sign.time > lease.expires:
                return running_despite(lease.lapse(now), sign)
            finding = f"{ref} has a ready Pod, but {lease.lapse(now)}, so no replica is leading"
            return found(ControllerState.LEADERLESS, finding, workload.restart_command(commands))
        renewing = f", and is renewing {lease.ref.label}" if lease else ""
        return found(ControllerState.RUNNING, f"{ref} has {workload.ready} ready{renewing}", logs)

    def _its_own(self, resource: Resource, sign: Sign | None) -> Sign | None:
        """Another program that writes to the status must not outweigh a lapsed Lease."""
        if sign is None or not sign.status_writer or resource.built_in:
            return sign
        onlookers = self.activity.onlookers(resource)
        if sign.status_writer not in onlookers:
            return sign
        writes = self.activity.signs_on_type(resource)
        return self._newest(each for each in writes if each.status_writer not in onlookers)

    def _lacks_rights(self, question: Question, candidate: Candidate) -> bool:
        account = candidate.workload.account
        if candidate.role is None and account.name == "default":
            return False  # Found by name, and it may have credentials of its own.
        if not question.key and candidate.role and self.rights().grants_of(candidate.role):
            return False  # Until a finalizer waits, writing the status may be all that it needs.
        rights = self.rights()
        return rights.saw_all and not rights.may_write(
            account, question.resource, question.namespace
        )

    def _without_workload(self, candidates: Candidates, sign: Sign | None) -> Controller:
        now = self._view.now()
        lease = max(candidates.leases, key=lambda each: each.renewed, default=None)
        if lease and lease.expires > now:
            evidence = (f"{lease.ref} is being renewed", "the Lease was found by name")
            describe = self._view.commands.kubectl(
                "describe", lease.ref.label, namespace=lease.ref.namespace
            )
            return Controller(ControllerState.RUNNING, evidence, lease=lease, fix=(describe,))
        if sign is not None:
            evidence = (
                _told(sign, now),
                "no workload is in sight, so it may run outside the cluster",
            )
            return Controller(ControllerState.RUNNING, evidence)
        if not (
            self.workloads.saw_all
            and self.workloads.saw_all_leases
            and (not candidates.used_rights or self.rights().saw_all)
        ):
            return Controller(
                ControllerState.UNKNOWN, ("some workloads, Leases or roles could not be read",)
            )
        traces = [_abandoned(candidates)] if candidates.abandoned else []
        traces += [lease.lapse(now)] if lease else []
        return Controller(ControllerState.ABSENT, tuple(traces))


def third_party_keys(target: Object) -> list[str]:
    """Its finalizers that Kubernetes does not clear by itself."""
    keys = (key for key in target.finalizers if key != catalogue.DEFINITION_CLEANUP)
    return [key for key in keys if not is_built_in(key, target.resource)]


def is_built_in(key: str, resource: Resource) -> bool:
    entry = catalogue.look_up(key, resource)
    return entry is not None and CONTROLLER_MANAGER in entry.workloads


def _told(sign: Sign, now: float) -> str:
    return f"{sign.what} {format_duration(max(1, now - sign.time))} ago"


def _abandoned(candidates: Candidates) -> str:
    grant = candidates.abandoned[0]
    return f"{grant.role.ref.label} is bound to {grant.account}, but nothing runs as that account"


def _restoring(commands: Commands, question: Question, candidate: Candidate) -> list[str]:
    account, role = candidate.workload.account, candidate.role
    who = f"{account.namespace}:{account.name}"
    if role is None or not role.lets_write(question.resource):
        if role is not None:
            return [commands.kubectl("edit", role.ref.label, namespace=role.ref.namespace)]
        ask = ("auth", "can-i", "--list", f"--as=system:serviceaccount:{who}")
        return [commands.kubectl(*ask, namespace=question.namespace)]
    kind = role.ref.kind.lower()
    binding = (
        "create",
        f"{kind}binding",
        f"{role.ref.name}-{account.name}",
        f"--{kind}={role.ref.name}",
    )
    return [commands.kubectl(*binding, f"--serviceaccount={who}", namespace=role.ref.namespace)]
