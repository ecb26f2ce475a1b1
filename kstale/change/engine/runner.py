"""Making a confirmed plan's writes: side by side, each after the steps that it needs."""

from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from kstale.change.engine import outcome, requests
from kstale.change.engine.backups import Backups, save_backup
from kstale.change.engine.plan import Expectation, Result, Step, StepId, StepResult, batches_of
from kstale.change.engine.recording import Journal
from kstale.change.engine.writes import Create, Stored, Write
from kstale.change.journal import RunFolder
from kstale.cluster.cache import GAVE_UP, OutageCounter
from kstale.cluster.connection import Cluster
from kstale.diagnose.causes.live import DryRun
from kstale.model import decoding
from kstale.model.failures import ApiError, Rejection, RequestError
from kstale.model.gaps import Gap, Missing
from kstale.model.objects import Object, Partial, to_object
from kstale.model.resources import NAMESPACES
from kstale.model.support.clock import clock
from kstale.model.support.errors import KstaleError
from kstale.model.support.parallel import as_finished, in_parallel
from kstale.model.support.wording import listing

_MOST_CONFLICTS = 8
# Writes run side by side, so a dead server costs one round of time-outs.
_GIVE_UP_AFTER = 4
# The server may still be working on such a request.
_STILL_RUNNING = ("Timeout", "GatewayTimeout", "ServerTimeout")
_TIME_TO_SERVE = 30
EXISTS = "something else has made it meanwhile, and it was left alone"
_DONE = StepResult(Result.DONE)


class StepRunner:
    def __init__(
        self,
        cluster: Cluster,
        folder: RunFolder,
        journal: Journal,
        backups: Backups,
        patience: float,
    ) -> None:
        """Set up a runner. `patience` is how long a step waits for what must go before it."""
        self._cluster = cluster
        self._folder = folder
        self._journal = journal
        self._backups = backups
        self._patience = patience
        self.outages = watch_for_outage(cluster)
        self.results: dict[StepId, StepResult] = {}
        self._steps: dict[StepId, Step] = {}

    @property
    def has_failed(self) -> bool:
        return any(result.result is not Result.DONE for result in self.results.values())

    def send(self, wave: Sequence[Step], total: int) -> None:
        for batch in batches_of(wave):
            for _ in as_finished(lambda step: self.record(step, self._run_one(step)), batch):
                self._cluster.feedback.progress(f"Writing: {len(self.results):,} of {total:,}")

    def why_closed(self, awaited: Sequence[Object], meanwhile: Callable[[], None]) -> str | None:
        """Wait for a gate's objects to go. Return why the gate stays closed, or None."""
        view = self._cluster.view()
        expected, notice = [Expectation(obj) for obj in awaited], self._cluster.feedback.notice
        remains = outcome.wait_until_gone(view, expected, self._patience, notice, meanwhile)
        if left := [str(obj) for obj in awaited if obj.uid in remains]:
            return f"{listing(left)} had to go first, and did not"
        # Something that keeps the cluster in step with Git puts back what was deleted.
        places = ((obj.resource, (obj.namespace, obj.name)) for obj in awaited)
        for found in view.fresh().confirm(places).values():
            if isinstance(found, Object):
                return f"{found} had to go first, and something has made it again"
        return None

    def record(self, step: Step, result: StepResult) -> None:
        self._steps[step.id] = step
        self.results[step.id] = result
        self._journal.finished(step, result)

    def _run_one(self, step: Step) -> StepResult:
        if obstacle := self._obstacle(step):
            return StepResult(Result.SKIPPED, obstacle)
        backups: list[Path] = []

        def before_sending(current: Stored | None) -> None:
            if current and step.write.backs_up:
                backups.append(save_backup(self._folder, current))
            elif current:
                self._backups.refresh(current)
            self._journal.sending(step, backups[-1] if backups else None)

        result = apply(self._cluster, step, before_sending)
        self.outages.record(result.rejection.reason if result.rejection else None)
        return replace(result, backup=backups[-1] if backups else None)

    def _obstacle(self, step: Step) -> str | None:
        if self.outages.is_down:
            return GAVE_UP
        for needed in sorted(step.needs):
            if needed not in self.results:
                return "it now needs a change that was not in the plan"
            if self.results[needed].result is not Result.DONE:
                earlier = self._steps[needed].target
                return f"the change to {earlier} had to come first, and was not made"
        awaited = [Expectation(obj) for obj in step.awaits]
        view, notice = self._cluster.view(), self._cluster.feedback.notice
        remains = outcome.wait_until_gone(view, awaited, self._patience, notice)
        if left := [str(obj) for obj in step.awaits if obj.uid in remains]:
            return f"{listing(left)} had to go first, and did not"
        return None


