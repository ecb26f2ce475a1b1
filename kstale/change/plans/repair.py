"""The plan of `finalizers --patch`, and its result.

It starts at the root of each chain and works outward, since removing one finalizer often lets
Kubernetes clear the rest by itself.
"""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from kstale.change.deletion import losses, preview
from kstale.change.engine.outcome import Outcome
from kstale.change.engine.plan import (
    Expectation,
    Plan,
    Rejections,
    Result,
    Step,
    StepId,
    StepResult,
)
from kstale.change.engine.writes import FinalizeNamespace, RemoveFinalizers
from kstale.change.plans.repair_rules import Consent, decide
from kstale.cluster.view import View
from kstale.controllers.finder import SEARCHED_TYPES
from kstale.diagnose.causes import admission
from kstale.diagnose.causes.live import DryRun, LiveQuestions
from kstale.diagnose.finalizers.diagnosis import explain_remaining, read_namespaces_of
from kstale.diagnose.finalizers.tracer import DeletionTracer
from kstale.graph.storage import DataLoss, StorageLinks
from kstale.model import catalogue, findings, secrecy
from kstale.model.controllers import REASONS, ControllerState
from kstale.model.gaps import Gap
from kstale.model.limits import TIME_TO_SHOW_UP
from kstale.model.objects import Object, Ref
from kstale.model.reasons import Reason
from kstale.model.reports.finalizers import Decision, FinalizersReport, RepairPreview, Stuck
from kstale.model.resources import NAMESPACES
from kstale.model.risks import Risk
from kstale.model.support.errors import Health
from kstale.model.support.wording import listing

Decisions = list[Decision]
_STRANDED = "it will be stranded in storage"


_LEADS = {
    Result.SKIPPED: "not attempted: ",
    Result.WITHDRAWN: "the cluster changed after the plan was shown: ",
}


class RepairPlanner(Struct, frozen=True):
    diagnosis: FinalizersReport
    consent: Consent

    def __call__(self, view: View, rejections: Rejections) -> Plan[Decisions]:
        answers = view.current([item.object for item in self.diagnosis.stuck])
        stuck = [answer for answer in answers.values() if isinstance(answer, Object)]
        read_namespaces_of(view, stuck)
        tracer = DeletionTracer(view, self.diagnosis.live)
        foresee = functools.partial(preview.aftermath_of, view, DataLoss(view, StorageLinks(view)))
        decisions: dict[str, Decision] = {}
        steps: list[Step] = []
        # For each object, the nearest steps at or below it in its chains.
        last_steps: dict[str, frozenset[StepId]] = {}
        for target in _roots_first(tracer, stuck):
            holders = (cause.found.uid for cause in tracer.why(target) if cause.found)
            needs = frozenset(step for uid in holders for step in last_steps.get(uid, ()))
            if tracer.why(target) and (target.uid in answers or self._is_old(target, tracer.now)):
                decision = decide(tracer.explain(target), self.consent, decisions, foresee)
                _drop_rejected(view, decision, rejections)
                for step in _steps_of(view, decision, decisions, needs):
                    steps.append(step)
                    needs = frozenset({step.id})
                decisions[target.uid] = decision
            last_steps[target.uid] = needs

        steps = _without_departing_users(view, decisions, steps)
        refusals = {
            uid: "; ".join(decision.refusals)
            for uid, decision in decisions.items()
            if decision.refusals
        }
        for uid, found in answers.items():
            if isinstance(found, Gap):
                refusals[uid] = f"it could not be read again: {found.message}"
        # Those that are patched themselves are saved by their own step.
        patched = {step.target.uid for step in steps}
        going = {
            obj.uid: obj
            for decision in decisions.values()
            if decision.writes
            for obj in decision.aftermath.deleted
        }
        along = [obj for uid, obj in going.items() if uid not in patched]
        secrets = [
            decision.item.object
            for decision in decisions.values()
            if decision.writes
            and decision.will_go
            and secrecy.holds_secret_data(decision.item.object.ref)
        ]
        return Plan(
            list(decisions.values()),
            steps=tuple(steps),
            expected=tuple(
                Expectation(decision.item.object)
                for decision in decisions.values()
                if decision.will_go
            ),
            staying=tuple(
                decision.item.object for decision in decisions.values() if not decision.will_go
            ),
            refusals=refusals,
            casualties=frozenset(
                obj.ref
                for obj in along
                if not (losses.is_routine(view, obj) or losses.is_remade(view, obj))
            ),
            saves=tuple(losses.worth_saving(view, along, ())),
            losses=tuple(losses.losses_of(view, [*secrets, *along], ())),
            not_before=max(self._waits_for_a_sign(decisions.values()), default=0),
            gaps=tuple(view.gaps),
        )

    def _waits_for_a_sign(self, decisions: Iterable[Decision]) -> Iterator[float]:
        """Yield the times by which an unseen controller would have answered a young deletion.

        A controller outside the cluster looks absent until it does.
        """
        for decision in decisions:
            target, absent = decision.item.object, REASONS[ControllerState.ABSENT]
            unseen = any(
                cause.reason == absent and cause.finalizer in decision.remove
                for cause in decision.item.causes
            )
            if unseen and target.deleted is not None and target.uid != self.consent.forced:
                yield target.deletion_began + TIME_TO_SHOW_UP

    def _is_old(self, target: Object, now: float) -> bool:
        """Tell whether an object further down a chain is stuck too, and so may be patched."""
        if target.deleted is None:
            return False
        return self.diagnosis.named or now - target.deleted >= self.diagnosis.older_than_seconds


