"""controller-runtime's wait for its cache to show its own writes.

With EnableReadYourWritesConsistency, each read blocks until then. The time that this takes is the
lag of that cache, though the metric does not say of which type.
"""

from kstale.cluster.metrics import samples
from kstale.cluster.metrics.scrapes import Scrape, restarted_between
from kstale.lag.evidence.strain import Span
from kstale.model.reports.lag import Evidence, Freshness, Row
from kstale.model.support.clock import format_duration
from kstale.model.support.wording import count

NAME = "read-your-writes"


def consistency_row(first: Scrape, last: Scrape, threshold: float) -> Row | None:
    """Return a row if reads ended between these scrapes. One that still waits is not counted."""
    span = Span(first, last)
    served, timeouts = (
        round(span.rise(samples.CONSISTENT_READS, result)) for result in ("success", "timeout")
    )
    if not (served or timeouts) or restarted_between(first, last):
        return None
    wait = span.rise(samples.CONSISTENCY_WAIT) / (served + timeouts)
    status = Freshness.STALE if wait > threshold else Freshness.FRESH
    note = f"{count(served + timeouts, 'read')} waited {format_duration(wait)} on average"
    if timeouts:
        # A reconcile can run out of time for other reasons, just as it begins a read.
        status = Freshness.UNKNOWN if status is Freshness.FRESH else status
        note += f", and {timeouts:,} timed out"
    return Row(
        last.source,
        NAME,
        group="",
        resource="",
        status=status,
        evidence=Evidence.WORKQUEUE,
        lag_seconds=round(wait, 3),
        note=f"{note}.",
    )
