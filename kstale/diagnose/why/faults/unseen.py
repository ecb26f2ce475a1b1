"""An object that its controller has not acted on, and why not.

A change reaches a controller through the API server's cache, the controller's own cache, and its
work queue. `lag` measures each of those. This file quotes its findings, and falls back on whether
the controller runs at all.
"""

from collections.abc import Hashable

from kstale.controllers import finder, unattended
from kstale.controllers.confinement import confinement_of
from kstale.controllers.progress import readiness, specs
from kstale.controllers.progress.comparison import Comparison
from kstale.controllers.progress.pauses import Pause
from kstale.controllers.progress.work import work_on_spec
from kstale.diagnose.causes.quotes import quote_reading
from kstale.diagnose.why.case import Assessment, Case
from kstale.diagnose.why.faults import working
from kstale.lag import answers
from kstale.model.answers import State
from kstale.model.controllers import CONTROLLER_MANAGER, REASONS, Controller, ControllerState
from kstale.model.findings import Finding, Quote, Remedy
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.reports.lag import Freshness
from kstale.model.statuses import Readiness, observed_generation
from kstale.model.support.clock import format_duration

_REMEDIES = {
    ControllerState.DOWN: "Bring it back:",
    ControllerState.LEADERLESS: "Restart it:",
    ControllerState.FORBIDDEN: "Give it its rights back:",
}


def spec_not_seen(case: Case) -> Assessment:
    """Judge an object whose controller has not yet observed its current spec."""
    target, generation = case.object, case.document.metadata.generation
    waiting = unattended.waiting_for(case.view, work_on_spec(case.view, target, case.document))
    work, controller = waiting
    if waiting.response is not None:
        lead, quotes = f"has not reached generation {generation}", controllers_words(case)
        if waiting.response is not Readiness.FAILED:
            return case.in_progress(
                f"{lead}: its controller is at work on it",
                since=working.last_sign(case, work),
                limit=working.LONGEST_WORK,
                quotes=quotes,
                reason=Reason.CONTROLLER_BUSY,
            )
        doing = "is failing on it"
        if not (work.actions or specs.handler_errors(case.document)):
            doing = "was already failing, and has said nothing since the change"
        return case.assessed(
            State.BLOCKED,
            Reason.CONTROLLER_FAILING,
            f"{lead}: its controller {doing}",
            Remedy("For more of what its controller says:", commands_for_details(case, controller)),
            quotes=quotes,
        )
    if unattended.is_left_alone(case.view, waiting):
        advice = "It may need no status, or be meant for another controller. To see its spec:"
        remedy = case.describe(advice)
        predicate = "has no status to judge by, and its controller has passed it over"
        broken = [broken_controller(target, controller)] if controller.is_broken else []
        return case.assessed(State.UNKNOWN, Reason.NO_STATUS, predicate, remedy, below=broken)
    since = specs.unseen_since(target, case.document)
    wish = f"its controller to see generation {generation}"
    if excuse := unattended.excuse_for(case.optional, waiting):
        predicate = f"waits for {wish}, and {excuse.reason}"
        return case.assessed(State.PROGRESSING, Reason.JUST_CHANGED, predicate)
    # Removing a field leaves no timestamp in managedFields. So after the first generation,
    # `work.since` can be earlier than the real edit.
    is_sure = generation <= 1 or controller.is_broken
    if not case.is_overdue(case.tracer.patience.wait_of(work), work.since if is_sure else None):
        return case.assessed(State.PROGRESSING, Reason.JUST_CHANGED, f"waits for {wish}")
    if target.resource.built_in and _has_moved_since(case, target.resource.kind.lower()):
        return case.assessed(
            State.PROGRESSING,
            Reason.CONTROLLER_BUSY,
            f"has not reached generation {generation}: its controller is at work on it",
        )
    waits = f"has waited {format_duration(max(1, case.now - since))}" if since else "still waits"
    below = hops_at_fault(case, target, controller)
    predicate = f"{waits} for {wish}"
    return case.assessed(State.IGNORED, Reason.IGNORED, predicate, below=below, since=since)


def miscounted(case: Case) -> Assessment | None:
    """Report a status that disagrees with the objects that it counts.

    `verdict_on` asks this before any rule, since nothing else in such a status can be trusted.
    """
    found = case.tracer.disagreement_on(case.object)
    return wrongly_published(case, found) if found else None