def _roots_first(tracer: DeletionTracer, objects: Sequence[Object]) -> Iterator[Object]:
    """Yield these objects and all that hold them, each after its holders."""
    visited: set[str] = set()
    namespaces: set[str | None] = set()
    pending = [(obj, False) for obj in reversed(objects)]
    while pending:
        target, holders_done = pending.pop()
        if holders_done:
            yield target
        elif target.uid not in visited:
            visited.add(target.uid)
            pending.append((target, True))
            causes = list(tracer.why(target))
            # All the content of a namespace waits for the same Pods.
            if causes and causes[0].stands_for and target.namespace not in namespaces:
                namespaces.add(target.namespace)
                causes += causes[0].stands_for
            pending += [(cause.found, False) for cause in causes if cause.found]


def _without_departing_users(
    view: View, decisions: Mapping[str, Decision], steps: Sequence[Step]
) -> list[Step]:
    """Drop the risks to objects that go too. That is known only once all is decided."""

    def departs(user: Ref) -> bool:
        decision = decisions.get(user.uid or "")
        namespace = view.index.named(NAMESPACES, None, user.namespace or "")
        is_let_go = decision is not None and decision.will_go
        return is_let_go or (namespace is not None and namespace.deleting)

    def real(risks: Iterable[Risk], target: Object) -> Iterator[Risk]:
        for risk in risks:
            is_to_a_user = risk.reason in ("InUse", "BackendLost") and risk.object != target.ref
            if not (is_to_a_user and departs(risk.object)):
                yield risk

    for decision in decisions.values():
        risks = tuple(real(decision.aftermath.risks, decision.item.object))
        decision.aftermath = replace(decision.aftermath, risks=risks)
    return [replace(step, risks=frozenset(real(step.risks, step.target))) for step in steps]


def _drop_rejected(view: View, decision: Decision, rejections: Rejections) -> None:
    target = decision.item.object
    for write in (RemoveFinalizers, FinalizeNamespace):
        if rejection := rejections.get(StepId(target.uid, write.action)):
            decision.remove, decision.finalize = [], []
            if refuser := admission.refusal_in(view, target, rejection):
                decision.refuse(refuser.message, [refuser])
            else:
                decision.refuse(f"the dry run failed: {rejection.message}")


def _steps_of(
    view: View, decision: Decision, earlier: Mapping[str, Decision], needs: frozenset[StepId]
) -> Iterator[Step]:
    target = decision.item.object
    if decision.remove:
        write = RemoveFinalizers(tuple(decision.remove))
        step = Step(target, write, needs, risks=frozenset(_risks(decision, decision.remove)))
        yield step
        needs = frozenset({step.id})
    if decision.finalize:
        # No write reaches the content once the namespace is gone, so what is to go goes first.
        content = view.index.in_namespace(target.name)
        going = {obj.uid: obj for obj in content if obj.uid in earlier and earlier[obj.uid].will_go}
        decision.stranded = [obj for obj in content if obj.uid not in going]
        risks = _risks(decision, decision.finalize)
        risks += [Risk("Stranded", obj.ref, _STRANDED) for obj in decision.stranded]
        unseen = (
            f"its {gap.resource} could not be read, and will be stranded"
            for gap in view.scan(target.name)
        )
        risks += [Risk("Stranded", target.ref, message) for message in unseen]
        write = FinalizeNamespace(tuple(decision.finalize))
        yield Step(target, write, needs, awaits=tuple(going.values()), risks=frozenset(risks))


