"""One object under examination, with all that a rule needs to judge it.

A rule gets a `Case` and nothing else. It reads the object's `spec` and `status`, looks at other
objects through `view`, and asks how those stand with `assess`. It answers with one of the methods
at the end of the class, such as `assessed`.
"""

import functools
import math
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import replace

from kstale.cluster.view import View
from kstale.controllers.progress import specs
from kstale.controllers.progress.comparison import Comparison
from kstale.controllers.progress.inventory import Inventory
from kstale.controllers.progress.work import Patience
from kstale.diagnose.causes import quotes as quoting
from kstale.diagnose.finalizers.rules import Trace
from kstale.model import documents, shapes, statuses
from kstale.model.answers import State
from kstale.model.controllers import Controller
from kstale.model.findings import NO_REMEDY, Finding, Quote, Remedy, group_alike
from kstale.model.limits import LONGEST_RETRY
from kstale.model.objects import Object
from kstale.model.pod_shapes import without_revision
from kstale.model.reasons import Reason
from kstale.model.reports.lag import LagReport
from kstale.model.resources import PODS
from kstale.model.support.clock import format_duration

NO_LIMIT = math.inf
"""For work that runs as long as it needs to, or whose end another object's rule watches."""
STATIC_POD_HASH = "kubernetes.io/config.mirror"
_RANKS = {state: rank for rank, state in enumerate(State)}


class Crash(NamedTuple):
    container: str
    restarted: bool
    """Whether its last lines are in the log of its previous run."""


class Assessment(Struct, frozen=True):
    state: State
    causes: tuple[Finding, ...] = ()
    decided_by: Quote | None = None
    """For what is settled, the field of its status that says so."""

    @property
    def is_trouble(self) -> bool:
        return self.state.is_trouble

    @property
    def is_unread(self) -> bool:
        """Whether a read failed, as opposed to a status that says nothing."""
        return any(Reason.UNREADABLE in cause.root_reasons for cause in self.causes)

    def as_lead(self) -> "Assessment":
        """Return the same assessment, marked as a *lead*: a possible fault that `doctor` names."""
        return replace(self, causes=tuple(replace(cause, is_a_lead=True) for cause in self.causes))

    def as_outage(self) -> "Assessment":
        """Return the same assessment, marked as serving nobody."""
        return replace(self, causes=tuple(replace(cause, is_down=True) for cause in self.causes))


class Tracer(Trace, Protocol):
    """What all the cases of one reading share. `tracer.py` has the implementation.

    Most rules never touch it, as `Case` has a method for each common need.
    """

    patience: Patience
    notes: set[str]
    waits: list[tuple[Object, Controller]]
    """The objects about which a controller's log may say more. `--logs` reads those."""
    crashes: dict[str, Crash]
    """The Pods whose own log may say more, by UID."""
    contested: dict[str, Object]
    """The objects that two writers may be fighting over, by UID. `why` then watches them."""

    @property
    def optional(self) -> View: ...

    @property
    def lag(self) -> LagReport | None:
        """What `lag` has measured, or None before it has run."""

    def inventory(self, namespace: str | None) -> Inventory:
        """Return compact lists that cover this namespace, or with None every namespace."""

    def in_passing(self, other: Object) -> Assessment:
        """Assess an object that only adds detail, such as the Service of a webhook.

        A read that fails meanwhile does not make the report incomplete. This goes only one level
        deep: within such an assessment, a further `in_passing` returns SETTLED.
        """

    def versions_of(self, target: Object) -> Sequence[documents.Document]:
        """Return the versions that a watch has seen this object go through."""

    def case_of(self, target: Object) -> "Case | Assessment": ...

    def as_part(self, target: Object) -> Assessment: ...

    def is_overdue(self, target: Object, mark: Hashable, since: float | None = None) -> bool: ...

    def disagreement_on(self, target: Object) -> Comparison | None:
        """Return what the object's status has counted wrongly, by the rules that `lag` uses."""

    def log_of(self, target: Object) -> list[Quote]: ...


