"""What other people's operators show without metrics: their Leases, and the specs they leave."""

from collections.abc import Callable

from kstale.cluster.view import View
from kstale.controllers.finder import controllers_serving, custom_types
from kstale.lag.evidence.generation import Generations, check_generations
from kstale.lag.evidence.lease import check_operator_leases
from kstale.lag.settings import SIDE_BY_SIDE
from kstale.model.resources import Resource
from kstale.progress.specs import can_leave_specs_unseen
from kstale.support.parallel import in_parallel


def check_operators(
    view: View, threshold: float, is_empty: Callable[[Resource], bool]
) -> Generations:
    custom, optional = custom_types(view), view.with_own_gaps()
    reporting = [each for each in custom if each.status_subresource]
    empty = in_parallel(is_empty, reporting, SIDE_BY_SIDE)
    types = [each for each, has_none in zip(reporting, empty, strict=True) if not has_none]
    installed = controllers_serving(optional, custom, only_installed=True)
    # kopf needs no status, so its types show only in their objects.
    others = [each for each in dict(installed) if not each.status_subresource]
    view.with_own_gaps().load(others, None)
    types += (each for each in others if can_leave_specs_unseen(view, each))
    # Before the wait, which would make every Lease of this reading look older.
    leases = check_operator_leases(optional, [each for _, each in installed], threshold)
    found = check_generations(view, types, threshold)
    found.report.absorb(leases)
    return found
