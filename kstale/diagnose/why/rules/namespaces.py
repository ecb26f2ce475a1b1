"""A Namespace that is not being deleted. Nothing can be wrong with it, but much in it."""

from kstale.diagnose.why.assessment import Assessment, Subject, WhyTrace
from kstale.model.causes import Quote
from kstale.model.reports.why import State


def namespace(_trace: WhyTrace, _subject: Subject) -> Assessment:
    return Assessment(State.SETTLED, decided_by=Quote("status.phase", "Active"))