# Making one step's write safely.
#
# It reads the object, checks that the write is still right, and sends it with a precondition. On a
# conflict it starts again. If the reply is lost, it reads the object to learn what happened, and
# never sends the write twice.


def rehearse(cluster: Cluster, step: Step) -> StepResult:
    """Send a step's write as a server-side dry run."""
    return _attempt(cluster, step, lambda _current: None, dry_run=True)


def apply(
    cluster: Cluster, step: Step, before_sending: Callable[[Stored | None], None]
) -> StepResult:
    """Make a step's write. `before_sending` can stop it by raising KstaleError."""
    return _attempt(cluster, step, before_sending, dry_run=False)


def _attempt(
    cluster: Cluster, step: Step, before_sending: Callable[[Stored | None], None], *, dry_run: bool
) -> StepResult:
    write = step.write
    if isinstance(write, Create):
        return _create(cluster, step, write, before_sending, dry_run=dry_run)
    for _ in range(_MOST_CONFLICTS):
        current = _read(cluster, step.target)
        if isinstance(current, Missing):
            return _gone_already(step.target, write)
        if isinstance(current, Gap):
            message = f"it could not be read first: {current.message}"
            return _failed(Rejection(current.reason, message, answered=False))
        try:
            if write.is_needed(step.target, current):
                before_sending(current)
                write.send(cluster.client, current, dry_run=dry_run)
            return _DONE
        except RequestError as error:
            if not _is_conflict(error):
                return _settle(cluster, step, write, current, error, dry_run=dry_run)
        except KstaleError as error:
            return _failed(Rejection("Refused", str(error)))
    conflicts = f"it kept changing, and {_MOST_CONFLICTS} tries to write it met a conflict"
    return _failed(Rejection("Conflict", conflicts + write.if_never_still))


def _create(
    cluster: Cluster,
    step: Step,
    write: Create,
    before_sending: Callable[[None], None],
    *,
    dry_run: bool,
) -> StepResult:
    target, deadline = step.target, clock.monotonic() + _TIME_TO_SERVE
    while True:
        try:
            before_sending(None)
            created = write.send(cluster.client, target, dry_run=dry_run)
            if not dry_run:
                write.new_uids[target.uid] = created.uid
            return StepResult(Result.DONE, created=created)
        except RequestError as error:
            failure = Rejection.of(error)
        except KstaleError as error:
            return _failed(Rejection("Refused", str(error)))
        # The type of a CRD that was just made is served a moment later.
        unserved = failure.reason in ("NotFound", "MethodNotAllowed") and not step.rehearsable
        if not unserved or clock.monotonic() > deadline:
            break
        clock.sleep(0.25)
    if dry_run or (failure.answered and failure.reason != "AlreadyExists"):
        return _DONE if failure.reason == "AlreadyExists" else _failed(failure)
    found = _read(cluster, target)
    if isinstance(found, Stored):
        write.new_uids[target.uid] = found.object.uid
        return (
            StepResult(Result.DONE, EXISTS)
            if failure.answered
            else StepResult(Result.DONE, created=found.object)
        )
    if isinstance(found, Gap) or failure.reason in _STILL_RUNNING:
        return StepResult(
            Result.UNKNOWN, f"it may or may not have happened: {failure.message}", failure
        )
    return _failed(failure)


