"""The table view of `doctor` on several contexts: a line for each."""

from collections import Counter
from collections.abc import Callable

from kstale.model.reports import doctor
from kstale.model.support.errors import Health
from kstale.model.support.wording import count, cut_at_a_word, listing
from kstale.output.doctor import set_aside_clause
from kstale.output.page import STYLES, Page, Span, not_allowed

_WIDEST_NAME = 30
_LEAST_SUMMARY = 40


def fleet_verdict(report: doctor.FleetReport) -> str:
    states = Counter(member.status for member in report.contexts)
    total = count(len(report.contexts), "context")
    verdict = f"Nothing is wrong in {total}"
    if states[Health.PROBLEM]:
        verdict = f"Found a problem in {states[Health.PROBLEM]} of {total}"
    elif states[Health.UNKNOWN]:
        verdict = f"Could not fully check {states[Health.UNKNOWN]} of {total}, and saw no problem"
    elif report.set_aside:
        verdict = f"Found no other problem in {total}"
    verdict += set_aside_clause(report.set_aside)
    verdict += f", without checking {listing(report.skipped, 8)}" if report.skipped else ""
    verdict += not_allowed(report.gaps, report.ignores_forbidden)
    is_whole = not any(member.namespace for member in report.contexts)
    return verdict + ("" if is_whole else ". Each was checked in one namespace; use -A for all")


def show_fleet(page: Page, report: doctor.FleetReport, alone: Callable[[str], str]) -> None:
    """Show a line for each context. `alone` returns the command that checks just one."""
    page.say(fleet_verdict(report), f"bold {STYLES[report.health]}")
    page.blank()
    width = min(max(len(member.context) for member in report.contexts), _WIDEST_NAME) + 2
    for member in report.contexts:
        worst, *others = member.checks
        text = "" if member.status is Health.OK else f"{worst.check}: {worst.summary}"
        if alike := [check.check for check in others if check.status is worst.status and text]:
            text += f" (also {listing(alike)})"
        lead = f"{member.status.value:<9}{member.context + '  ':<{width}}"
        room = (
            max((page.width or 0) - len(lead), _LEAST_SUMMARY)
            if page.rows.width and not page.wide
            else 10_000
        )
        page.rows.line(
            Span(lead if text else lead.rstrip(), STYLES[member.status]), cut_at_a_word(text, room)
        )
    if report.health is not Health.OK:
        page.blank()
        page.say("To see the worst in full:")
        page.command(alone(report.contexts[0].context))
