"""What a repair asks of the user."""

from kstale.change.plans.repair import RepairPlanner
from kstale.change.plans.repair_rules import Consent
from kstale.diagnose.finalizers.diagnosis import diagnose_named
from tests.unit.controllers.parts import KEY
from tests.unit.in_memory import find, view_of


def needs(target, *others):
    """The least that lets the finalizer be removed."""
    uid = target["metadata"]["uid"]
    ways = {"nothing": Consent(), "its name": Consent([KEY]), "force": Consent([KEY], uid)}
    for way, consent in ways.items():
        view = view_of(target, *others)
        if RepairPlanner(diagnose_named(view, [find(view, target)]), consent)(view, {}).steps:
            return way
    return None