def _risks(decision: Decision, keys: Collection[str]) -> list[Risk]:
    ref, resource = decision.item.object.ref, decision.item.object.resource
    risks = [*decision.aftermath.risks]
    risks += [
        Risk("ExternalLeak", ref, f"without {key}, {catalogue.if_removed(key, resource)}")
        for key in keys
    ]
    for cause in decision.overridden:
        if cause.finalizer in keys:
            message = f"--force would remove its finalizer {cause.finalizer} ({cause.reason})"
            risks.append(Risk("Overridden", cause.object, message))
    return risks


# What became of each object in a repair.


def preview_of(plan: Plan[Decisions]) -> RepairPreview:
    return RepairPreview(plan.details, plan.risks, plan.losses, plan.gaps)


def conclude_repair(
    view: View, diagnosis: FinalizersReport, outcome: Outcome[Decisions], dry_run: DryRun
) -> tuple[FinalizersReport, Health]:
    planned = {decision.item.object.uid: decision for decision in outcome.plan.details}
    # Objects further down a chain join the report, as they get the patches.
    items = {item.object.uid: item for item in diagnosis.items}
    items |= {uid: decision.item for uid, decision in planned.items()}
    report = replace(diagnosis, items=list(items.values()), gaps=list(outcome.plan.gaps))
    refused = (risk for decision in planned.values() for risk in decision.aftermath.risks)
    report.risks = list(dict.fromkeys([*outcome.plan.risks, *refused]))
    for uid, decision in planned.items():
        decision.item.result = "planned" if decision.writes or decision.will_go else "refused"
        decision.item.detail = outcome.plan.refusals.get(uid)
    remains, fresh = outcome.remains, outcome.fresh
    if remains is None or fresh is None:
        return report, Health.of(problem=bool(report.stuck), unknown=bool(report.gaps))

    report.journal = str(outcome.journal) if outcome.journal else None
    known = {gap.resource for gap in report.gaps}
    later = dict.fromkeys([*fresh.gaps, *remains.gaps])
    report.gaps += [gap for gap in later if gap.resource not in known]
    results = defaultdict(list)
    for step in outcome.plan.steps:
        results[step.target.uid].append(outcome.results[step.id])
    present = [remains.present[uid] for uid in planned if uid in remains.present]
    explained = {
        item.object.uid: item
        for item in explain_remaining(view.fresh(), present, LiveQuestions(dry_run))
    }
    unverified = set()
    for uid, decision in planned.items():
        item = decision.item
        _record_writes(item, results[uid])
        if uid not in remains:
            item.result, item.detail = "gone", None
        elif uid in explained:
            _record_presence(item, explained[uid], fresh.refusals.get(uid))
            if decision.will_go and any(result.result is Result.UNKNOWN for result in results[uid]):
                unverified.add(uid)
        elif (
            all(result.result in (Result.DONE, Result.UNKNOWN) for result in results[uid])
            and decision.will_go
        ):
            unverified.add(uid)
            item.result = "failed" if item.result == "planned" else item.result
            item.detail = item.detail or "it could not be read back"
    problem = any(item.object.uid not in unverified for item in report.stuck)
    return report, Health.of(
        problem=problem, unknown=bool(unverified) or _gaps_matter(diagnosis, report)
    )


def _gaps_matter(diagnosis: FinalizersReport, report: FinalizersReport) -> bool:
    """Tell whether what could not be read makes the exit code 3.

    For named objects, only a gap that may hide a holder does. Any other hid the controller or the
    aftermath, and if that mattered the user has already accepted it with --finalizer.
    """
    if not report.named:
        return bool(report.gaps)
    searched = {resource.name for resource in SEARCHED_TYPES}
    roots = findings.roots_of(tuple(cause for item in report.items for cause in item.causes))
    hidden_holder = any(root.reason == Reason.UNREADABLE for root in roots.values())
    return hidden_holder or any(gap.resource not in searched for gap in diagnosis.gaps)


def _record_writes(item: Stuck, results: Sequence[StepResult]) -> None:
    for result in results:
        if result.backup:
            item.backup = str(result.backup)
        if result.result is Result.DONE:
            item.result = "patched"
            continue
        item.result = "refused" if result.result is Result.WITHDRAWN else "failed"
        item.detail = _LEADS.get(result.result, "") + str(result.detail)
        return


def _record_presence(item: Stuck, now: Stuck, refusal: str | None) -> None:
    item.finalizers, item.causes = now.finalizers, now.causes or item.causes
    if item.result == "planned":
        # It needed no write, and was to go by itself.
        item.result = "refused" if refusal else "failed"
    holders = listing(now.finalizers) or "its kubelet"
    item.detail = item.detail or refusal or f"it is still there, held by {holders}"
