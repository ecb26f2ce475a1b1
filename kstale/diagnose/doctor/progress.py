"""The checks `progress` and `nodes`: what `why` says of the objects that look unwell."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import Struct, field

from kstale.cluster.view import View
from kstale.controllers.progress.specs import WORKLOADS
from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.doctor.checks import all_good
from kstale.diagnose.doctor.complaints import Complaint, of_answer
from kstale.diagnose.doctor.screening import Suspects, screen, unwell_nodes
from kstale.diagnose.why import explanation
from kstale.diagnose.why.case import Assessment
from kstale.graph import backends
from kstale.model import resources
from kstale.model.answers import Answer, State
from kstale.model.controllers import Controller
from kstale.model.findings import Finding, walk
from kstale.model.gaps import Gap, counted
from kstale.model.objects import Object, Ref
from kstale.model.reports.doctor import Check, Problem
from kstale.model.reports.lag import LagReport
from kstale.model.support.commands import Commands
from kstale.model.support.errors import Health
from kstale.model.support.wording import BUT_INCOMPLETE, count, ends_of, listing


class Answers(Struct):
    asked: dict[Object, str] = {}
    """Each with the check that picked it."""
    complaints: list[Complaint] = []
    suspects: Suspects = field(default_factory=Suspects)
    paused: list[Object] = []
    gaps: list[Gap] = []
    unexplained: list[Object] = []
    """Workloads that lack ready Pods, for a reason that could not be read."""
    unjudged: list[Ref] = []
    """The objects that `why` calls unknown although it could read all about them."""
    leads: list[Finding] = []
    """What may be a fault: `why` has a doubt that it cannot prove, or the work takes long."""
    starting: list[Object] = []
    """What has no ready Pod yet, and is being worked on."""
    nodes: int = 0
    node_states: Counter[State] = field(default_factory=Counter)
    node_gaps: list[Gap] = []

    @property
    def held_back(self) -> list[Object]:
        """Those of the paused that leave a change undone, unlike a suspended Job or CronJob."""
        return [
            one for one in self.paused if one.resource in WORKLOADS or not one.resource.built_in
        ]


def pick(
    view: View,
    namespace: str | None,
    operators: Sequence[Controller],
    wants: Callable[[str], bool],
) -> Answers:
    """Choose the objects to ask `why` about."""
    found, own, optional = Answers(), view.with_own_gaps(), view.with_own_gaps()
    asked = found.asked
    if wants("progress"):
        found.suspects = screen(own, namespace)
        asked |= dict.fromkeys(found.suspects.objects.values(), "progress")
    if wants("nodes"):
        of_nodes = view.with_own_gaps()
        nodes, found.nodes = unwell_nodes(of_nodes)
        found.node_gaps = of_nodes.gaps
        asked |= dict.fromkeys(nodes, "nodes")
    # These can be in any namespace, and `why` knows what is behind their faults.
    broken = {
        controller.workload.ref: "controllers"
        for controller in operators
        if controller.workload and controller.is_broken
    }
    if wants("apiservices"):
        broken |= {
            cause.object: "apiservices" for cause in backends.unavailable_api_services(optional)
        }
    if wants("webhooks"):
        broken |= {cause.object: "webhooks" for cause in backends.failing_webhooks(optional)}
    for ref, check in broken.items():
        resource = view.resources.of_kind(ref.api_version, ref.kind)
        target = optional.object(resource, ref.namespace, ref.name) if resource else None
        if isinstance(target, Object) and not target.deleting:
            asked[target] = check
    found.gaps = own.gaps
    return found


def ask_why(
    view: View, found: Answers, threshold: float, live: LiveQuestions, lag: LagReport
) -> None:
    """Ask about all the chosen objects in one call, so that the threshold is waited out once."""
    view.progress("Tracing causes")
    checks = {target.uid: check for target, check in found.asked.items()}
    targets = sorted(found.asked, key=lambda obj: obj.order)
    report = explanation.explain(
        view.with_own_gaps(), targets, threshold, live, lag if lag.findings else None
    )
    for answer in report.items:
        check, is_short = (
            checks[answer.object.uid],
            answer.object.uid in found.suspects.short_of_pods,
        )
        found.complaints += of_answer(view, check, answer, is_short=is_short)
        if is_short and answer.state is State.UNKNOWN:
            found.unexplained.append(answer.object)
        elif (
            answer.state is State.UNKNOWN and not Assessment(answer.state, answer.causes).is_unread
        ):
            found.unjudged.append(answer.object.ref)
        found.leads += _leads_in(answer)
        if answer.state is State.PROGRESSING and any(cause.is_down for cause in answer.causes):
            found.starting.append(answer.object)
        if answer.object.resource == resources.NODES:
            found.node_states[answer.state] += 1
        elif answer.state is State.PAUSED:
            found.paused.append(answer.object)
    found.unjudged += (ref for ref in found.suspects.unjudged if ref.uid not in checks)
    found.gaps += report.gaps
    found.node_gaps += report.gaps if found.node_states[State.UNKNOWN] else []


def _leads_in(answer: Answer) -> list[Finding]:
    """Return the finding that keeps an answer from being an all-clear, though it is no problem."""
    if answer.state not in (State.UNKNOWN, State.PROGRESSING):
        return []
    return [cause for cause in walk(answer.causes) if cause.is_a_lead][:1]


def check_nodes(
    answers: Answers, problems: Sequence[Problem], set_aside: Sequence[Problem], commands: Commands
) -> Check:
    if own := [problem for problem in problems if problem.check == "nodes"]:
        return Check("nodes", Health.PROBLEM, summary_of(own), own[0].fix[-1])
    summary = all_good(answers.nodes, "Node", "ready")
    if passing := answers.node_states[State.PROGRESSING] + answers.node_states[State.PAUSED]:
        summary = f"{passing} of {count(answers.nodes, 'Node')} are joining, draining or leaving"
    if aside := sum(problem.check == "nodes" for problem in set_aside):
        summary = so_many_set_aside(aside)
    if answers.node_gaps:
        summary = "some could not be read"
    status = Health.of(problem=False, unknown=bool(answers.node_gaps))
    return Check("nodes", status, summary, commands.kstale("why", "nodes", namespace=None))


def check_progress(
    answers: Answers,
    problems: Sequence[Problem],
    set_aside: Sequence[Problem],
    commands: Commands,
    namespace: str | None,
    ignores_forbidden: bool,
) -> Check:
    """Sum up the workloads. Objects that suffer from another check's fault are only counted."""
    own = [problem for problem in problems if problem.check == "progress"]
    elsewhere = Counter[str]()
    for problem in problems:
        if "progress" in problem.checks[1:]:
            elsewhere[problem.check] += len(problem.affected)
    is_unsure = bool(counted(answers.gaps, ignores_forbidden)) or answers.suspects.is_blind
    is_unsure |= bool(answers.unexplained)
    nothing = "nothing else" if problems or set_aside else "nothing"
    parts = [f"{nothing} is ignored or failing"]
    if own or is_unsure:
        parts = [summary_of(own) if own else f"found {nothing} ignored or failing{BUT_INCOMPLETE}"]
    for check, number in elsewhere.items():
        parts.append(
            f"{count(number, 'object suffers', 'objects suffer')} from the fault under {check}"
        )
    if aside := sum("progress" in problem.checks for problem in set_aside):
        parts.append(so_many_set_aside(aside))
    if leads := answers.leads:
        more = f", and {len(leads) - 1:,} more" if leads[1:] else ""
        parts.append(f"in doubt: {leads[0].headline}{more}")
    if answers.unexplained:
        parts.append(
            f"could not see why Pods are not ready in {listing(map(str, answers.unexplained), 2)}"
        )
    in_doubt = {lead.object for lead in leads}
    if unjudged := [ref for ref in answers.unjudged if ref not in in_doubt]:
        names = listing(map(str, unjudged), 2)
        parts.append(f"could not judge {count(len(unjudged), 'object')}: {names}")
    if answers.starting:
        parts.append(f"still starting, with no ready Pod: {listing(map(str, answers.starting), 2)}")
    if paused := answers.paused:
        parts.append(f"{count(len(paused), 'is', 'are')} paused: {listing(map(str, paused), 2)}")
    if past := len(answers.suspects.past_failures):
        parts.append(
            f"left out {count(past, 'run')} that failed over an hour ago, or before another"
        )
    command = commands.kstale("owners", "tree", *(() if namespace else ("-A",)))
    named = [*(lead.object for lead in leads), *(one.ref for one in answers.held_back)]
    if first := next(iter([*named, *unjudged]), None):
        command = commands.kstale("why", first.label, namespace=first.namespace)
    status = Health.of(problem=bool(own), unknown=is_unsure)
    command = own[0].fix[-1] if own else command
    return Check("progress", status, "; ".join(parts), command, has_more=bool(named))


def summary_of(problems: Sequence[Problem]) -> str:
    first, *others = problems
    victim = ""
    if first.affected and first.check == "progress":
        top = first.affected[0]
        victim = (
            f"in {top.namespace}, " if top == first.root.object and top.namespace else f"{top}: "
        )
    more = f"; and {count(len(others), 'more cause')}" if others else ""
    return victim + ends_of(first.root.message, 300) + more


def so_many_set_aside(number: int) -> str:
    return f"{count(number, 'problem is', 'problems are')} set aside"
