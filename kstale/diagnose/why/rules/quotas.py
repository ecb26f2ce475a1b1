"""A ResourceQuota. To be full is its job, so that is a fault only while it refuses something."""

from kstale.diagnose.why.assessment import Assessment, Subject, WhyTrace, worst_of
from kstale.diagnose.why.rules.quota_room import wrong_count
from kstale.diagnose.why.rules.refusals import quota_problem
from kstale.model import shapes
from kstale.model.causes import Quote, walk
from kstale.model.documents import dig
from kstale.model.gaps import Gap
from kstale.model.quantities import quantity
from kstale.model.reports.why import State
from kstale.model.resources import CRON_JOBS, DAEMON_SETS, EVENTS, JOBS, REPLICA_SETS, STATEFUL_SETS
from kstale.model.support.wording import listing

_CREATORS = (REPLICA_SETS, STATEFUL_SETS, DAEMON_SETS, JOBS, CRON_JOBS)


def quota(trace: WhyTrace, subject: Subject) -> Assessment:
    if miscount := wrong_count(trace, subject):
        return miscount
    hard, used = (dig(subject.status, side) or {} for side in ("hard", "used"))
    amounts = {name: f"{name} {used.get(name, 0)} of {limit}" for name, limit in hard.items()}
    full = [name for name in hard if quantity(str(used.get(name))) >= quantity(str(hard[name]))]
    has_used_up = f"has used {listing(amounts[name] for name in full)}"
    refused = worst_of(_refused_by(trace, subject))
    if refused.is_trouble:
        return subject.waits_for(refused, has_used_up if full else "has too little room left")
    if any(quantity(str(hard[name])) for name in full):
        trace.notes.add(f"{subject.label} {has_used_up}, and will refuse more.")
    quote = Quote("status.used", listing(amounts.values(), 6)) if amounts else None
    return Assessment(State.SETTLED, decided_by=quote)


def _refused_by(trace: WhyTrace, subject: Subject) -> list[Assessment]:
    """An Event outlives its fault, so it only says whom to ask."""
    namespace, name = subject.object.namespace, subject.object.name
    events = trace.view.bodies(EVENTS, shapes.Event, namespace)
    listed = () if isinstance(events, Gap) else events
    uids = {each.involved_object.uid for each in listed if f"quota: {name}" in each.message}
    if uids:
        trace.view.load(_CREATORS, namespace)
    known = (trace.view.index.objects.get(uid) for uid in sorted(uids))
    found = (
        trace.as_part(each) for each in known if each is not None and each.resource in _CREATORS
    )
    problem = quota_problem(namespace, name)
    own = (cause for each in found for cause in walk(each.causes) if cause.problem == problem)
    return [Assessment(State.BLOCKED, (cause,)) for cause in own]
