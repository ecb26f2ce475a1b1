"""Notes about each scraped process, and advice for when the evidence is inconclusive."""

from kstale.cluster.metrics.samples import CONSISTENT_READS
from kstale.cluster.metrics.scrapes import Scrape
from kstale.lag.settings import DEEP_QUEUE
from kstale.model.controllers import API_SERVER, SCHEDULER
from kstale.model.findings import Remedy
from kstale.model.reports.lag import Evidence, Freshness, LagReport, Process
from kstale.model.support.clock import format_duration
from kstale.model.support.commands import Commands
from kstale.model.support.wording import count, listing

_RECENT_START = 120
_LONG_ITEM = 60
_EXPLAINS_A_QUEUE = (Evidence.WATCH_CACHE, Evidence.LEASE)
_SILENT_POD = {
    "Timeout": "A Pod that does not answer may be frozen, or short of CPU.",
    "Unreachable": "The Pod may be down, or serve its metrics on another port.",
    "NoPod": "The operator may be down.",
}


def describe_process(first: Scrape, last: Scrape) -> Process:
    notes = []
    if last.leader is False and not last.informers:
        notes.append("It is a standby, and runs no informers until it becomes the leader.")
    elif last.informers and not last.store_versions:
        notes.append(
            "It has no resource version gauge, as in Kubernetes 1.36. A cache can be tested "
            "only by a write that comes during the --window."
        )
    if last.started and last.at - last.started < _RECENT_START:
        uptime = format_duration(max(1, last.at - last.started))
        notes.append(f"It started only {uptime} ago, so its caches and counters are new.")
    if last.interval:
        notes.append("Each cache is judged at the time of its last sample in Prometheus.")
    if last.gates.get("AtomicFIFO") is False:
        notes.append("AtomicFIFO is off: the gauge gets no bookmarks and can move backwards.")
    off = [
        gate
        for gate, on in last.gates.items()
        if gate.startswith("StaleControllerConsistency") and not on
    ]
    # Every component reports every feature gate, but the scheduler and the API server run none of
    # the gated controllers.
    if off and not (last.components and {*last.components} <= {SCHEDULER, API_SERVER}):
        verb = "is" if len(off) == 1 else "are"
        notes.append(f"{listing(sorted(off), 5)} {verb} off, so syncs go ahead on stale data.")
    if timeouts := int(last.totals.get((CONSISTENT_READS, "timeout"), 0)):
        reads = count(timeouts, "read has", "reads have")
        notes.append(f"Since it started, {reads} timed out waiting for its cache.")
    notes += _queue_notes(first, last)
    return Process(last.source, tuple(last.components), last.version, last.leader, tuple(notes))


def _queue_notes(first: Scrape, last: Scrape) -> list[str]:
    notes = []
    for name, depth in sorted(last.queue_depths.items()):
        if name in last.operator_queues and not last.interval:
            continue  # It has a row of its own.
        longest = last.longest_running.get(name, 0)
        if min(depth, first.queue_depths.get(name, 0)) >= DEEP_QUEUE or (
            depth and longest > _LONG_ITEM
        ):
            busy = f", and one has run for {format_duration(longest)}" if longest >= 5 else ""
            notes.append(
                f"Its workqueue {name} is backed up: {count(depth, 'item')} wait{busy}. "
                "That controller acts late even with fresh caches."
            )
    return notes


def steps_for_doubts(report: LagReport) -> list[Remedy]:
    """Return advice for the undecided rows, unless a stale cache or Lease explains them."""
    if any(row.evidence in _EXPLAINS_A_QUEUE for row in report.first_stale_hops):
        return []
    steps = [row.next for row in report.undecided if row.next]
    if not report.findings and any(row.status is Freshness.IDLE for row in report.undecided):
        steps.append(
            Remedy(
                "Only a write shows whether it keeps up. Run this again with --window=1m, and "
                "meanwhile change an object that it watches."
            )
        )
    return steps


def steps_for_silent_pod(reason: str, commands: Commands) -> list[Remedy]:
    """Return advice for a Pod whose metrics could not be read for this reason."""
    if reason not in _SILENT_POD:
        return []
    text = f"{_SILENT_POD[reason]} To see from its Lease whether it still works:"
    return [Remedy(text, (commands.kstale("controllers"),))]
