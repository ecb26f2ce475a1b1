"""A custom object that has no status at all.

That is natural for a type that only holds settings. For any other, it means that no controller has
answered. `unseen.py` covers the types whose other objects record a generation, and this the rest.
"""

from kstale.cluster.view import View
from kstale.controllers import finder
from kstale.controllers.first_answers import awaits_its_first_status, has_an_operator
from kstale.controllers.progress import specs
from kstale.diagnose.why.case import Assessment, Case
from kstale.diagnose.why.faults import unseen
from kstale.model.answers import State
from kstale.model.controllers import Controller, ControllerState
from kstale.model.findings import Finding
from kstale.model.limits import NEW_FOR
from kstale.model.reasons import Reason
from kstale.model.resources import Resource
from kstale.model.summaries import Summary
from kstale.model.support.clock import format_duration

# A dump cannot be read again, and may have been taken while the operator was starting.
_TIME_TO_START = 60


def may_be_unanswered(view: View, resource: Resource, summary: Summary) -> bool:
    """Tell `doctor` whether `never_answered` can report this object."""
    if not (resource.status_subresource and specs.is_blank(summary.status)):
        return False
    if not has_an_operator(view, resource):
        return False
    age = view.now() - summary.created
    return age <= NEW_FOR and view.shared(_is_in_doubt, resource, summary.metadata.namespace)


def _is_in_doubt(view: View, resource: Resource, namespace: str | None) -> bool:
    """Tell whether a type has an operator in sight that may be shut out, or never at work."""
    if not has_an_operator(view, resource):
        return False
    view = view.shared(View.with_own_gaps)
    controller = finder.controller_of_type(view, resource, namespace)
    is_working = controller.state is ControllerState.RUNNING
    return not is_working or awaits_its_first_status(view, resource)


def never_answered(case: Case) -> Assessment | None:
    """Report a new object with no status, if its operator lacks rights or has never written one."""
    target, resource = case.object, case.object.resource
    if not resource.status_subresource or case.age > NEW_FOR or target.finalizers:
        return None
    if not case.optional.shared(_is_in_doubt, resource, target.namespace):
        return None
    controller = finder.controller_of_type(case.optional, resource, target.namespace)
    cause = _shut_out(case, controller) or _never_at_work(case, controller)
    if cause is None:
        return None
    if not case.is_overdue("a first status", target.created):
        return case.too_early("waits for its first status")
    predicate = f"has had no answer in the {format_duration(max(1, case.age))} since it was made"
    return case.assessed(
        State.IGNORED, Reason.IGNORED, predicate, below=[cause], since=target.created
    )


def _shut_out(case: Case, controller: Controller) -> Finding | None:
    """Report an operator that may not write the type in this namespace."""
    target = case.object
    if controller.state is ControllerState.FORBIDDEN:
        return unseen.broken_controller(target, controller)
    return unseen.serves_elsewhere(case, target, controller)


def _never_at_work(case: Case, controller: Controller) -> Finding | None:
    """Report an operator that has not written the status of any object in its API group."""
    resource, workload = case.object.resource, controller.workload
    if workload is None or not awaits_its_first_status(case.optional, resource):
        return None
    if case.view.is_frozen and case.age < _TIME_TO_START:
        return None
    return unseen.hops_at_fault(case, case.object, controller)[0]
