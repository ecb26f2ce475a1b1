"""The table view of `doctor`."""

from kstale.doctor.report import DoctorReport
from kstale.render.page import STYLES, Page
from kstale.support.errors import Health
from kstale.support.wording import count, listing


def show_doctor(page: Page, report: DoctorReport) -> None:
    scope = f"namespace {report.namespace}" if report.namespace else "the cluster"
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
        page.say(item.summary, STYLES[item.status], f"{item.status.value:<9}{item.check:<13}")
        if item.status is not Health.OK or page.wide:
            page.command(item.next)
            page.blank()
    page.gaps(report.gaps)
