"""Running the rules on one reading of the cluster.

The tracer makes a `Case` of each object that it is asked about, and remembers each answer. If a
read fails while it judges an object, that object is at best unknown, whatever its rule says.
"""

import functools
from collections.abc import Hashable, Sequence

from kstale.cluster.view import View
from kstale.controllers.progress import specs
from kstale.controllers.progress.comparison import Comparison
from kstale.controllers.progress.inventory import Inventory
from kstale.controllers.progress.rules import COUNTED, disagreement_on
from kstale.controllers.progress.work import Patience
from kstale.diagnose.finalizers.tracer import DeletionTracer
from kstale.diagnose.why import outcomes
from kstale.diagnose.why.case import SETTLED, Assessment, Case, Crash, unreadable
from kstale.model.answers import State
from kstale.model.documents import Document, loosely
from kstale.model.findings import Finding
from kstale.model.gaps import Gap, Missing
from kstale.model.limits import ROUNDING, TIME_TO_GO
from kstale.model.objects import Object
from kstale.model.reasons import Reason
from kstale.model.reports.finalizers import LiveAnswers
from kstale.model.reports.lag import LagReport

_DEEPEST = 20


class WhyTracer(DeletionTracer):
    """Judges objects that are meant to stay. For those being deleted, it uses its base class."""

    def __init__(self, view: View, patience: Patience, live: LiveAnswers | None = None) -> None:
        super().__init__(view, live)
        self.crashes: dict[str, Crash] = {}
        self.contested: dict[str, Object] = {}
        self.notes: set[str] = set()
        self.patience = patience
        self._cases: dict[str, Case | Assessment] = {}
        self._assessments: dict[str, Assessment] = {}
        self._undecided: set[str] = set()
        self._waits_met = 0
        self._depth = 0
        self._follows_leads = True

    def assess(self, target: Object) -> Assessment:
        """Judge an object that is not being deleted."""
        if self._depth > _DEEPEST:
            return unreadable(target, f"more than {_DEEPEST} levels of owned objects")
        if target.uid not in self._assessments:
            self._assessments[target.uid] = SETTLED  # An object that owns itself adds nothing.
            failed_before, waits_before = self.view.failed_questions, self._waits_met
            self._depth += 1
            case = self.case_of(target)
            found = outcomes.verdict_on(case) if isinstance(case, Case) else case
            self._depth -= 1
            if not self._depth:
                self._cases.clear()  # In a wide outage, the decoded objects would fill the memory.
            if self.view.failed_questions > failed_before:
                found = _in_doubt(target, found)
            if self._waits_met > waits_before:
                self._undecided.add(target.uid)
            self._assessments[target.uid] = found
        self._waits_met += self.is_waiting(target)
        return self._assessments[target.uid]

    def is_waiting(self, target: Object) -> bool:
        """Tell whether an object's assessment rests on a wait that is too young to judge."""
        return target.uid in self._undecided

    def again(self, live: LiveAnswers) -> "WhyTracer":
        """Return a new tracer for the same reading, which also has these live findings."""
        return WhyTracer(self.view, self.patience, live)

    @property
    def optional(self) -> View:
        return self._optional

    def inventory(self, namespace: str | None) -> Inventory:
        return self.view.shared(Inventory, (namespace,) if namespace else None)

    def in_passing(self, other: Object) -> Assessment:
        return self._for_leads.as_part(other) if self._follows_leads else SETTLED

    @functools.cached_property
    def _for_leads(self) -> "WhyTracer":
        """The tracer for what only adds detail. It follows no further leads.

        A webhook can refuse the Pods of its own backend, which would otherwise be an endless chain.
        """
        tracer = WhyTracer(self._optional, self.patience, self._live)
        tracer._follows_leads = False
        tracer.crashes = self.crashes
        return tracer

    def versions_of(self, target: Object) -> Sequence[Document]:
        return self._live.versions.get(target.uid, ())

    def case_of(self, target: Object) -> Case | Assessment:
        if target.uid not in self._cases:
            self._cases[target.uid] = self._read(target)
        return self._cases[target.uid]

    def as_part(self, target: Object) -> Assessment:
        """Judge an object that another depends on, even if it is being deleted."""
        if target.deleted is None:
            return self.assess(target)
        if self.now - target.deleted < TIME_TO_GO:
            cause = Finding(Reason.IN_PROGRESS, target.ref, f"{target.label} is being deleted")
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
        has_run_out = self.patience.has_run_out((target.uid, mark))
        self._waits_met += not has_run_out
        return has_run_out

    @property
    def lag(self) -> LagReport | None:
        return self._live.lag

    def disagreement_on(self, target: Object) -> Comparison | None:
        if target.namespace is None or target.resource not in COUNTED:
            return None
        return disagreement_on(self.inventory(target.namespace), target.resource, target.uid)

    def _last_write(self, target: Object) -> float:
        case = self.case_of(target)
        if isinstance(case, Assessment):
            return self.now
        answers = self.activity.answers_since(target, case.document, 0)
        return max(
            [specs.spec_written(target, case.document), *(action.time for action in answers)]
        )

    def _read(self, target: Object) -> Case | Assessment:
        document = self.view.body(target.resource, Document, target.namespace, target.name)
        if isinstance(document, Gap):
            return unreadable(target, target.label)
        if isinstance(document, Missing) or document.metadata.uid != target.uid:
            cause = Finding(Reason.IN_PROGRESS, target.ref, f"{target.label} has just gone")
            return Assessment(State.PROGRESSING, (cause,))
        return Case(self, target, document, loosely(document.spec), loosely(document.status))


def _in_doubt(target: Object, found: Assessment) -> Assessment:
    """Make an answer unknown, because a read failed. A fault that was found still stands."""
    if found.is_trouble or (found.state is State.UNKNOWN and found.is_unread):
        return found
    doubt = unreadable(target, f"all that {target.label} depends on")
    return Assessment(State.UNKNOWN, (*found.causes, *doubt.causes))
