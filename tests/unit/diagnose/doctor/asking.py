"""`doctor` on a cluster in memory."""

from kstale.diagnose.doctor.examination import Consultants, Scope, examine
from kstale.model.reports.lag import LagReport
from tests.unit.in_memory import view_of


def report_on(*bodies, **settings):
    scope = Scope(None, 60, 0.001, skipped=("lag",))
    return examine(view_of(*bodies, **settings), scope, Consultants(lambda _: LagReport()))


def problems_in(*bodies):
    return report_on(*bodies).problems
