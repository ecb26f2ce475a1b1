"""The table view of `doctor`."""

from collections import Counter
from collections.abc import Callable

from kstale.doctor.fleet import FleetReport
from kstale.doctor.report import DoctorReport
from kstale.render.page import STYLES, Page, Span, place_of
from kstale.support.errors import Health
from kstale.support.wording import count, excerpt, listing

_WIDEST_NAME = 30
_LEAST_SUMMARY = 40


def show_doctor(page: Page, report: DoctorReport) -> None:
    scope = place_of(report.namespace)
    problems = sum(item.status is Health.PROBLEM for item in report.items)
    verdict = {
        Health.PROBLEM: (
            f"{problems} of {count(len(report.items), 'check')} found a problem in {scope}"
        ),
        Health.UNKNOWN: f"Found no problem in {scope}, but could not check everything",
        Health.OK: f"Nothing is wrong in {scope}",
    }[report.health]
    verdict += f", without checking {listing(report.skipped, 7)}" if report.skipped else ""
    page.say(
        verdict + ("; use -A for all" if report.namespace else ""), f"bold {STYLES[report.health]}"
    )
    page.blank()
    for item in report.items:
        page.rows.say(item.summary, STYLES[item.status], f"{item.status.value:<9}{item.check:<13}")
        if item.status is not Health.OK or page.wide:
            page.command(item.next)
            page.blank()
    page.gaps(report.gaps)


def show_fleet(
    page: Page, report: FleetReport, alone: Callable[[str], str], all_namespaces: bool
) -> None:
    """`alone` gives the command that checks one context."""
    states = Counter(member.status for member in report.contexts)
    total = count(len(report.contexts), "context")
    verdict = f"Nothing is wrong in {total}"
    if states[Health.PROBLEM]:
        verdict = f"Found a problem in {states[Health.PROBLEM]} of {total}"
    elif states[Health.UNKNOWN]:
        verdict = f"Could not fully check {states[Health.UNKNOWN]} of {total}, and saw no problem"
    verdict += f", without checking {listing(report.skipped, 7)}" if report.skipped else ""
    verdict += "" if all_namespaces else ". Each was checked in one namespace; use -A for all"
    page.say(verdict, f"bold {STYLES[report.health]}")
    page.blank()
    width = min(max(len(member.context) for member in report.contexts), _WIDEST_NAME) + 2
    for member in report.contexts:
        worst, *others = member.checks
        text = "" if member.status is Health.OK else f"{worst.check}: {worst.summary}"
        if alike := [each.check for each in others if each.status is worst.status and text]:
            text += f" (also {listing(alike)})"
        lead = f"{member.status.value:<9}{member.context + '  ':<{width}}"
        room = (
            max((page.width or 0) - len(lead), _LEAST_SUMMARY)
            if page.rows.width and not page.wide
            else 10_000
        )
        page.rows.line(
            Span(lead if text else lead.rstrip(), STYLES[member.status]), excerpt(text, room)
        )
    if report.health is not Health.OK:
        page.blank()
        page.say("To see the worst in full:")
        page.command(alone(report.contexts[0].context))
