"""What the table of `lag` says below its rows."""

from kstale.diagnose.doctor.checks import check_lag
from kstale.lag.decision import decide
from kstale.lag.measurements import Measurements
from kstale.model.reports.lag import Evidence, Freshness, LagReport, Row
from kstale.model.support.commands import Commands
from kstale.output.lag import show_lag
from kstale.output.page import Page


def queue(group, resource, status, note=None):
    return Row("metrics", "acme", group, resource, Freshness(status), Evidence.WORKQUEUE, note=note)


def report_of(*rows):
    return decide(Measurements(LagReport(list(rows)), Commands()))


def table_of(*rows):
    page = Page()
    show_lag(page, report_of(*rows), every_row=False)
    return page.plain()


def test_a_fresh_queue_says_what_it_does_not_prove():
    working = queue("acme.io", "widgets", "fresh")
    doubtful = queue("acme.io", "gadgets", "unknown", "It may just be slow.")
    caveat = "A work queue cannot show how late its events are."
    assert caveat in table_of(working) and caveat in table_of(working, doubtful)
    assert caveat not in table_of(doubtful)
    assert caveat in report_of(working).notes[0]
    assert caveat in check_lag(report_of(working), Commands(), (), lambda: True, False).summary


def test_a_note_gives_the_group_only_where_two_types_share_a_plural():
    table = table_of(
        queue("acme.io", "widgets", "unknown", "It fails."),
        queue("other.io", "widgets", "unknown", "It is slow."),
        queue("acme.io", "gadgets", "unknown", "It is slow."),
    )
    assert "\nwidgets.acme.io: It fails.\n" in table
    assert "\ngadgets and widgets.other.io: It is slow.\n" in table


def compared(source, age, status="fresh", note="1 Widget has been answered."):
    figures = {"note": note, "compared": 1, "last_answer_seconds": age}
    return Row(source, source, "acme.io", "widgets", Freshness(status), Evidence.STATUS, **figures)


def test_only_recent_evidence_shows_that_a_controller_is_keeping_up():
    assert table_of(compared("op", 3)).startswith("op is keeping up")
    old = table_of(compared("op", 3), compared("other", 720))
    assert old.startswith("Nothing waits for 2 operators, on evidence up to 12m old")


def test_an_operator_that_was_not_measured_is_named():
    rows = compared("op", 3), compared("quiet", 9000, "idle", "There has been nothing to answer.")
    assert "Not measured: quiet. There has been nothing to answer." in table_of(*rows)
    check = check_lag(report_of(*rows), Commands(), (), lambda: True, False)
    assert check.status.value == "ok" and "1 operator could not be measured" in check.summary


def test_an_operator_in_doubt_is_explained_once():
    table = table_of(compared("op", 3, "unknown", "It may be meant for another controller."))
    assert table.count("It may be meant for another controller.") == 1
