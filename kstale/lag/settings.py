"""The thresholds and other settings of a `lag` measurement."""

from msgspec import Struct

from kstale.cluster.metrics.scrapes import InformerKey
from kstale.model import resources
from kstale.model.limits import TIME_TO_ANSWER
from kstale.model.support.errors import UsageError

# A filtered informer learns of writes outside its filter only from a bookmark, about once a minute.
FILTERED_ALLOWANCE = 75.0
# How many types to check at once. A quiet type's watch takes a second and its fence a tenth, but
# both are just waiting.
SIDE_BY_SIDE = 64
# A work queue that stays at this depth is backed up.
DEEP_QUEUE = 100


class Settings(Struct, frozen=True):
    threshold: float = TIME_TO_ANSWER
    window: float = 1.0
    filtered: tuple[str, ...] = ()
    since: float | None = None

    def __post_init__(self) -> None:
        if not self.threshold:
            raise UsageError(
                "--threshold must be more than 0, as every write takes a while to arrive"
            )

    def is_filtered(self, key: InformerKey) -> bool:
        if key.name == "kube-scheduler" and key.resource == "pods":
            return True
        cluster_api = key.name.startswith(("cluster-api", "capi"))
        if cluster_api and key.resource in ("secrets", "kubeadmconfigs"):
            return True
        full_name = resources.qualified(key.resource, key.group)
        spellings = (key.name, f"{key.name}/{key.resource}", f"{key.name}/{full_name}")
        return any(declared in spellings for declared in self.filtered)

    def allowance(self, key: InformerKey) -> float:
        return max(self.threshold, FILTERED_ALLOWANCE) if self.is_filtered(key) else self.threshold
