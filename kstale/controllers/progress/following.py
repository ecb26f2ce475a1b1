"""Reading wrong statuses again and again, to see which stay wrong.

Two lists are taken at two moments, so one reading proves nothing. A disagreement is overdue once
every reading for the whole threshold has shown it, while the owner or the counted objects stayed
unchanged. If both keep changing, it must last for three thresholds.
"""

from collections.abc import Callable, Hashable, Sequence

from msgspec import Struct

from kstale.cluster.view import View
from kstale.controllers.progress import readings
from kstale.controllers.progress.comparison import Comparison, Disagreement, Duty
from kstale.controllers.progress.inventory import Inventory
from kstale.controllers.progress.outcomes import Outcome, Progress, Wait
from kstale.controllers.progress.rules import RULES
from kstale.graph import backends
from kstale.model.gaps import Gap
from kstale.model.limits import LATE, ROUNDING
from kstale.model.pod_shapes import Pod
from kstale.model.resources import LEASES, PODS
from kstale.model.shapes import Lease
from kstale.model.support.clock import clock, parse_time
from kstale.model.support.wording import count

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 1.0
# Two changing objects can disagree by chance, but not for this many thresholds.
_MOST_THRESHOLDS = 3
# A controller that is seen working gets this long to finish something, so that its rate can be
# measured.
_LONGEST_FOR_A_RATE = 20.0
# A controller that has answered nothing for this long is not just slow.
_LONG_SILENCE = 60.0
# Most controllers have this many workers. Under a rate limit they finish together, so answers come
# in bursts.
WORKERS = 5
_SLOW_ADMISSION = 2.0
# The server ends a request after a minute, so an older Pod was adopted, not created.
_LONGEST_ADMISSION = 60.0
Key = tuple[Duty, str]
Memory = dict[Key, tuple[Hashable, float]]
"""For each overdue status of the last round: its values, and since when it has waited."""


class _Watched(Struct):
    latest: Comparison
    disagreement: Disagreement
    counts_from: float
    """When its wait began to count, by the monotonic clock."""
    worked: float
    """When its controller last took a step on it, or else when it was first read."""
    owner_moved: bool = False
    inputs_moved: bool = False
    is_blurred: bool = False
    """Whether its wait restarted because both sides changed, which proves nothing."""
    is_overdue: bool = False
    steps: set[Hashable] = set()