def wrongly_published(case: Case, found: Comparison, lead: str = "") -> Assessment | None:
    """Report a count or list that has been wrong for longer than the threshold.

    `lead` begins the sentence, for a list that is kept in another object such as an EndpointSlice.
    """
    target = case.object
    if found.disagreement is None:
        return None
    text = lead + found.disagreement.text
    controller = finder.control_plane_component(case.view, CONTROLLER_MANAGER)
    if case.view.is_frozen:
        stale = case.tracer.lag.having(Freshness.STALE) if case.tracer.lag else []
        if not any(row.name == found.duty.controller for row in stale):
            return None
    # A controller publishes only once it has made all of an object's Pods, so each is a step.
    elif not case.is_overdue((found.published, found.disagreement.steps)):
        return case.too_early(text)
    elif _has_moved_since(case, found.duty.controller):
        return case.assessed(
            State.PROGRESSING, Reason.CONTROLLER_BUSY, f"{text}, though its controller is at work"
        )
    below, since = hops_at_fault(case, target, controller), found.disagreement.since
    return case.assessed(State.IGNORED, Reason.IGNORED, text, below=below, since=since)


def _has_moved_since(case: Case, controller: str) -> bool:
    """Tell whether `lag`, which watches for longer, has seen this controller make progress."""
    return (
        case.tracer.lag is not None
        and not case.view.is_frozen
        and case.tracer.lag.keeps_up(controller)
    )


def next_step_due(
    case: Case,
    predicate: str,
    mark: Hashable,
    *,
    component: str = CONTROLLER_MANAGER,
    since: float | None = None,
) -> Assessment:
    """Judge an object that only needs its built-in controller to take the next step.

    It is ignored once `mark`, which changes with every step, has stayed the same for too long.
    """
    if not case.is_overdue(mark, since):
        return case.too_early(predicate)
    controller = finder.control_plane_component(case.view, component)
    below = hops_at_fault(case, case.object, controller, component)
    return case.assessed(
        State.IGNORED, Reason.IGNORED, f"{predicate}, and nothing moves", below=below
    )


def hops_at_fault(
    case: Case, target: Object, controller: Controller, component: str = CONTROLLER_MANAGER
) -> list[Finding]:
    """Return why a controller has not acted: a finding of `lag`, or the controller's own state."""
    findings = (
        answers.findings_for(case.tracer.lag, target.resource, controller.object)
        if case.tracer.lag
        else []
    )
    causes = [finding.as_cause_of(target.ref) for finding in findings]
    if not (target.resource.built_in or controller.is_broken):
        case.tracer.waits.append((target, controller))
        causes = [cause.quoting(case.tracer.log_of(target)) for cause in causes]
    # A stale watch cache does not explain a broken controller, so report both. Any other finding
    # of `lag` already says why the controller does no work.
    if controller.is_broken and all(
        finding.reason == Reason.WATCH_CACHE_STALE for finding in findings
    ):
        return [*causes, broken_controller(target, controller, component)]
    if causes:
        return causes
    checked = case.tracer.lag is not None and answers.has_fresh_caches(
        case.tracer.lag, target.resource
    )
    if target.resource.built_in:
        return [_silent_component(case, target, controller, component, checked=checked)]
    if confined := serves_elsewhere(case, target, controller):
        return [confined]
    silent = _silent_operator(case, target, controller, checked=checked)
    return [silent.quoting(case.tracer.log_of(target))]


def broken_controller(
    target: Object, controller: Controller, component: str = CONTROLLER_MANAGER
) -> Finding:
    """Report a controller that is down, has no leader, or has lost its rights."""
    state = "is down" if controller.may_be_running else "does no work"
    message = f"the controller of {target.resource.name} {state}: {controller.evidence[0]}"
    advice = _REMEDIES[controller.state]
    if target.resource.built_in:
        message = f"{component} has no leader: {controller.evidence[0]}"
        advice = "Restart it, or on a managed cluster ask the provider to. Where it runs as Pods:"
    elif controller.state is ControllerState.DOWN and not controller.scaled_to_zero:
        advice = "See why it is not ready:"
    lease = controller.lease if controller.state is ControllerState.LEADERLESS else None
    blamed = lease.ref if lease else controller.object or target.ref
    problem = ("controller", component if target.resource.built_in else str(blamed))
    remedy = Remedy(advice, controller.fix)
    return Finding(REASONS[controller.state], blamed, message, remedy, problem=problem)


