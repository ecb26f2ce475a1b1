"""What a delete destroys beyond the objects that it names."""

from collections.abc import Iterable, Mapping, Sequence

from kstale.change.deletion.cascade import Cascade
from kstale.change.deletion.waves import Precedence
from kstale.cluster.view import View
from kstale.graph.data_loss import DataLoss
from kstale.model.catalogue.hidden_deletes import hidden_deletes
from kstale.model.objects import Object, Ref
from kstale.model.resources import NAMESPACES
from kstale.model.risks import Risk, group_risks
from kstale.model.support.wording import count, listing


def risks_of(data_loss: DataLoss, doomed: Sequence[Object]) -> list[Risk]:
    return data_loss.if_gone(doomed) + hidden_deletes(doomed)


def in_terminating_namespace(view: View, survivors: Sequence[Object]) -> list[Risk]:
    message = "survives this delete, but its namespace is being deleted and takes it along"
    risks = []
    for each in survivors:
        namespace = view.index.named(NAMESPACES, None, each.namespace or "")
        if namespace is not None and namespace.deleting:
            risks.append(Risk("NamespaceDeleting", each.ref, message))
    return risks


def out_of_order(precedence: Precedence, objects: Iterable[Object], why: str) -> list[Risk]:
    """Warn of objects that should go before something that they need, and will not."""
    return [
        Risk(
            "WillHang",
            each.ref,
            f"may hang, as {precedence.needs[each.uid][0]} goes at the same time ({why})",
        )
        for each in objects
    ]


def dependents_first(precedence: Precedence, doomed: Mapping[str, Object]) -> list[Risk]:
    """Warn that a foreground delete takes an owner's dependents while its finalizer needs them."""
    return [
        Risk("WillHang", doomed[uid].ref, f"may hang, as --cascade=foreground takes {own[0]} first")
        for uid, own in precedence.owned.items()
    ]


def late_hooks(hooks: Iterable[Ref]) -> list[Risk]:
    message = "is a pre-delete hook, but Helm runs it only after the waves that are sent now"
    return [Risk("HookTooLate", hook, message) for hook in hooks]


def at_helms_mercy(view: View, disowned: Mapping[Object, str]) -> list[Risk]:
    """Warn of the objects that some versions of Helm delete, and others keep."""
    risks = []
    for target, reason in disowned.items():
        along = len(Cascade(view, [target]).objects) - 1
        message = f"{reason}, so Helm keeps it from version 4.3 on. An older Helm deletes it"
        message += f", and {count(along, 'object')} with it" if along else ""
        words = ("delete", target.label, "--dry-run")
        preview = view.commands.kstale(*words, namespace=target.namespace)
        risks.append(Risk("TakenOver", target.ref, message, (preview,)))
    return risks


def warnings_of(risks: Iterable[Risk]) -> list[str]:
    """Return one sentence for each kind of harm."""
    return [
        f"{listing(risk.object.label for risk in alike)}: {message}."
        for (_, message), alike in group_risks(risks).items()
    ]
