"""`doctor` on one of the wide outages, in memory."""

import sys
import time

from kstale.cli.main import collect_rarely
from kstale.diagnose.doctor.examination import Consultants, Scope, examine
from kstale.model.reports.lag import LagReport
from kstale.output.doctor import show_doctor
from kstale.output.documents import to_json
from kstale.output.page import Page
from tests.unit.in_memory import THRESHOLD, view_of
from tests.unit.outages import OUTAGES

if __name__ == "__main__":
    collect_rarely()
    make, _ = OUTAGES[sys.argv[1]]
    view, page = view_of(*make(int(sys.argv[2]))), Page(80)
    started = time.perf_counter()
    report = examine(view, Scope(None, 60, THRESHOLD), Consultants(lambda _: LagReport()))
    show_doctor(page, report)
    assert report.problems and page.plain() and to_json("Report", None, report)
    print(time.perf_counter() - started)