def serves_elsewhere(case: Case, target: Object, controller: Controller) -> Finding | None:
    """Report that a type's operators have rights to it only in other namespaces."""
    confinement = None if controller.is_broken else confinement_of(case.optional, target)
    if confinement is None:
        return None
    operator, remedy = confinement.operators[0], confinement.remedy(case.view.commands)
    problem = ("controller", str(operator), str(target.namespace))
    return Finding(Reason.CONTROLLER_FORBIDDEN, operator, str(confinement), remedy, problem=problem)


def _cache_clause(checked: bool) -> str:
    return "the API server's cache " + ("is fresh" if checked else "could not be checked")


def _silent_component(
    case: Case, target: Object, controller: Controller, component: str, *, checked: bool
) -> Finding:
    leads = controller.state is ControllerState.RUNNING
    lease = (
        "renews its Lease but does not act"
        if leads
        else "does not act, and no Lease of it is visible to you"
    )
    commands = case.view.commands
    advice, fix = "See whether it keeps up with the rest:", commands.kstale("lag")
    if component != CONTROLLER_MANAGER:
        advice = "See whether it runs. Where it runs as Pods:"
        fix = commands.kubectl(
            "get", "pods", "-l", f"component={component}", namespace="kube-system"
        )
    return Finding(
        Reason.CONTROLLER_SILENT if leads else REASONS[controller.state],
        controller.object or target.ref,
        f"{component} {lease}; {_cache_clause(checked)}",
        Remedy(advice, (fix,)),
        problem=("controller", component),
    )


def _silent_operator(
    case: Case, target: Object, controller: Controller, *, checked: bool
) -> Finding:
    commands, type_name = case.view.commands, target.resource.name
    blamed, evidence = controller.object or target.ref, "; ".join(controller.evidence[:1])
    survey = commands.kstale("controllers", type_name)
    problem = ("controller", str(controller.object or target.resource.group))
    if controller.state is not ControllerState.RUNNING:
        absent = controller.state is ControllerState.ABSENT
        message = f"the state of the controller of {type_name} is unknown"
        if absent:
            message = f"no controller of {type_name} is visible, though one may run elsewhere"
        return Finding(
            REASONS[controller.state],
            blamed,
            f"{message} ({evidence})" if evidence else message,
            Remedy(
                "Install or start it. To see the evidence:" if absent else "See the evidence:",
                (survey,),
            ),
            problem=problem,
        )
    advice = "It may be meant for another controller, or this one may be stuck. To tell which:"
    return Finding(
        Reason.CONTROLLER_SILENT,
        blamed,
        f"the controller of {type_name} runs ({evidence}) but does not act; "
        + _cache_clause(checked),
        Remedy(advice, controller.fix or (case.kubectl("describe"),)),
        problem=problem,
    )


def controllers_words(case: Case) -> list[Quote]:
    """Quote what a controller has said about an object, without repeats.

    That is kopf's errors, the worst part of the status, an unmet Ready, a warning, and log lines.
    """
    target = case.object
    observed = observed_generation(target.resource, case.status) or 0
    quotes = [
        *specs.handler_errors(case.document),
        quote_reading(readiness.read_status(target.resource, case.status, observed), case.now),
    ]
    ready = case.condition("Ready")
    if ready.get("message") and ready.get("status") != "True":
        quotes.append(case.quote(ready))
    quotes += case.best_warning()
    distinct = {quote.text: quote for quote in reversed(quotes)}
    return [*reversed(distinct.values()), *case.tracer.log_of(target)]


def commands_for_details(case: Case, controller: Controller) -> tuple[str, ...]:
    """Return the commands that show more, and mark the controller's log for `--logs` to read."""
    case.tracer.waits.append((case.object, controller))
    logs = controller.fix if controller.workload else ()
    return (case.kubectl("describe"), *logs)


# An object that is waiting because somebody has paused it.


def paused(case: Case, pause: Pause) -> Assessment:
    """Report a pause, with the command that lifts it or that shows who set it."""
    place = "" if pause.object.uid == case.object.uid else f" of {pause.object.label}"
    way = "To lift that" if pause.lifts else "Leave that to whoever set it. To see who"
    return case.assessed(
        State.PAUSED,
        Reason.PAUSED,
        f"is paused by {pause.marker}{place}",
        Remedy(f"Find out why it was paused. {way}:", (pause.command,)),
    )