class Case(Struct, frozen=True, eq=False, dict=True):
    tracer: Tracer
    object: Object
    document: documents.Document
    spec: Any
    status: Any
    """Like `spec`, plain JSON that may lack any field, so read it with `dig`."""

    # The object itself

    @property
    def label(self) -> str:
        return self.object.label

    @property
    def age(self) -> float:
        return self.now - (self.object.created or 0)

    @functools.cached_property
    def spec_written(self) -> float:
        """When its spec was last changed."""
        return specs.spec_written(self.object, self.document)

    @property
    def last_written(self) -> float | None:
        """When anything last wrote to it. A fault in its own fields is at least that old."""
        return max((write.written for write in self.document.writes), default=None) or None

    @functools.cached_property
    def history(self) -> list[shapes.Event]:
        """All of its Events, newest first. An old one can explain a fault, but proves none."""
        activity = self.tracer.activity
        # The kubelet reports on a static Pod under the hash of its file.
        alias = self.document.annotations(STATIC_POD_HASH).get(STATIC_POD_HASH)
        every = activity.events(self.object) + (
            activity.events(self.object, alias) if alias else []
        )
        return sorted(every, key=lambda event: -event.time)

    @property
    def events(self) -> list[shapes.Event]:
        """Its recent Events, newest first. A fault that is retried has repeated its Event since."""
        return [event for event in self.history if self.now - event.time < LONGEST_RETRY]

    def warnings(self, reasons: Collection[str] = (), *, container: str = "") -> list[Quote]:
        """Quote its recent warnings, newest first, or else its Events with one of these reasons.

        With `container`, the Events about a Pod's other containers are left out.
        """
        return [
            quoting.quote_event(event, self.now)
            for event in self.events
            if (event.reason in reasons if reasons else event.type != "Normal")
            and event.may_be_about(container)
        ]

    def best_warning(
        self, reasons: Collection[str] = (), since: float | None = None
    ) -> list[Quote]:
        """Quote the newest of its `warnings` that says why, or else the newest, if it has any.

        Some Events are never repeated. Pass the time that the fault began as `since`, and every
        Event from then on counts, however old it is.
        """
        earliest = min(since or self.now, self.now - LONGEST_RETRY)
        quotes = (
            quoting.quote_event(event, self.now)
            for event in self.history
            if (event.reason in reasons if reasons else event.type != "Normal")
            and event.time >= earliest
        )
        return sorted(quotes, key=quoting.is_vague)[:1]

    def condition(self, kind: str) -> statuses.Condition:
        """Return its condition of this type, which is empty if it has none."""
        return statuses.condition_named(self.status, kind)

    def quote(self, condition: statuses.Condition) -> Quote:
        """Quote the message of a condition that reports a fault."""
        reading = statuses.reading_of(statuses.Readiness.FAILED, condition)
        return quoting.quote_reading(reading, self.now)

    def status_count(self, field: str) -> int:
        """Return a count from its status. Kubernetes leaves out those that are 0."""
        return documents.whole_number(documents.dig(self.status, field))

    # The cluster around it

    @property
    def now(self) -> float:
        """The cluster's time."""
        return self.tracer.now

    @property
    def view(self) -> View:
        """For reads that the answer depends on. If one fails, the object is at best unknown."""
        return self.tracer.view

    @property
    def optional(self) -> View:
        """For reads that only add detail, and may fail without changing the answer."""
        return self.tracer.optional

    @property
    def inventory(self) -> Inventory:
        """Compact lists of its namespace, for questions about many Pods."""
        return self.tracer.inventory(self.object.namespace)

    def case_of(self, other: Object) -> "Case | Assessment":
        """Read another object. If it is gone or unreadable, return an Assessment that says so."""
        return self.tracer.case_of(other)

    def assess(self, other: Object) -> Assessment:
        """Judge an object that this one depends on, by that object's own rule."""
        return self.tracer.as_part(other)

    def is_overdue(self, mark: Hashable, since: float | None = None) -> bool:
        """Tell whether this object has waited for longer than the threshold.

        `mark` is any value that identifies this wait, such as the generation. When it changes, the
        clock starts again. `since` is a time by which the wait had surely begun. Without one,
        kstale reads the cluster again until it knows.
        """
        return self.tracer.is_overdue(self.object, mark, since)

    # Advice

    def kubectl(self, verb: str, *flags: str) -> str:
        """Return the kubectl command that does this to the object."""
        return self.view.commands.kubectl(verb, self.label, *flags, namespace=self.object.namespace)

    def describe(self, advice: str = "See its events:") -> Remedy:
        """Suggest `kubectl describe` on the object."""
        return Remedy(advice, (self.kubectl("describe"),))

    def note(self, sentence: str) -> None:
        """Add a remark to the report. It does not change the verdict."""
        self.tracer.notes.add(sentence)

    # Answers. Each `predicate` completes a sentence that begins with the object's name.

    def assessed(
        self,
        state: State,
        reason: str,
        predicate: str,
        remedy: Remedy = NO_REMEDY,
        *,
        quotes: Sequence[Quote] = (),
        below: Sequence[Finding] = (),
        since: float | None = None,
        lasting: bool = False,
        down: bool = False,
        problem: tuple[str, ...] = (),
    ) -> Assessment:
        """Answer with one cause.

        - `quotes`: what the controller itself has said.
        - `below`: the causes of this cause, if it is not the root.
        - `since`: when the fault began, by the cluster's clock.
        - `lasting`: no retry can clear it, so `wait` need not wait.
        - `down`: the object serves nobody.
        - `problem`: a key that objects share if they are one problem, which `doctor` shows once.
        """
        cause = Finding(
            reason,
            self.object.ref,
            f"{self.label} {predicate}",
            remedy,
            causes=tuple(below),
            quotes=tuple(quote for quote in quotes if quote.text),
            found=self.object,
            problem=problem or self.shared_problem(reason),
            is_lasting=lasting,
            is_down=down,
            since=since,
        )
        return Assessment(state, (cause,))

    def in_progress(
        self,
        predicate: str,
        *,
        since: float | None,
        limit: float,
        quotes: Sequence[Quote] = (),
        reason: str = Reason.IN_PROGRESS,
    ) -> Assessment:
        """Answer that it is on its way, or that it has stalled if its next step is overdue.

        `since` is the time of its last step, and `limit` the seconds that the next may take.
        If `since` is None, the wait is counted from the last change to its spec.
        """
        since = since or self.spec_written or self.now
        if self.now - since <= limit:
            return self.assessed(State.PROGRESSING, reason, predicate, quotes=quotes)
        predicate += f", but has got no further in {format_duration(self.now - since)}"
        return self.assessed(
            State.BLOCKED, Reason.STALLED, predicate, self.describe(), quotes=quotes, since=since
        )

    def too_early(self, predicate: str, quotes: Sequence[Quote] = ()) -> Assessment:
        """Answer that it waits, where the rule has just timed that wait and found it short."""
        return self.assessed(State.PROGRESSING, Reason.IN_PROGRESS, predicate, quotes=quotes)

    def waits_for(self, part: Assessment, predicate: str, *, down: bool = False) -> Assessment:
        """Answer that it waits for `part`, and give it that part's state and causes.

        If the part is settled, this returns SETTLED. If the part is unknown, so is this object.
        """
        if part.state is State.SETTLED:
            return SETTLED
        return self.assessed(part.state, Reason.WAITING, predicate, below=part.causes, down=down)

    def shared_problem(self, reason: str) -> tuple[str, ...]:
        """Return the key by which Pods of one workload with this fault count as one problem."""
        owner = next((owner for owner in self.object.owners if owner.controller), None)
        if self.object.resource != PODS or owner is None:
            return ()
        workload = without_revision(owner.name, self.document.labels)
        return reason, f"{self.object.namespace}/{workload}"


