"""What `lag` finds about operators, from the evidence that needs no connection."""

from kstale.controllers.finder import custom_types
from kstale.diagnose.controllers import survey_controllers
from kstale.lag.decision import decide
from kstale.lag.evidence.leases import check_control_plane_leases
from kstale.lag.evidence.operators import check_operators
from kstale.lag.measurements import Measurements


def measure_lag(view, threshold, queues=None):
    """`queues` is what the metrics of an operator in doubt would show."""
    operators = check_operators(view, custom_types(view), threshold, lambda _: False)
    for stall in operators.stalls.values():
        stall.queues = queues
    report = operators.report
    report.absorb(check_control_plane_leases(view, threshold))
    measured = Measurements(report, view.commands, view.now(), threshold, stalls=operators.stalls)
    return decide(measured)


def ask_controllers(view, only, threshold):
    return survey_controllers(view, only, lambda: measure_lag(view.fresh(), threshold), None)
