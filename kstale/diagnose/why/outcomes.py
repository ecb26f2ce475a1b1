"""The five questions that decide whether any object is well, and the explanation of last resort.

An object is healthy only if it has reached what was asked of it. That no known fault matches is not
enough. So every verdict answers these questions, and a type's rule supplies the facts:

1. Is it **answered**? Its controller has seen its spec: `faults/unseen.py`.
2. Does it **agree**? What it publishes matches its source: `faults/unseen.py` for the counts of
   built-in types, and `faults/children.py` for an operator's objects.
3. Is it **serving**? As many are ready as are wanted: `faults/workloads.py`, `faults/starting.py`.
4. Is it **steady**? Nothing keeps restarting, being replaced or being undone: `faults/restarts.py`,
   `faults/replacements.py` and `faults/writers.py`.
5. Is it **moving**? `Case.in_progress` takes the time of the last step and a limit, and reports a
   stall once the limit has passed. A rule that times the wait itself answers `Case.too_early`.

`verdict_on` runs the checks that several types share, and the type's rule asks the rest. If a rule
can only say that the object is unready, failed or stalled, `_explained` adds its most specific
warning, and the faults of the objects that it refers to.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from kstale.controllers.progress import specs
from kstale.diagnose.why import registry
from kstale.diagnose.why.case import Assessment, Case, without_the_silent, worst_of
from kstale.diagnose.why.faults import references, replacements, unseen, writers
from kstale.graph.graph import Links
from kstale.model import resources
from kstale.model.answers import State
from kstale.model.findings import Finding
from kstale.model.objects import Object
from kstale.model.reasons import Reason

# A Deployment's rule asks this itself, as a pause or a refusal explains its unseen spec.
_MAKE_PODS = (
    resources.REPLICA_SETS,
    resources.REPLICATION_CONTROLLERS,
    resources.STATEFUL_SETS,
    resources.DAEMON_SETS,
)
# These say that a question has failed, but not why.
_SYMPTOMS = (Reason.STALLED, Reason.NOT_READY, Reason.REPORTS_FAILURE)
_MOST_LINKS = 8


def verdict_on(case: Case) -> Assessment:
    """Judge an object by the questions that hold for every type, and by its own rule."""
    own = unseen.miscounted(case) or _unanswered(case) or _by_its_rule(case)
    if case.object.resource in _MAKE_PODS and own.state is not State.IGNORED:
        own = replacements.with_replacements(case, own)
    if fight := writers.fought_over(case):
        own = worst_of([fight, own])
    if own.state is not State.BLOCKED:
        return own
    return replace(own, causes=tuple(_explained(case, cause) for cause in own.causes))


def _unanswered(case: Case) -> Assessment | None:
    resource = case.object.resource
    if resource in _MAKE_PODS and specs.is_unseen(case.view, resource, case.document):
        return unseen.spec_not_seen(case)
    return None


def _by_its_rule(case: Case) -> Assessment:
    resource = case.object.resource
    rule, general = registry.rule_for(resource), registry.rule_for(registry.ANY_TYPE)
    own = rule.judge(case)
    if resource.built_in or rule is general or (own.is_trouble and rule.reads_the_status):
        return own
    # A rule for a custom type only adds to what its status, its pause and its parts show.
    shown = general.judge(case)
    symptoms = [cause for cause in shown.causes if _is_a_symptom(case, cause)]
    if own.is_trouble and symptoms and len(symptoms) == len(shown.causes):
        # The rule has found why the status is bad, so the status is only quoted.
        first, *others = own.causes
        said = (quote for symptom in symptoms for quote in symptom.quotes)
        quotes = list(dict.fromkeys([*first.quotes, *said]))
        return replace(own, causes=(first.quoting(quotes), *others))
    return worst_of([own, *without_the_silent([shown])])


def _is_a_symptom(case: Case, cause: Finding) -> bool:
    """Tell whether a finding says only that this object is unwell, and not why."""
    return cause.reason in _SYMPTOMS and not cause.causes and cause.object.uid == case.object.uid


def _explained(case: Case, cause: Finding) -> Finding:
    """Add a warning and the faults of linked objects to a finding that does not say why."""
    if not _is_a_symptom(case, cause):
        return cause
    links = case.optional.shared(Links).out_of(case.object)
    linked = [link.target for link in links if not link.optional][:_MOST_LINKS]
    quotes = [*cause.quotes, *case.best_warning(since=cause.since)]
    distinct = {quote.text: quote for quote in reversed(quotes)}
    below = _unwell(case, linked) or references.in_the_wrong_scope(case, quotes)
    return replace(cause, quotes=tuple(reversed(distinct.values())), causes=below)


def _unwell(case: Case, linked: Sequence[Object]) -> tuple[Finding, ...]:
    """Return the faults of the objects that this one refers to."""
    with_a_status = (
        other
        for other in linked
        if not other.resource.built_in or other.resource in (resources.NODES, resources.CLAIMS)
    )
    found = (case.tracer.in_passing(other) for other in with_a_status)
    worst = worst_of(assessment for assessment in found if assessment.state is State.BLOCKED)
    # That a Node cannot be drained does no harm to the Pods on it.
    return tuple(
        cause
        for cause in worst.causes
        if (cause.object.kind, cause.reason) != (resources.NODES.kind, Reason.WAITING)
    )
