"""Finding the Pod labels that a selector was meant to have."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher

from kstale.model.support.spelling import Names

Label = tuple[str, str]
LabelSet = tuple[Label, ...]
# A label that many sets share says little, so only so many of those sets are compared.
_MOST_FOR_A_LABEL = 8


class NearLabels:
    """The labels of a namespace's Pods, indexed so that a search compares only a few sets."""

    def __init__(self, pods: Iterable[Mapping[str, str]]) -> None:
        self._pods = Counter(tuple(labels.items()) for labels in pods)
        self._sets: dict[Label, list[LabelSet]] = defaultdict(list)
        values, keys = defaultdict(list), defaultdict(list)
        for labels in self._pods:
            for key, value in labels:
                self._sets[key, value].append(labels)
                values[key].append(value)
                keys[value].append(key)
        self._values = {key: Names(own) for key, own in values.items()}
        self._keys = {value: Names(own) for value, own in keys.items()}

    def nearest(self, wanted: Mapping[str, str]) -> tuple[dict[str, str], float, int]:
        """Return the closest labels, how close they are from 0 to 1, and their number of Pods."""
        scores: dict[LabelSet, float] = {}
        for labels in self._candidates(wanted):
            best = [
                max((_likeness(one, label), label) for label in labels) for one in wanted.items()
            ]
            near = tuple(label for likeness, label in best if likeness)
            scores[near] = sum(likeness for likeness, _ in best) / len(best)
        top = max(scores.values(), default=0)
        pods = {near: self._count_with(near) for near, score in scores.items() if score == top}
        near = max(pods, key=lambda labels: pods[labels], default=())
        return dict(near), top, pods.get(near, 0)

    def _candidates(self, wanted: Mapping[str, str]) -> Iterable[LabelSet]:
        similar: list[Label] = []
        for key, value in wanted.items():
            if key in self._values:
                similar += ((key, other) for other in self._values[key].like(value))
            if value in self._keys:
                similar += ((other, value) for other in self._keys[value].like(key))
        return dict.fromkeys(
            labels for label in similar for labels in self._sets[label][:_MOST_FOR_A_LABEL]
        )

    def _count_with(self, near: LabelSet) -> int:
        rarest = min((self._sets[label] for label in near), key=len)
        return sum(self._pods[labels] for labels in rarest if set(near).issubset(labels))


def _likeness(wanted: Label, label: Label) -> float:
    """Score two labels from 0 to 1. It is 0 unless their keys or their values are equal."""
    for same, other in ((0, 1), (1, 0)):
        if wanted[same] == label[same]:
            matcher = SequenceMatcher(None, wanted[other], label[other])
            # The quick one ignores order, and so forgives swapped letters.
            alike = (matcher.ratio() + matcher.quick_ratio()) / 2
            return 0.4 + 0.6 * alike
    return 0