def _is_conflict(error: RequestError) -> bool:
    if not isinstance(error, ApiError) or "denied" in error.message:
        return False
    # A failed JSON Patch test is a 422 without the causes that validation would list.
    return error.code == 409 or (error.code == 422 and not error.details.get("causes"))


def _settle(
    cluster: Cluster,
    step: Step,
    write: Write,
    before: Stored,
    error: RequestError,
    *,
    dry_run: bool,
) -> StepResult:
    """Find out what became of a write that failed. The server may have acted all the same."""
    rejection = Rejection.of(error)
    if isinstance(error, ApiError) and error.says_missing(step.target.resource, step.target.name):
        return _gone_already(step.target, write)
    if dry_run:
        return _failed(rejection)
    after = _read(cluster, step.target)
    if isinstance(after, Gap):
        if rejection.answered:
            return _failed(rejection)
        return StepResult(Result.UNKNOWN, f"it may or may not have happened: {error}", rejection)
    gone = isinstance(after, Missing) or after.object.uid != before.object.uid
    if gone or (isinstance(after, Stored) and write.has_landed(before, after)):
        return _DONE
    if error.reason in _STILL_RUNNING:
        return StepResult(
            Result.UNKNOWN, f"it has not happened yet, but it still may: {error}", rejection
        )
    return _failed(rejection)


def _gone_already(target: Object, write: Write) -> StepResult:
    loss = write.lost_if_gone(target)
    return _failed(Rejection("Overtaken", loss)) if loss else _DONE


def _failed(rejection: Rejection) -> StepResult:
    return StepResult(Result.FAILED, rejection.message, rejection)


def _read(cluster: Cluster, target: Object) -> Stored | Missing | Gap:
    body = cluster.reader.get(target.resource, msgspec.Raw, target.namespace, target.name)
    if isinstance(body, Missing | Gap):
        return body
    try:
        return Stored(
            to_object(target.resource, decoding.decode_json(body, Partial).metadata), bytes(body)
        )
    except RequestError as error:
        return error.gap(target.resource.name, target.namespace)


def watch_for_outage(cluster: Cluster) -> OutageCounter:
    """Return a counter of failures that tells when the server itself is down.

    One failing API or webhook also gives a run of failures, so a plain read has to fail too.
    """

    def read_something_else() -> str | None:
        found = cluster.reader.get(NAMESPACES, Object, None, "default")
        return found.reason if isinstance(found, Gap) else None

    return OutageCounter(_GIVE_UP_AFTER, second_opinion=read_something_else)


# Server-side dry runs, which change nothing.


def rehearse_steps(cluster: Cluster, steps: Sequence[Step]) -> dict[StepId, Rejection]:
    """Try each step as a dry run, and return the rejections."""
    outages = watch_for_outage(cluster)

    def try_step(step: Step) -> Rejection | None:
        if outages.is_down:
            return Rejection("Skipped", GAVE_UP, answered=False)
        rejection = rehearse(cluster, step).rejection
        outages.record(rejection.reason if rejection else None)
        return rejection

    return {step.id: found for step, found in as_finished(try_step, steps) if found}


def removal_dry_run(cluster: Cluster) -> DryRun:
    """Return a function that asks whether objects' finalizers could be removed."""
    outages = watch_for_outage(cluster)

    def ask(target: Object) -> Rejection | None:
        if outages.is_down:
            return None
        try:
            requests.remove_finalizers(cluster.client, target, target.finalizers, dry_run=True)
        except RequestError as error:
            outages.record(error.reason)
            return Rejection.of(error)
        outages.record(None)
        return None

    return lambda objects: in_parallel(ask, objects)
