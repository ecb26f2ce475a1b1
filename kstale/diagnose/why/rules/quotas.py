"""The rule for a ResourceQuota."""

from kstale.diagnose.why import registry
from kstale.diagnose.why.case import Assessment, Case, worst_of
from kstale.diagnose.why.faults.refusals import quota_problem, wrong_count
from kstale.model import quantities, resources, shapes
from kstale.model.answers import State
from kstale.model.documents import dig
from kstale.model.findings import Quote, walk
from kstale.model.support.wording import listing

_CREATORS = (
    resources.REPLICA_SETS,
    resources.STATEFUL_SETS,
    resources.DAEMON_SETS,
    resources.JOBS,
    resources.CRON_JOBS,
)


@registry.rule(
    resources.QUOTAS,
    reads={resources.QUOTAS: "status.hard.* status.used.*"},
)
def quota(case: Case) -> Assessment:
    """Judge a quota by whether it counts correctly, and whether it refuses a workload now.

    Being full is no fault.
    """
    if miscount := wrong_count(case):
        return miscount
    hard, used = (dig(case.status, side) or {} for side in ("hard", "used"))
    amounts = {name: f"{name} {used.get(name, 0)} of {limit}" for name, limit in hard.items()}
    full = [
        name
        for name in hard
        if quantities.quantity(str(used.get(name))) >= quantities.quantity(str(hard[name]))
    ]
    has_used_up = f"has used {listing(amounts[name] for name in full)}"
    refused = worst_of(_refused_by(case))
    if refused.is_trouble:
        return case.waits_for(refused, has_used_up if full else "has too little room left")
    if any(quantities.quantity(str(hard[name])) for name in full):
        case.note(f"{case.label} {has_used_up}, and will refuse more.")
    quote = Quote("status.used", listing(amounts.values(), 6)) if amounts else None
    return Assessment(State.SETTLED, decided_by=quote)


def _refused_by(case: Case) -> list[Assessment]:
    """Return the workloads' refusals by this quota.

    An Event can outlive its fault, so the Events only say which workloads to ask.
    """
    namespace, name = case.object.namespace, case.object.name
    listed = case.view.maybe(resources.EVENTS, shapes.Event, namespace)
    uids = {event.involved_object.uid for event in listed if event.reason == "FailedCreate"}
    if uids:
        case.view.load(_CREATORS, namespace)
    known = (case.view.index.objects.get(uid) for uid in sorted(uids))
    found = (case.assess(obj) for obj in known if obj is not None and obj.resource in _CREATORS)
    problem = quota_problem(namespace, name)
    own = (
        cause
        for assessment in found
        for cause in walk(assessment.causes)
        if cause.problem == problem
    )
    return [Assessment(State.BLOCKED, (cause,)) for cause in own]
