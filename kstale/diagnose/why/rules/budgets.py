"""A PodDisruptionBudget. To allow nothing is a fault only while a drain waits for it."""

from kstale.controllers.progress.inventory import Unlisted
from kstale.diagnose.why.assessment import Assessment, Subject, WhyTrace, unreadable, worst_of
from kstale.diagnose.why.rules.evictions import budgets_in_the_way, failing_budget, selected_by
from kstale.diagnose.why.rules.workloads import figure
from kstale.model import shapes
from kstale.model.causes import Quote
from kstale.model.reasons import Reason
from kstale.model.reports.why import State
from kstale.model.resources import NODES


def budget(trace: WhyTrace, subject: Subject) -> Assessment:
    if failing := failing_budget(trace, subject):
        return failing
    try:
        pods = selected_by(trace, subject)
    except Unlisted as error:
        trace.view.note(error.gap)
        return unreadable(subject.object, f"the Pods of {subject.label}")
    names = {pod.spec.node_name for pod in pods} - {""}
    allowed = figure(subject, "disruptionsAllowed")
    # While it allows none, all depends on whether a Node is being drained.
    view = trace.optional if allowed else trace.view
    nodes = [view.body(NODES, shapes.Node, None, name) for name in sorted(names)]
    cordoned = {n.metadata.name for n in nodes if isinstance(n, shapes.Node) and n.is_cordoned}
    leaving = [pod for pod in pods if pod.spec.node_name in cordoned and not pod.stays_on_its_node]
    refusal = worst_of(budgets_in_the_way(trace, leaving))
    if refusal.state is not State.SETTLED:
        predicate = f"holds up the drain of node/{min(pod.spec.node_name for pod in leaving)}"
        return subject.assessed(refusal.state, Reason.WAITING, predicate, below=refusal.causes)
    if not pods:
        trace.notes.add(f"{subject.label} selects no Pod, and so protects none.")
    elif not allowed:
        trace.notes.add(f"{subject.label} allows no disruption now, so a drain would wait for it.")
    return Assessment(State.SETTLED, decided_by=Quote("status.disruptionsAllowed", str(allowed)))
