"""What a load balancer's or an Ingress's controller says. Events are all that it has for that."""

from kstale.controllers.progress.activity import is_a_bystander
from kstale.controllers.progress.specs import spec_written
from kstale.diagnose.causes.quotes import quote_event, recent_events
from kstale.diagnose.why.assessment import Assessment, Subject, WhyTrace
from kstale.model.causes import Quote
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State


def standing_warning(
    trace: WhyTrace, target: Object, *, since: float = 0, repeats: int = 1
) -> list[Quote]:
    """Its controller's last word, if that is a warning. "Ensuring..." precedes every try."""
    events = recent_events(trace.activity, target, trace.now)
    said = [
        e for e in events if not (is_a_bystander(e.reporter) or e.reason.startswith("Ensuring"))
    ]
    stands = said and said[0].type != "Normal" and said[0].time >= since
    return [quote_event(said[0], trace.now)] if stands and said[0].repeats >= repeats else []


def refused_change(trace: WhyTrace, subject: Subject) -> Assessment | None:
    """It keeps the address that it had, while every try to bring it up to date fails."""
    written = spec_written(subject.object, subject.document)
    if not (quotes := standing_warning(trace, subject.object, since=written, repeats=2)):
        return None
    remedy = Remedy("See its events:", (subject.kubectl(trace.view, "describe"),))
    predicate = "has an address, but its controller keeps failing on it"
    return subject.assessed(
        State.BLOCKED, Reason.CONTROLLER_FAILING, predicate, remedy, quotes=quotes
    )
