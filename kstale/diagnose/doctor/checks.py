"""Summing up each of `doctor`'s checks in one line, with the command that shows more."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.controllers import finder
from kstale.diagnose.doctor.complaints import Complaint, of_cause, of_operator
from kstale.graph import backends
from kstale.lag.answers import FindThrottled
from kstale.model.controllers import REASONS, Controller, ControllerState
from kstale.model.findings import Finding, roots_of
from kstale.model.gaps import NOT_IN_DUMP, Gap, counted
from kstale.model.objects import Ref
from kstale.model.reasons import Reason
from kstale.model.reports.doctor import Check
from kstale.model.reports.finalizers import FinalizersReport
from kstale.model.reports.lag import Evidence, LagFinding, LagReport
from kstale.model.reports.owners import AuditReport
from kstale.model.resources import Resource
from kstale.model.support.commands import Commands
from kstale.model.support.errors import Health
from kstale.model.support.wording import BUT_INCOMPLETE, count, listing, sentence


def check_lag(
    report: LagReport,
    commands: Commands,
    source_words: Sequence[str],
    may_probe: Callable[[], bool],
    ignores_forbidden: bool,
) -> Check:
    words = list(source_words)
    if ignores_forbidden:
        rows = [row for row in report.items if not row.is_forbidden]
        report = replace(report, items=rows, gaps=counted(report.gaps, ignores_forbidden))
    if report.findings:
        first, *others = report.findings
        summary = first.message + (f"; and {count(len(others), 'more cause')}" if others else "")
    elif report.health is Health.OK:
        caches = [
            row for row in report.items if row.evidence not in (Evidence.LEASE, Evidence.STATUS)
        ]
        summary = all_good(len(caches), "cache", "keeping up")
        statuses = [row for row in report.items if row.evidence is Evidence.STATUS]
        if controllers := {row.name for row in statuses if not row.is_about_operator}:
            built_in = count(len(controllers), "built-in controller")
            summary = f"no lag in {built_in}" + (
                f" and {count(len(caches), 'cache')}" if caches else ""
            )
        if measured := {row.name for row in statuses if row.is_about_operator and row.decided}:
            summary += f", nor in {count(len(measured), 'operator')}"
        if unmeasured := len(report.unmeasured_operators):
            summary += f"; {count(unmeasured, 'operator')} could not be measured"
        summary += (
            "; only the types that the source watches were checked"
            if set(words) - {"--probe"} and not controllers
            else ""
        )
    elif report.undecided:
        summary = (
            f"{len(report.undecided)} of {count(len(report.items), 'cache')} could not be judged"
        )
    elif words or any(gap.reason != "NoEvidence" for gap in report.gaps):
        summary = (
            f"{report.gaps[0].resource}: {report.gaps[0].message}"
            if report.gaps
            else "nothing was measured"
        )
    elif not may_probe():
        summary = (
            "no status or metric shows how the controller-manager does; --skip lag leaves it out"
        )
    else:
        words = ["--probe"]
        summary = (
            "the snapshot has no evidence of the controller-manager; test it on the live cluster"
            if commands.dump
            else "no status or metric shows how the controller-manager does; "
            "doctor --probe tests it"
        )
    whole = " ".join([sentence(summary), *report.caveats]) if report.caveats else summary
    # Suggest `lag` on a dump only if it has findings. Otherwise suggest it on the live cluster.
    command = commands.kstale("lag", *words, live=not report.findings)
    return Check("lag", report.health, whole, command, without_caveats=summary)


def check_deletions(report: FinalizersReport, command: str) -> Check:
    if not report.stuck:
        summary = (
            f"found nothing stuck{BUT_INCOMPLETE}" if report.is_incomplete else "nothing is stuck"
        )
        if older := len(report.older_than_namespace):
            summary += f"; {count(older, 'object is', 'objects are')} from an earlier namespace"
        return Check("finalizers", report.health, summary, command)
    first, *others = roots_of(
        tuple(cause for item in report.stuck for cause in item.causes)
    ).values()
    summary = f"{count(len(report.stuck), 'object is', 'objects are')} stuck: {first.headline}"
    summary += f"; and {count(len(others), 'more cause')}" if others else ""
    return Check("finalizers", report.health, summary, command)


def check_references(report: AuditReport, command: str) -> Check:
    if report.health is Health.UNKNOWN:
        summary = f"found no bad reference{BUT_INCOMPLETE}"
    elif not report.bad:
        summary = all_good(report.references, "owner reference", "valid")
    else:
        doomed = {bad.object.uid for bad in report.bad if bad.consequence == "deleted"}
        leaked = {bad.object.uid for bad in report.bad if bad.consequence == "leaked"}
        summary = (
            f"{count(len(report.bad), 'bad owner reference')}: the collector will delete "
            f"{count(len(doomed), 'object')} and leak {len(leaked):,}"
        )
    return Check("owners", report.health, summary, command)


def check_api_services(view: View) -> Check:
    broken = backends.unavailable_api_services(view)
    unknown = view.gaps or view.resources.gaps
    summary, command = "all are available", view.commands.kubectl("get", "apiservices")
    if broken:
        names = listing(cause.object.name for cause in broken)
        summary = f"{names} unavailable, so no namespace can finish deleting"
        optional = view.with_own_gaps()
        if stopped := [
            ref
            for cause in broken
            for ref in backends.autoscalers_stopped_by(optional, cause.object)
        ]:
            summary += f", and {listing(map(str, stopped))} cannot scale"
        command = view.commands.kstale("why", broken[0].object.label, namespace=None)
    elif unknown:
        summary = "some could not be read"
    status = Health.of(problem=bool(broken), unknown=bool(unknown))
    return Check("apiservices", status, summary, command)


def check_webhooks(view: View, namespace: str | None) -> tuple[Check, list[Complaint]]:
    # A dead converter shows only as a type that cannot be listed.
    failed_lists = view.with_own_gaps().scan(namespace)
    hooks = [*backends.webhooks(view), *backends.conversion_webhooks(view, failed_lists)]
    by_service = [(ref, hook) for ref, hook in hooks if hook.client_config.service is not None]
    failing: dict[Ref, Finding] = {}
    ignored = 0
    for ref, hook in by_service:
        cause = backends.service_problem(view, hook.client_config.service)
        if cause and hook.failure_policy == "Ignore":
            ignored += 1
        elif cause:
            failing[ref] = cause
    parts = []
    if failing:
        failures = (
            f"{ref.name} fails requests, as {cause.message}" for ref, cause in failing.items()
        )
        parts.append(listing(failures, 2))
    elif view.gaps:
        parts.append("some could not be read")
    elif not hooks:
        parts.append("there are no webhooks")
    elif ready := len(by_service) - ignored:
        parts.append(f"{count(ready, 'webhook has', 'webhooks have')} a ready Service")
    if ignored:
        parts.append(f"{ignored} down, but set to let requests through")
    if by_url := len(hooks) - len(by_service):
        parts.append(f"{by_url} called by URL, not checked")
    every = "validatingwebhookconfigurations,mutatingwebhookconfigurations"
    command = view.commands.kubectl("get", every)
    converters = [cause for gap in failed_lists if (cause := backends.conversion_cause(view, gap))]
    converters = [cause for cause in converters if cause.object in failing]
    if failing:
        command = view.commands.kstale("why", next(iter(failing)).label, namespace=None)
    status = Health.of(problem=bool(failing), unknown=bool(view.gaps))
    own = [
        of_cause(
            "webhooks",
            converter,
            view.commands.kstale("why", converter.object.label, namespace=None),
        )
        for converter in converters
    ]
    return Check("webhooks", status, "; ".join(parts), command), own


def all_good(number: int, noun: str, state: str) -> str:
    if number == 0:
        return f"there are no {noun}s"
    if number == 1:
        return f"the one {noun} is {state}"
    return f"all {count(number, noun)} are {state}"


# The `controllers` check: operators that do no work, or are gone while something waits.


class Operators(Struct, frozen=True):
    installed: list[tuple[Resource, Controller]]
    has_types: bool
    gaps: list[Gap]


def find_operators(view: View) -> Operators:
    types = finder.custom_types(view)
    installed = finder.controllers_serving(view, types, only_installed=True)
    undiscovered = [gap for gap in view.resources.gaps if gap.reason == NOT_IN_DUMP]
    return Operators(installed, bool(types), [*undiscovered, *view.gaps])


def check_controllers(
    operators: Operators,
    heard: Sequence[Complaint],
    find_throttled: FindThrottled,
    commands: Commands,
    ignores_forbidden: bool,
) -> tuple[Check, list[Complaint], list[Complaint]]:
    """Sum up the operators. `heard` has the other checks' complaints, which may blame one.

    Return the check, its own complaints, and those of the others that make it a problem.
    """
    ignored = {
        complaint.victim: complaint.root.blamed
        for complaint in heard
        if complaint.is_ignored and complaint.victim is not None
    }
    ignored = {victim: root for victim, root in ignored.items() if not victim.resource.built_in}
    waited_for, waiting = {obj.resource for obj in ignored}, Counter(ignored.values())
    blamed = {
        complaint.root.blamed
        for complaint in heard
        if complaint.victim is None or complaint.victim.ref != complaint.root.blamed
    }
    throttled = find_throttled(
        [
            (resource, controller)
            for resource, controller in operators.installed
            if controller.is_broken or resource in waited_for
        ]
    )
    broken: dict[Ref | None, tuple[Resource, Controller]] = {}
    for resource, controller in operators.installed:
        is_wanted = controller.object in blamed or not controller.scaled_to_zero
        if (controller.is_broken and is_wanted) or controller.object in throttled:
            broken.setdefault(controller.object, (resource, controller))
    own = []
    for ref, (resource, controller) in broken.items():
        command = commands.kstale("controllers", resource.name)
        own.append(of_operator(controller, command, throttled.get(ref) if ref else None))
    if own:
        first, summary = next(iter(broken.values()))[1], own[0].root.headline
        if changes := sum(
            waiting[ref] for ref in {first.object, first.lease.ref if first.lease else None}
        ):
            summary += f"; {count(changes, 'change waits', 'changes wait')} for it"
        if len(own) > 1:
            summary += f"; and {count(len(own) - 1, 'more is', 'more are')} not working"
        command = commands.kstale("controllers") if len(own) > 1 else own[0].command
        return Check("controllers", Health.PROBLEM, summary, command), own, []
    summary, others = _left_waiting(heard)
    if others:
        return (
            Check("controllers", Health.PROBLEM, summary, commands.kstale("controllers")),
            [],
            others,
        )

    def in_state(state: ControllerState) -> int:
        found = operators.installed
        return len(
            {
                controller.object or kind.group
                for kind, controller in found
                if controller.state is state
            }
        )

    unknown = in_state(ControllerState.UNKNOWN)
    summary = "no operator is failing"
    if running := in_state(ControllerState.RUNNING):
        summary += f": {count(running, 'is', 'are')} running"
    if gaps := counted(operators.gaps, ignores_forbidden):
        summary = "some could not be read"
    elif unknown:
        summary = f"the state of {count(unknown, 'controller')} is unknown"
    elif not operators.has_types:
        summary = "there are no custom types"
    status = Health.of(problem=False, unknown=bool(gaps or unknown))
    return Check("controllers", status, summary, commands.kstale("controllers")), [], []


def _left_waiting(heard: Sequence[Complaint]) -> tuple[str, list[Complaint]]:
    """Sum up the complaints about an operator that is not broken, or is nowhere in sight.

    Their problems stay with the checks that met them.
    """
    if stranded := [
        one for one in heard if one.victim and one.root.reason == Reason.CONTROLLER_NOT_VISIBLE
    ]:
        waiting = count(len({one.victim for one in stranded}), "object waits", "objects wait")
        return f"{waiting} for a controller that is nowhere in sight", stranded
    if stale := {
        one: one.root.component
        for one in heard
        if one.check == "lag" and isinstance(one.root, LagFinding) and one.root.is_about_operator
    }:
        return f"{listing(stale.values())} runs, but has missed a change", list(stale)
    passed_over = [
        one
        for one in heard
        if one.victim
        and not one.victim.resource.built_in
        and one.is_ignored
        and one.has_unseen_spec
        and one.root.reason not in REASONS.values()
    ]
    waiting = count(len({one.victim for one in passed_over}), "change waits", "changes wait")
    return f"{waiting} for an operator that runs, but does not act", passed_over
