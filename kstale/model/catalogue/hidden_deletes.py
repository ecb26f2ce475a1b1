"""What finalizers' controllers delete beyond what owner references show."""

from collections.abc import Sequence

from kstale.model import catalogue
from kstale.model.objects import Object
from kstale.model.risks import Risk


def hidden_deletes(doomed: Sequence[Object]) -> list[Risk]:
    risks = []
    for each in doomed:
        for key in each.finalizers:
            entry = catalogue.look_up(key, each.resource)
            if entry and entry.also_deletes:
                reason = "DataLoss" if entry.erases_data else "ExternalDelete"
                message = f"{entry.handler} also deletes {entry.also_deletes}"
                risks.append(Risk(reason, each.ref, message))
    return list(dict.fromkeys(risks))
