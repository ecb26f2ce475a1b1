"""The garbage collector's two finalizers."""

from kstale.finalizers.causes import Cause
from kstale.finalizers.rules import Inquiry, unverified
from kstale.kube.inventory import Inventory
from kstale.kube.objects import FOREGROUND, Object
from kstale.owners.audit import edit_reference
from kstale.owners.references import UNRESOLVABLE, Graph
from kstale.support.cycles import find_cycles
from kstale.support.wording import listing


def blocking_dependents(inquiry: Inquiry, owner: Object) -> list[Cause]:
    inventory, commands = inquiry.evidence.inventory, inquiry.evidence.commands
    graph = Graph(inventory)
    graph.load_around(owner)
    cycle = _cycle_through(inventory, owner)
    causes = [_cycle_cause(inquiry, cycle)] if cycle else []
    for dependent in _blockers(inventory, owner):
        if dependent.uid in cycle:
            continue
        message = (
            "waits for its dependent "
            f"{dependent.label if dependent.namespace == owner.namespace else dependent}"
        )
        if not dependent.deleting and any(x.state in UNRESOLVABLE for x in graph.links(dependent)):
            index = next(i for i, r in enumerate(dependent.owners) if r.uid == owner.uid)
            message += ", which the collector ignores because of a bad owner reference"
            fix = edit_reference(commands, dependent, index, "blockOwnerDeletion", False)
            causes.append(
                Cause(
                    "DependentNotCollected",
                    dependent.ref,
                    message,
                    "Let the owner go without it:",
                    (fix,),
                    guards=True,
                )
            )
        else:
            causes.append(inquiry.held_by("BlockingDependent", dependent, message))
    return causes or _unless_complete(inquiry, owner)


def dependents_to_orphan(inquiry: Inquiry, owner: Object) -> list[Cause]:
    inventory, commands = inquiry.evidence.inventory, inquiry.evidence.commands
    Graph(inventory).load_around(owner)
    causes = []
    for dependent in inventory.dependents(owner):
        index = next(i for i, r in enumerate(dependent.owners) if r.uid == owner.uid)
        causes.append(
            Cause(
                "DependentNotReleased",
                dependent.ref,
                f"the collector has not yet released {dependent}",
                "Removing `orphan` would get the dependents deleted. Release each by hand instead; "
                "if that fails, the error is what stops the collector:",
                (edit_reference(commands, dependent, index),),
                guards=True,
                problem=("DependentNotReleased", owner.uid),
            )
        )
    return causes or _unless_complete(inquiry, owner)


def _unless_complete(inquiry: Inquiry, owner: Object) -> list[Cause]:
    gaps = [
        g
        for g in inquiry.evidence.inventory.gaps
        if not owner.namespace or g.namespace in (None, owner.namespace)
    ]
    return [unverified(owner, listing(gap.resource for gap in gaps))] if gaps else []


def _blockers(inventory: Inventory, owner: Object) -> list[Object]:
    return [
        dependent
        for dependent in inventory.dependents(owner)
        if dependent.resource.collected
        and any(r.uid == owner.uid and r.block_owner_deletion for r in dependent.owners)
    ]


def _cycle_through(inventory: Inventory, owner: Object) -> dict[str, Object]:
    """The objects that wait for this one in the foreground while it waits for them."""

    def waiting_owners(uid: str) -> list[str]:
        above = (
            inventory.objects.get(r.uid)
            for r in inventory.objects[uid].owners
            if r.block_owner_deletion
        )
        return [o.uid for o in above if o and o.deleting and FOREGROUND in o.finalizers]

    cycle = next((c for c in find_cycles([owner.uid], waiting_owners) if owner.uid in c), [])
    return {
        o.uid: o for o in sorted((inventory.objects[uid] for uid in cycle), key=lambda o: o.order)
    }


def _cycle_cause(inquiry: Inquiry, cycle: dict[str, Object]) -> Cause:
    first = next(iter(cycle.values()))
    index = next(i for i, r in enumerate(first.owners) if r.uid in cycle and r.block_owner_deletion)
    return Cause(
        "ForegroundCycle",
        first.ref,
        f"{listing((o.label for o in cycle.values()), 5)} own and wait for one another, in a cycle",
        f"Break it at the reference from {first.name} to {first.owners[index].name}:",
        (edit_reference(inquiry.evidence.commands, first, index, "blockOwnerDeletion", False),),
        guards=True,
    )
