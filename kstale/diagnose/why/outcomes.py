"""The five questions that decide whether any object is well, and the explanation of last resort.

An object is healthy only if it has reached what was asked of it. That no known fault matches is not
enough. So every verdict answers these questions, and a type's rule supplies the facts:

1. Is it **answered**? Its controller has seen its spec: `faults/unseen.py`.
2. Does it **agree**? What it publishes matches its source: `faults/unseen.py` for the counts of
   built-in types, and `faults/children.py` for an operator's objects.
3. Is it **serving**? As many are ready as are wanted: `faults/workloads.py`, `faults/starting.py`.
4. Is it **steady**? Nothing keeps restarting, being replaced or being undone: `faults/restarts.py`,
   `faults/replacements.py` and `faults/writers.py`.
5. Is it **moving**? A rule can say "in progress" only through `Case.in_progress`, which wants the
   time of the last step, and a limit.

`verdict_on` asks those that need no rule. A fault that no rule knows still fails one of the five.
It is then explained by the object's links and its most specific warning.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from kstale.controllers.progress import specs
from kstale.diagnose.why import registry
from kstale.diagnose.why.case import Assessment, Case, without_the_silent, worst_of
from kstale.diagnose.why.faults import references, replacements, unseen, writers
from kstale.graph.graph import Links
from kstale.model import resources
from kstale.model.findings import Finding, State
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
    # A rule for a custom type only adds to what its status, its pause and its parts can show.
    if not (own.is_trouble or resource.built_in or rule is general):
        return worst_of([own, *without_the_silent([general.judge(case)])])
    return own


def _explained(case: Case, cause: Finding) -> Finding:
    """Add to a mere symptom all the leads that the cluster has."""
    if cause.reason not in _SYMPTOMS or cause.causes or cause.object.uid != case.object.uid:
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
