"""The table view of `why`: the verdict, one chain, and the next command."""

from kstale.model.causes import Cause, roots_of
from kstale.model.reasons import Reason
from kstale.render.finalizers import show_stuck
from kstale.render.page import STYLES, Page, branches
from kstale.render.problems import show_fixes, show_quotes
from kstale.support.commands import Commands
from kstale.why.assessment import State
from kstale.why.report import WhyReport

_VERDICTS = {
    State.SETTLED: "{} is settled: its status is up to date, and nothing reports trouble",
    State.PROGRESSING: "{} is progressing",
    State.BLOCKED: "{} is blocked",
    State.PAUSED: "{} is paused",
    State.IGNORED: "{} is being ignored",
    State.UNKNOWN: "The state of {} is unknown",
}


def show_why(page: Page, report: WhyReport, commands: Commands) -> None:
    if report.deletion:
        show_stuck(page, report.deletion, commands)
        return
    (answer,) = report.items
    top = Cause(Reason.NONE, answer.object.ref, _VERDICTS[answer.state].format(answer.object))
    for first, rest, cause in branches(top, lambda c: answer.causes if c is top else c.causes):
        style = "" if cause.causes else STYLES[report.health]
        more = f" (and {cause.alike:,} more like it)" if cause.alike else ""
        page.say(cause.headline + more, f"bold {style}" if cause is top else style, first, rest)
        show_quotes(page, cause.quotes, rest + ("│  " if cause.causes else ""))
    show_fixes(page, list(roots_of(answer.causes).values()))
    for note in report.notes:
        page.blank()
        page.say(note, "yellow")
    page.gaps(report.gaps)
