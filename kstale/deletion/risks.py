"""What a delete destroys beyond the objects that it names."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from kstale.cluster.view import View
from kstale.controllers.hidden_deletes import hidden_deletes
from kstale.links.data_loss import DataLoss
from kstale.model.objects import Object
from kstale.model.resources import NAMESPACES
from kstale.model.risks import Risk
from kstale.support.wording import listing


def risks_of(data_loss: DataLoss, doomed: Sequence[Object]) -> list[Risk]:
    return data_loss.if_gone(doomed) + hidden_deletes(doomed)


def in_terminating_namespace(view: View, survivors: Sequence[Object]) -> list[Risk]:
    message = "surviving this delete is no help: the namespace is being deleted, and takes it along"
    risks = []
    for each in survivors:
        namespace = view.index.named(NAMESPACES, None, each.namespace or "")
        if namespace is not None and namespace.deleting:
            risks.append(Risk("NamespaceDeleting", each.ref, message))
    return risks


def warnings_of(risks: Iterable[Risk]) -> list[str]:
    """One sentence for each kind of harm."""
    labels = defaultdict(list)
    for risk in risks:
        labels[risk.message].append(risk.object.label)
    return [f"With {listing(names)}, {message}." for message, names in labels.items()]