# Where an object stands: its state, and the causes that explain it.
#
# Every rule returns an `Assessment`. An object with several parts, or several faults, combines
# theirs with `worst_of`.


SETTLED = Assessment(State.SETTLED)


def worst_of(assessments: Iterable[Assessment]) -> Assessment:
    """Combine assessments into one, which has the worst of their states.

    If any is in trouble, it has each distinct fault once, with a count of the other objects that
    share it. Otherwise it has the causes of the first one in that state.
    """
    ranked = sorted(assessments, key=lambda assessment: _RANKS[assessment.state])
    if not ranked or not ranked[0].causes:
        return ranked[0] if ranked else SETTLED
    worst = ranked[0]
    if not worst.is_trouble:
        first = worst.causes[0]
        peers = (
            assessment.causes[0] for assessment in ranked[1:] if assessment.state is worst.state
        )
        more = sum(
            (cause.reason, cause.object.kind) == (first.reason, first.object.kind)
            for cause in peers
        )
        return Assessment(worst.state, (replace(first, alike=more), *worst.causes[1:]))
    faults = (cause for part in ranked if part.is_trouble for cause in part.causes)
    return Assessment(worst.state, tuple(map(_for_all, group_alike(faults))))


def _for_all(causes: Sequence[Finding]) -> Finding:
    """Return the oldest of several equal causes, with a count of the others."""
    first = min(causes, key=lambda cause: cause.since or math.inf)
    by_object = {cause.object: cause.alike for cause in causes}
    latest = max(max(cause.since or 0, cause.worse_since or 0) for cause in causes) or None
    return replace(first, alike=len(by_object) - 1 + sum(by_object.values()), worse_since=latest)


def without_the_silent(parts: Iterable[Assessment]) -> list[Assessment]:
    """Drop the parts that are unknown only because they have no status to judge by.

    Such a part is no reason to doubt what depends on it. One that could not be read is.
    """
    return [
        assessment
        for assessment in parts
        if assessment.state is not State.UNKNOWN or assessment.is_unread
    ]


def unreadable(target: Object, what: str) -> Assessment:
    """Answer that an object's state is unknown, because something could not be read."""
    message = f"could not read {what}"
    return Assessment(State.UNKNOWN, (Finding(Reason.UNREADABLE, target.ref, message),))
