"""Following an object down to the first thing that keeps it from its spec."""

from collections.abc import Callable, Hashable

from kstale.causes.live import LiveFindings
from kstale.cluster.view import View
from kstale.finalizers.tracer import DeletionTracer
from kstale.lag.report import LagReport
from kstale.model import resources
from kstale.model.causes import Cause
from kstale.model.documents import Document, loosely
from kstale.model.gaps import Gap, Missing
from kstale.model.limits import ROUNDING, TIME_TO_GO
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.resources import Resource
from kstale.progress.comparison import Comparison
from kstale.progress.inventory import Inventory
from kstale.progress.patience import Patience
from kstale.progress.rules import disagreement_on
from kstale.progress.specs import spec_written
from kstale.why.assessment import (
    SETTLED,
    Assessment,
    Crash,
    State,
    Subject,
    WhyTrace,
    unreadable,
)
from kstale.why.rules import claims, pods, statuses, workloads
from kstale.why.rules.unseen import miscounted

_RULES: dict[Resource, Callable[[WhyTrace, Subject], Assessment]] = {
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


class WhyTracer(DeletionTracer):
    """The tracer of deletions, for objects that are meant to stay as well."""

    def __init__(self, view: View, patience: Patience, live: LiveFindings | None = None) -> None:
        super().__init__(view, live)
        self.crashes: dict[str, Crash] = {}
        self.notes: set[str] = set()
        self.patience = patience
        self._subjects: dict[str, Subject | Assessment] = {}
        self._assessments: dict[str, Assessment] = {}
        self._inventories: dict[str, Inventory] = {}
        self._depth = 0

    def assess(self, target: Object) -> Assessment:
        """For an object that is not being deleted."""
        if self._depth > _DEEPEST:
            return unreadable(target, f"more than {_DEEPEST} levels of owned objects")
        if target.uid not in self._assessments:
            self._assessments[target.uid] = SETTLED  # An object that owns itself adds nothing.
            subject = self.subject(target)
            self._depth += 1
            if isinstance(subject, Subject):
                rule = _RULES.get(target.resource, statuses.by_status)
                subject = miscounted(self, subject) or rule(self, subject)
            self._depth -= 1
            self._assessments[target.uid] = subject
        return self._assessments[target.uid]

    def subject(self, target: Object) -> Subject | Assessment:
        if target.uid not in self._subjects:
            self._subjects[target.uid] = self._read(target)
        return self._subjects[target.uid]

    def as_part(self, target: Object) -> Assessment:
        if target.deleted is None:
            return self.assess(target)
        if self.now - target.deleted < TIME_TO_GO:
            cause = Cause(Reason.IN_PROGRESS, target.ref, f"{target.label} is being deleted")
            return Assessment(State.PROGRESSING, (cause,))
        held = self.held_by(Reason.STUCK_DELETING, target, f"{target.label} is stuck deleting")
        return Assessment(State.BLOCKED, (held,))

    def is_overdue(self, target: Object, mark: Hashable, since: float | None = None) -> bool:
        if self.view.is_frozen:
            last = since or self._last_write(target)
            return self.now - last > self.patience.threshold
        # A timestamp is rounded down, so the wait may have begun a second later.
        if since is not None and self.now - since - ROUNDING > self.patience.threshold:
            return True
        return self.patience.has_run_out((target.uid, mark))

    @property
    def lag(self) -> LagReport | None:
        return self._live.lag

    def disagreement_on(self, target: Object) -> Comparison | None:
        if target.namespace is None:
            return None
        if target.namespace not in self._inventories:
            self._inventories[target.namespace] = Inventory(self.view, [target.namespace])
        return disagreement_on(self._inventories[target.namespace], target.resource, target.uid)

    def _last_write(self, target: Object) -> float:
        subject = self.subject(target)
        if isinstance(subject, Assessment):
            return self.now
        answers = self.activity.answers_since(target, subject.document, 0)
        return max([spec_written(target, subject.document), *(each.time for each in answers)])

    def _read(self, target: Object) -> Subject | Assessment:
        document = self.view.body(target.resource, Document, target.namespace, target.name)
        if isinstance(document, Gap):
            return unreadable(target, target.label)
        if isinstance(document, Missing) or document.metadata.uid != target.uid:
            cause = Cause(Reason.IN_PROGRESS, target.ref, f"{target.label} has just gone")
            return Assessment(State.PROGRESSING, (cause,))
        return Subject(target, document, loosely(document.spec), loosely(document.status))
