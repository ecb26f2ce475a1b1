"""`doctor` on a cluster in memory."""

from kstale.diagnose.doctor.examination import Consultants, Scope, examine
from kstale.model.reports.lag import LagReport
from tests.unit.in_memory import THRESHOLD, view_of


def report_on(*bodies, skipped=("lag",), **settings):
    scope = Scope(None, 60, THRESHOLD, skipped=skipped)
    return examine(view_of(*bodies, **settings), scope, Consultants(lambda _: LagReport()))


def problems_in(*bodies):
    return report_on(*bodies).problems
