"""The checks, each boiled down to one line and the command that digs deeper."""

from collections.abc import Sequence

from kstale.cluster.view import View
from kstale.doctor.report import Check
from kstale.finalizers.report import FinalizersReport
from kstale.finalizers.rules.controllers import waits_for_manager
from kstale.lag.report import Evidence, LagReport, Row
from kstale.links.backends import (
    autoscalers_stopped_by,
    conversion_webhooks,
    service_problem,
    unavailable_api_services,
)
from kstale.links.webhooks import webhooks
from kstale.model.causes import Cause, roots_of
from kstale.model.components import CONTROLLER_MANAGER
from kstale.model.gaps import Gap
from kstale.model.objects import Ref
from kstale.owners.audit import AuditReport
from kstale.support.commands import Commands
from kstale.support.errors import Health
from kstale.support.wording import BUT_INCOMPLETE, count, listing, sentence


def check_lag(report: LagReport, commands: Commands, source_words: Sequence[str]) -> Check:
    words = list(source_words)
    if report.findings:
        first, *others = report.findings
        summary = first.message + (f"; and {count(len(others), 'more cause')}" if others else "")
    elif report.health is Health.OK:
        caches = [
            row for row in report.items if row.evidence not in (Evidence.LEASE, Evidence.STATUS)
        ]
        summary = all_good(len(caches), "cache", "keeping up")
        if controllers := {row.name for row in report.items if row.evidence is Evidence.STATUS}:
            built_in = count(len(controllers), "built-in controller")
            summary = f"{built_in} and {count(len(caches), 'cache')} keep up"
        summary += (
            "; only the types that the source watches were checked"
            if set(words) - {"--probe"} and not controllers
            else ""
        )
    elif report.undecided:
        summary = (
            f"{len(report.undecided)} of {count(len(report.items), 'cache')} could not be judged"
        )
    elif words or any(gap.reason != "NoEvidence" for gap in report.gaps):
        summary = (
            f"{report.gaps[0].resource}: {report.gaps[0].message}"
            if report.gaps
            else "nothing was measured"
        )
    else:
        words = ["--probe"]
        summary = (
            "the snapshot has no evidence of the controller-manager; test it on the live cluster"
            if commands.dump
            else "no status or metric shows how the controller-manager does; "
            "doctor --probe tests it"
        )
    summary = " ".join([sentence(summary), *report.caveats]) if report.caveats else summary
    # What a dump has found, it can show. Anything else takes the live cluster.
    command = commands.kstale("lag", *words, live=not report.findings)
    return Check("lag", report.health, summary, command)


def check_deletions(report: FinalizersReport, stale: list[Row], command: str) -> Check:
    if not report.stuck:
        summary = f"found nothing stuck{BUT_INCOMPLETE}" if report.gaps else "nothing is stuck"
        if older := len(report.older_than_namespace):
            summary += f"; {count(older, 'object is', 'objects are')} from an earlier namespace"
        return Check("finalizers", report.health, summary, command)
    first, *others = roots_of(tuple(c for item in report.stuck for c in item.causes)).values()
    summary = f"{count(len(report.stuck), 'object is', 'objects are')} stuck: {first.headline}"
    summary += f"; and {count(len(others), 'more cause')}" if others else ""
    blamed = [
        name
        for item in report.stuck
        if (
            name := _stale_culprit(
                item.object.added_by,
                item.object.resource.name,
                [*roots_of(item.causes).values()],
                stale,
            )
        )
    ]
    if blamed:
        summary += (
            f". The stale {listing(dict.fromkeys(blamed))} may explain "
            f"{len(blamed):,} of them: fix that first"
        )
    return Check("finalizers", report.health, summary, command)


def _stale_culprit(
    added_by: Sequence[tuple[str, str]], type_name: str, roots: list[Cause], stale: list[Row]
) -> str | None:
    stalled = {row.type_name for row in stale if row.evidence is Evidence.WATCH_CACHE}
    if type_name in stalled or (stalled and any(map(waits_for_manager, roots))):
        return "watch cache"
    if any(row.is_about_manager for row in stale) and any(map(waits_for_manager, roots)):
        return CONTROLLER_MANAGER
    managers = {manager for _, manager in added_by}
    return next(
        (row.name for row in stale if row.type_name == type_name and row.name in managers), None
    )


def check_references(report: AuditReport, command: str) -> Check:
    if report.health is Health.UNKNOWN:
        summary = f"found no bad reference{BUT_INCOMPLETE}"
    elif not report.bad:
        summary = all_good(report.references, "owner reference", "valid")
    else:
        doomed = {f.object.uid for f in report.bad if f.consequence == "deleted"}
        leaked = {f.object.uid for f in report.bad if f.consequence == "leaked"}
        summary = (
            f"{count(len(report.bad), 'bad owner reference')}: the collector will delete "
            f"{count(len(doomed), 'object')} and leak {len(leaked):,}"
        )
    return Check("owners", report.health, summary, command)


def check_api_services(view: View) -> Check:
    broken = unavailable_api_services(view)
    unknown = view.gaps or view.resources.gaps
    summary = "some could not be read" if unknown else "all are available"
    if broken:
        summary = (
            f"{listing(c.object.name for c in broken)} unavailable, so no "
            "namespace can finish deleting"
        )
        optional = view.with_own_gaps()
        if stopped := [s for each in broken for s in autoscalers_stopped_by(optional, each.object)]:
            summary += f", and {listing(map(str, stopped))} cannot scale"
    words = ("describe", broken[0].object.label) if broken else ("get", "apiservices")
    return Check(
        "apiservices",
        Health.of(problem=bool(broken), unknown=bool(unknown)),
        summary,
        view.commands.kubectl(*words),
    )


def check_webhooks(view: View, failed_lists: Sequence[Gap]) -> Check:
    hooks = [*webhooks(view), *conversion_webhooks(view, failed_lists)]
    by_service = [(ref, hook) for ref, hook in hooks if hook.client_config.service is not None]
    failing: dict[Ref, Cause] = {}
    ignored = 0
    for ref, hook in by_service:
        cause = service_problem(view, hook.client_config.service)
        if cause and hook.failure_policy == "Ignore":
            ignored += 1
        elif cause:
            failing[ref] = cause
    parts = []
    if failing:
        failures = (
            f"{ref.name} fails requests, as {cause.message}" for ref, cause in failing.items()
        )
        parts.append(listing(failures, 2))
    elif view.gaps:
        parts.append("some could not be read")
    elif not hooks:
        parts.append("there are no webhooks")
    elif ready := len(by_service) - ignored:
        parts.append(f"{count(ready, 'webhook has', 'webhooks have')} a ready Service")
    if ignored:
        parts.append(f"{ignored} down, but set to let requests through")
    if by_url := len(hooks) - len(by_service):
        parts.append(f"{by_url} called by URL, not checked")
    every = "validatingwebhookconfigurations,mutatingwebhookconfigurations"
    words = ("describe", next(iter(failing)).label) if failing else ("get", every)
    status = Health.of(problem=bool(failing), unknown=bool(view.gaps))
    return Check("webhooks", status, "; ".join(parts), view.commands.kubectl(*words))


def all_good(number: int, noun: str, state: str) -> str:
    if number == 0:
        return f"there are no {noun}s"
    if number == 1:
        return f"the one {noun} is {state}"
    return f"all {count(number, noun)} are {state}"
