"""What the figures mean, and what to do next."""

from kstale.lag.report import Evidence, Freshness, LagReport, NextStep, Process, Row
from kstale.lag.settings import DEEP_QUEUE, FILTERED_ALLOWANCE
from kstale.metrics.scrapes import Scrape
from kstale.model.components import API_SERVER, CONTROLLER_MANAGER, SCHEDULER
from kstale.support.commands import Commands
from kstale.support.durations import format_duration
from kstale.support.wording import count, listing

_RECENT_START = 120
_LONG_ITEM = 60
_UNFILTERED = (CONTROLLER_MANAGER, SCHEDULER, API_SERVER)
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
        g for g, on in last.gates.items() if g.startswith("StaleControllerConsistency") and not on
    ]
    # Every component reports every gate, but these two run none of the gated controllers.
    if off and not (last.components and {*last.components} <= {SCHEDULER, API_SERVER}):
        verb = "is" if len(off) == 1 else "are"
        notes.append(f"{listing(sorted(off), 5)} {verb} off, so syncs go ahead on stale data.")
    notes += _queue_notes(first, last)
    return Process(last.source, tuple(last.components), last.version, last.leader, tuple(notes))


def _queue_notes(first: Scrape, last: Scrape) -> list[str]:
    notes = []
    for name, depth in sorted(last.queue_depths.items()):
        if name in last.reconciles and not last.interval:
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


def next_steps(report: LagReport, commands: Commands) -> list[NextStep]:
    stale = report.first_stale_hops
    caches = [row for row in stale if row.evidence in (Evidence.GAUGE, Evidence.ACTIVITY)]
    steps = []
    if stalled := [row.type_name for row in stale if row.evidence is Evidence.WATCH_CACHE]:
        steps.append(
            NextStep(
                f"Whatever watches {listing(stalled)} through that API server is blind, though "
                "kubectl get looks right. Restarting a controller will not help. Restart the API "
                "server, or on a managed cluster ask the provider to. Where API servers run as "
                "Pods, this lists them:",
                commands.kubectl(
                    "get",
                    "pods",
                    "-l",
                    f"component={API_SERVER}",
                    "-o",
                    "wide",
                    namespace="kube-system",
                ),
            )
        )
    if slow := [row for row in caches if row.queued_items]:
        queued = count(sum(row.queued_items or 0 for row in slow), "event")
        steps.append(
            NextStep(
                f"{_queues(slow)} filling ({queued}), so events arrive but are consumed too "
                "slowly. Check the process for CPU throttling or a blocked handler."
            )
        )
    if dead := [row for row in caches if row.queued_items == 0]:
        steps.append(
            NextStep(
                f"{_queues(dead)} empty, so events are not arriving. Check its connection to "
                "the API server. Only a restart of the process forces a new list.",
                commands.kubectl("get", "--raw", "/readyz?verbose"),
            )
        )
    if any(row.queued_items is None for row in caches):
        steps.append(NextStep("Check the process's CPU and its connection to the API server."))
    doubtful = (
        row
        for row in caches
        if row.name not in _UNFILTERED and (row.lag_seconds or 0) < FILTERED_ALLOWANCE
    )
    if row := next(doubtful, None):
        steps.append(
            NextStep(
                "If an informer uses a selector or watches one namespace, this much lag is "
                f"normal. Declare it with --filtered {row.name}/{row.resource}."
            )
        )
    if not stale and any(row.status is Freshness.IDLE for row in report.undecided):
        steps.append(
            NextStep(
                "Only a write shows whether it keeps up. Run this again with --window=1m, and "
                "meanwhile change an object that it watches."
            )
        )
    leaderless = {row.name for row in stale if row.evidence is Evidence.LEASE}
    # A controller without a leader is the reason for whatever else it leaves undone.
    own = (r for r in stale if r.evidence is Evidence.LEASE or r.name not in leaderless)
    steps += dict.fromkeys(row.next for row in own if row.next)
    # A stalled cache or a missing leader already explains what a work queue leaves waiting.
    if not (stalled or leaderless):
        queues = (row for row in report.undecided if row.evidence is Evidence.WORKQUEUE)
        steps += dict.fromkeys(row.next for row in queues if row.next)
    by_its_work = (Evidence.PROBE, Evidence.GENERATION)
    silent = [row for row in stale if row.evidence in by_its_work and row.is_about_manager]
    if silent and CONTROLLER_MANAGER not in leaderless:
        steps.append(
            NextStep(
                f"{_suspects(report, silent)} See who holds its lease, and when it was last "
                "renewed:",
                commands.kubectl(
                    "describe", f"lease/{CONTROLLER_MANAGER}", namespace="kube-system"
                ),
            )
        )
    return steps


def steps_for_silent_pod(reason: str, commands: Commands) -> list[NextStep]:
    """For a Pod whose metrics could not be read for this reason."""
    if reason not in _SILENT_POD:
        return []
    text = f"{_SILENT_POD[reason]} To see from its Lease whether it still works:"
    return [NextStep(text, commands.kstale("controllers"))]


def _suspects(report: LagReport, silent: list[Row]) -> str:
    fresh = report.having(Freshness.FRESH)
    cleared = {row.type_name for row in fresh if row.evidence is Evidence.WATCH_CACHE}
    types = list(dict.fromkeys(row.type_name for row in silent))
    answered = any(row.evidence is Evidence.PROBE for row in fresh)
    fault = f"has lost its watch of {listing(types)}" if answered else "is down, cut off"
    if unchecked := [name for name in types if name not in cleared]:
        return (
            f"Either the API server's cache of {listing(unchecked)} has stalled, which could not "
            f"be checked, or kube-controller-manager {fault} or is overloaded."
        )
    return f"kube-controller-manager {fault} or {'is ' if answered else ''}overloaded."


def _queues(rows: list[Row]) -> str:
    names = list(dict.fromkeys(row.resource for row in rows))
    return (
        f"The queue of {names[0]} is" if len(names) == 1 else f"The queues of {listing(names)} are"
    )
