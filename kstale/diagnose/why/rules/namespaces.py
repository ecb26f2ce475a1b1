"""The rule for a Namespace that is not being deleted."""

from kstale.diagnose.why import registry
from kstale.diagnose.why.case import Assessment, Case
from kstale.model import resources
from kstale.model.answers import State
from kstale.model.findings import Quote


@registry.rule(resources.NAMESPACES, suspect=registry.never)
def namespace(_case: Case) -> Assessment:
    """Call a Namespace settled. What is wrong inside it is a question for `doctor`."""
    return Assessment(State.SETTLED, decided_by=Quote("status.phase", "Active"))
