"""Following an object down to the first thing that keeps it from its spec."""

from collections.abc import Callable, Hashable

from kstale.causes.live import LiveFindings
from kstale.causes.settling import claims, pods, statuses, workloads
from kstale.causes.settling.standing import (
    SETTLED,
    Crash,
    Follow,
    Standing,
    State,
    Subject,
    unreadable,
)
from kstale.causes.settling.unseen import miscounted
from kstale.causes.tracer import Tracer
from kstale.cluster.view import View
from kstale.controllers.activity import spec_written
from kstale.lag.report import LagReport
from kstale.model import resources
from kstale.model.causes import Cause, Quote
from kstale.model.documents import Document, loosely
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object
from kstale.model.resources import Resource
from kstale.progress.comparison import Comparison
from kstale.progress.inventory import Inventory
from kstale.progress.patience import Patience
from kstale.progress.rules import disagreement_on

_RULES: dict[Resource, Callable[[Follow, Subject], Standing]] = {
    resources.DEPLOYMENTS: workloads.deployment,
    resources.REPLICA_SETS: workloads.replica_set,
    resources.REPLICATION_CONTROLLERS: workloads.replica_set,
    resources.STATEFUL_SETS: workloads.pod_set,
    resources.DAEMON_SETS: workloads.pod_set,
    resources.JOBS: workloads.job,
    resources.CRON_JOBS: workloads.cron_job,
    resources.PODS: pods.pod,
    resources.NODES: pods.node,
    resources.CLAIMS: claims.claim,
}
_DEEPEST = 20
# As `finalizers` has it, a younger deletion is not stuck.
_TIME_TO_GO = 60


class SettlingTracer(Tracer):
    """The tracer of deletions, for objects that are meant to stay as well."""

    def __init__(self, view: View, patience: Patience, live: LiveFindings | None = None) -> None:
        super().__init__(view, live)
        self.crashes: dict[str, Crash] = {}
        self.notes: set[str] = set()
        self._patience = patience
        self._subjects: dict[str, Subject | Standing] = {}
        self._standings: dict[str, Standing] = {}
        self._inventories: dict[str, Inventory] = {}
        self._depth = 0

    def standing(self, target: Object) -> Standing:
        """For an object that is not being deleted."""
        if self._depth > _DEEPEST:
            return unreadable(target, f"more than {_DEEPEST} levels of owned objects")
        if target.uid not in self._standings:
            self._standings[target.uid] = SETTLED  # An object that owns itself adds nothing.
            subject = self.subject(target)
            self._depth += 1
            if isinstance(subject, Subject):
                rule = _RULES.get(target.resource, statuses.by_status)
                subject = miscounted(self, subject) or rule(self, subject)
            self._depth -= 1
            self._standings[target.uid] = subject
        return self._standings[target.uid]

    def subject(self, target: Object) -> Subject | Standing:
        if target.uid not in self._subjects:
            self._subjects[target.uid] = self._read(target)
        return self._subjects[target.uid]

    def as_part(self, target: Object) -> Standing:
        if target.deleted is None:
            return self.standing(target)
        if self.now - target.deleted < _TIME_TO_GO:
            cause = Cause("InProgress", target.ref, f"{target.label} is being deleted")
            return Standing(State.PROGRESSING, (cause,))
        held = self.held_by("StuckDeleting", target, f"{target.label} is stuck deleting")
        return Standing(State.BLOCKED, (held,))

    def is_overdue(self, target: Object, mark: Hashable, since: float | None = None) -> bool:
        if self.view.is_frozen:
            last = since or self._last_write(target)
            return self.now - last > self._patience.threshold
        # A timestamp is rounded down, so the wait may have begun a second later.
        if since is not None and self.now - since - 1 > self._patience.threshold:
            return True
        return self._patience.has_run_out((target.uid, mark))

    @property
    def lag(self) -> LagReport | None:
        return self._live.lag

    def disagreement_on(self, target: Object) -> Comparison | None:
        if target.namespace is None:
            return None
        if target.namespace not in self._inventories:
            self._inventories[target.namespace] = Inventory(self.view, [target.namespace])
        return disagreement_on(self._inventories[target.namespace], target.resource, target.uid)

    def log_of(self, target: Object) -> list[Quote]:
        return self._live.logs.get(target.uid, [])

    def _last_write(self, target: Object) -> float:
        subject = self.subject(target)
        if isinstance(subject, Standing):
            return self.now
        signs = self.controllers.activity.signs_after(target, subject.document, 0)
        return max([spec_written(target, subject.document), *(sign.time for sign in signs)])

    def _read(self, target: Object) -> Subject | Standing:
        document = self.view.body(target.resource, Document, target.namespace, target.name)
        if isinstance(document, Gap):
            return unreadable(target, target.label)
        if isinstance(document, Missing) or document.metadata.uid != target.uid:
            cause = Cause("InProgress", target.ref, f"{target.label} has just gone")
            return Standing(State.PROGRESSING, (cause,))
        return Subject(target, document, loosely(document.spec), loosely(document.status))