class Follower:
    """Follows disagreements over several readings.

    `on_delay` is called whenever something has waited for longer than is usual.
    """

    def __init__(
        self,
        view: View,
        threshold: float,
        memory: Memory | None = None,
        on_delay: Callable[[], None] = lambda: None,
    ) -> None:
        self._view, self._threshold, self._on_delay = view, threshold, on_delay
        self._memory = {} if memory is None else memory
        self._remembered: Memory = {}
        self._watched: dict[Key, _Watched] = {}
        self._at_fault: set[str] = set()
        self._progress = Progress()
        self._began = self._asked = self._late_from = self._took = 0.0
        self._pause = _FIRST_PAUSE

    def follow(self, first: View | None = None, *, for_the_cause: bool = True) -> Progress:
        """Compare the statuses, and read them again until each is corrected or overdue.

        With `for_the_cause` it may go on past the threshold, to tell slow from stalled. Pass a View
        as `first` to reuse its lists for the first reading.
        """
        asked = clock.monotonic()
        self._progress, disagreeing = readings.first_reading(first or self._view.fresh())
        # Time from the end of the first reading to the start of a later one, so that slow reads
        # never count as waiting.
        self._began = clock.monotonic()
        self._asked, self._took = asked, self._began - asked
        self._remembered = dict(self._memory)
        self._memory.clear()
        for comparison in self._without_the_proven(disagreeing):
            if found := comparison.disagreement:
                self._watched[comparison.key] = _Watched(
                    comparison,
                    found,
                    counts_from=self._began,
                    worked=self._began,
                    steps={*found.steps},
                )
        while self._watched and self._asked <= self._end_of(1):
            self._read_again(until=self._end_of(1))
        self._note_overdue()
        while self._is_undecided() and self._asked <= self._end_of(_MOST_THRESHOLDS):
            self._read_again(until=self._end_of(_MOST_THRESHOLDS))
            self._note_overdue()
        self._conclude()
        if for_the_cause and self._progress.has_overdue:
            self._look_for_the_cause()
        for duty, uid in self._watched:
            self._progress.outcomes[duty].remaining.add(uid)
        self._progress.now = self._view.now()
        return self._progress

    def _without_the_proven(self, disagreeing: Sequence[Comparison]) -> list[Comparison]:
        """Record as overdue what needs no second reading, and return the rest.

        One reading is enough if the object shows by itself that it has waited a minute past the
        threshold, and in that time its controller has written no such status and had no new leader.
        """
        progress = self._progress
        long_ago = progress.now - self._threshold - _LONG_SILENCE
        for comparison in disagreeing:
            duty, found = comparison.duty, comparison.disagreement
            outcome = progress.outcomes[duty]
            is_silent = duty.is_of_one_list and (outcome.answered or 0) < long_ago
            if not (is_silent and found and found.since and found.since < long_ago):
                continue
            if self._view.shared(_leader_since, duty.component) < long_ago:
                outcome.overdue.append(Wait.of(comparison, progress.now - found.since - ROUNDING))
                outcome.remaining.add(comparison.metadata.uid)
                self._at_fault.add(duty.controller)
        return [one for one in disagreeing if not progress.outcomes[one.duty].overdue]

    def _end_of(self, thresholds: int) -> float:
        batching = max(duty.batching for duty, _ in self._watched)
        return self._began + thresholds * self._threshold + batching

    def _is_undecided(self) -> bool:
        """Tell whether to keep reading.

        That is while fewer than two controllers are at fault, and another is still in doubt.
        """
        blurred = {
            duty.controller
            for (duty, _), watched in self._watched.items()
            if watched.is_blurred and not watched.disagreement.may_be_innocent
        }
        return len(self._at_fault) < 2 and bool(blurred - self._at_fault)

    def _read_again(self, until: float) -> None:
        self._view.progress(f"Waiting for {count(len(self._watched), 'status', 'statuses')}")
        # A slow list is a sign of a large or struggling cluster, so pause for longer after one.
        rest = max(self._pause, self._took)
        clock.sleep(min(rest, until - clock.monotonic() + 0.01))
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        before, self._asked = self._asked, clock.monotonic()
        self._progress.was_watched = True

        duties = {duty for duty, _ in self._watched}
        places = sorted(
            {watched.latest.metadata.namespace or "" for watched in self._watched.values()}
        )
        inventory = Inventory(self._view.fresh(), places)
        current: dict[Key, Comparison] = {}
        rules = [rule for rule in RULES if rule.duty in duties]
        for duty, found in readings.read(inventory, rules).items():
            outcome = self._progress.outcomes[duty]
            if isinstance(found, Gap):
                outcome.failure = found
                self._watched = {
                    watched_key: watched
                    for watched_key, watched in self._watched.items()
                    if watched_key[0] != duty
                }
            else:
                readings.note_answers(outcome, found)
                current |= {comparison.key: comparison for comparison in found}
        for key, watched in list(self._watched.items()):
            self._time_admissions(inventory, watched, before)
            if not self._still_waits(watched, current.get(key), before - self._began):
                del self._watched[key]
        self._took = clock.monotonic() - self._asked

        if self._late_from:
            self._progress.counted_for = self._asked - self._late_from
        elif self._watched and self._asked - self._began > LATE:
            self._late_from = self._asked
        if any(self._asked - self._began > 2 * LATE + duty.batching for duty, _ in self._watched):
            self._on_delay()

    def _still_waits(self, watched: _Watched, now: Comparison | None, waited: float) -> bool:
        """Update one wait from a new reading, and tell whether it goes on.

        `waited` is how long it had certainly lasted at the previous reading.
        """
        duty = watched.latest.duty
        outcome, is_late = self._progress.outcomes[duty], waited > LATE + duty.batching
        if now is None:
            outcome.late_answers += is_late and duty.answers_by_deleting
            return False
        found = now.disagreement
        if now.published != watched.latest.published:
            outcome.late_answers += is_late and not (found and duty.counts_own_writes)
            return False
        if found is None:
            return False

        version = watched.latest.metadata.resource_version
        watched.owner_moved |= now.metadata.resource_version != version
        watched.inputs_moved |= found.inputs != watched.disagreement.inputs
        has_stepped = not found.steps <= watched.steps
        has_worked = has_stepped and found.shows_work_since(watched.disagreement)
        outcome.late_steps += has_worked and is_late and duty.is_about_spec
        # A controller writes the status only after creating all of an object's Pods, which takes
        # time.
        is_at_work = has_stepped and now.metadata.namespace not in self._progress.admission_seconds
        if is_at_work:
            watched.worked = clock.monotonic()
        if is_at_work or (watched.owner_moved and watched.inputs_moved):
            watched.counts_from = clock.monotonic()
            # A new Pod does not prove a fresh cache, since a controller with a stale Pod cache also
            # creates Pods when the spec changes. So `is_blurred` ignores new Pods.
            watched.is_blurred = watched.owner_moved and watched.inputs_moved
            watched.owner_moved = watched.inputs_moved = False
        watched.latest, watched.disagreement = now, found
        watched.steps |= found.steps
        return True

    def _time_admissions(self, inventory: Inventory, watched: _Watched, before: float) -> None:
        """Record how long the admission of new Pods took, if it was slow.

        A Pod gets a timestamp when its request arrives, but appears only after the webhooks.
        """
        if not watched.disagreement.wants_pods:
            return
        owner, slowest = watched.latest.metadata, self._progress.admission_seconds
        absent_at = self._view.now() - (clock.monotonic() - before)
        for pod in inventory.owned_if_listed(owner.uid, PODS, Pod):
            took = max(absent_at, pod.metadata.created) - pod.metadata.first_written - ROUNDING
            is_new = pod.metadata.uid not in watched.steps
            if is_new and _SLOW_ADMISSION <= took <= _LONGEST_ADMISSION:
                slowest[owner.namespace] = max(took, slowest.get(owner.namespace, 0))

    def _note_overdue(self) -> None:
        """Record the waits that are now overdue. They stay so, whatever later readings show."""
        now = self._view.now()
        for key, watched in self._watched.items():
            duty, found, published = key[0], watched.disagreement, watched.latest.published
            has_lasted = self._asked - self._began > _MOST_THRESHOLDS * self._threshold
            start = watched.worked if has_lasted else watched.counts_from
            if watched.is_overdue or self._asked - start <= self._threshold + duty.batching:
                continue
            watched.is_overdue = True
            earlier, since = self._remembered.get(key, (None, start))
            self._memory[key] = (published, since if earlier == published else start)
            waited = self._asked - self._memory[key][1]
            proven = now - found.since - ROUNDING if found.since else 0
            outcome = self._progress.outcomes[duty]
            wait = Wait.of(watched.latest, max(waited, proven))
            if found.may_be_innocent:
                outcome.doubtful.append(wait)
            else:
                outcome.overdue.append(wait)
                self._at_fault.add(duty.controller)

    def _conclude(self) -> None:
        for (duty, _), watched in self._watched.items():
            if not watched.is_overdue:
                wait = Wait.of(watched.latest, max(self._asked - watched.counts_from, 0))
                self._progress.outcomes[duty].young.append(wait)
        for outcome in self._progress.outcomes.values():
            outcome.overdue = readings.without_refusals(self._view, outcome)
            for waits in (outcome.overdue, outcome.doubtful, outcome.young):
                waits.sort(key=lambda wait: (-wait.seconds, str(wait.object)))

    def _look_for_the_cause(self) -> None:
        """Keep reading past the threshold, to measure a controller's rate or a slow webhook.

        A slow controller, or one that waits for a webhook, may finish nothing within the threshold.
        """
        self._on_delay()
        outcomes = self._progress.outcomes.values()
        waits = (wait for outcome in outcomes for wait in outcome.overdue)
        places = {wait.object.namespace for wait in waits if wait.disagreement.wants_pods}
        hooks = [
            hook
            for place in places
            for _, hook in backends.webhooks_before(self._view, "CREATE", PODS, place)
        ]
        timeout = max((hook.timeout_seconds + 2 * _LONGEST_PAUSE for hook in hooks), default=0)
        while self._watched:
            longest = max(
                timeout, _LONGEST_FOR_A_RATE if any(map(self._may_be_slow, outcomes)) else 0
            )
            if self._progress.admission_seconds or self._asked - self._began > longest:
                return
            self._read_again(until=self._began + longest)

    def _may_be_slow(self, outcome: Outcome) -> bool:
        """Tell whether a controller seems busy, but has finished too little to give a rate."""
        has_queue = outcome.duty.is_about_spec and len(outcome.overdue) > WORKERS
        is_recent = self._progress.now - (outcome.answered or 0) < _LONGEST_FOR_A_RATE
        is_at_work = (outcome.overdue and (outcome.late_steps or outcome.late_answers)) or (
            has_queue and is_recent
        )
        return bool(is_at_work) and outcome.late_answers <= WORKERS


def _leader_since(view: View, component: str) -> float:
    """Return when a component last took its Lease, or 0 if nothing shows."""
    lease = view.with_own_gaps().body(LEASES, Lease, "kube-system", component)
    return (parse_time(lease.spec.acquire_time) or 0) if isinstance(lease, Lease) else 0
