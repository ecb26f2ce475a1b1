"""Following one informer through a measurement."""

from dataclasses import dataclass, field, replace

from kstale.kube.client import Client
from kstale.kube.errors import RequestError
from kstale.kube.resources import Resource, Resources
from kstale.lag.replaying import Fence, Replay, Write, replay, restore_digits, take_fence
from kstale.lag.report import Evidence, Row, Status
from kstale.lag.settings import FILTERED_ALLOWANCE, Settings
from kstale.lag.verdicts import Verdict, judge_activity, judge_gauge
from kstale.metrics.snapshots import InformerKey, Snapshot, restarted_between
from kstale.support.durations import format_duration
from kstale.support.wording import sentence


def resource_of(resources: Resources, key: InformerKey) -> Resource | None:
    def guessed(resource: Resource) -> bool:
        # Cluster API derives the plural from the kind.
        kind = resource.kind.lower()
        plurals = (kind, f"{kind}s", f"{kind}es", f"{kind[:-1]}ies")
        return resource.group == key.group and key.resource in plurals

    return resources.find(key.group, key.resource) or next(
        filter(guessed, resources.preferred), None
    )


@dataclass(eq=False)
class Check:
    """Call `fence`, read the source, call `replay`, then `judge` each later snapshot."""

    key: InformerKey
    resource: Resource | None
    first: Snapshot
    settings: Settings
    fences: list[Fence] = field(default_factory=list)
    """Earlier rounds' fences that the cache has yet to pass, then this round's."""
    failure: str | None = None
    foreign: bool = False
    history: Replay | None = None
    live_write: Write | None = None
    live_write_at: float = 0
    store: int | None = None
    queued: int | None = None
    verdict: Verdict = field(default_factory=lambda: Verdict(Status.UNKNOWN, settled=False))

    @property
    def has_gauge(self) -> bool:
        return self.key in self.first.store_versions

    @property
    def unordered(self) -> bool:
        """Without AtomicFIFO a list leaves the gauge at any object's version, or 0 for none."""
        return self.first.gates.get("AtomicFIFO") is False

    def fence(self, client: Client) -> None:
        if self.resource is None:
            self.failure = "the API server does not serve this resource, or hid it from discovery"
            return
        try:
            self.fences.append(take_fence(client, self.resource))
        except RequestError as error:
            self.failure = str(error)

    def replay(self, client: Client, snapshot: Snapshot) -> None:
        if self.failure or self.resource is None:
            return
        fence = self.fences[-1].version
        store = restore_digits(snapshot.store_versions.get(self.key, 0), fence)
        try:
            self.foreign = store > fence and store > take_fence(client, self.resource).version
        except RequestError as error:
            self.failure = str(error)
        if store > 0:
            # Never from 0, which would replay every existing object as created.
            behind = store < fence
            self.history = replay(client, self.resource, store, fence) if behind else Replay()
        missed = self.history is None or bool(self.history.writes)
        if not self.has_gauge or (self.unordered and missed):
            self._await_write(client, self.resource, fence)

    def _await_write(self, client: Client, resource: Resource, fence: int) -> None:
        until = client.now() + self.settings.window
        while True:
            live = replay(client, resource, fence, fence)
            self.live_write, self.live_write_at = live.later, client.now()
            if live.shortfall and not live.later:
                self.failure = live.shortfall
            if live.later or live.shortfall or client.now() >= until - 0.1:
                return

    def judge(self, snapshot: Snapshot | None) -> None:
        if self.failure:
            self.verdict = Verdict(Status.UNKNOWN, note=self.failure)
        elif snapshot is None or self.key not in snapshot.informers:
            self.verdict = Verdict(
                Status.UNKNOWN, note="its series vanished during the measurement"
            )
        elif restarted_between(self.first, snapshot):
            self.verdict = Verdict(Status.UNKNOWN, note="it restarted during the measurement")
        else:
            self.queued = snapshot.queued.get(self.key)
            self.verdict = (
                self._by_gauge(snapshot) if self.has_gauge else self._by_activity(snapshot)
            )

    def _by_gauge(self, snapshot: Snapshot) -> Verdict:
        gauge = restore_digits(snapshot.store_versions.get(self.key, 0), self.fences[-1].version)
        self.store = max(self.store or 0, gauge)
        if self.history is None and self.unordered and snapshot.batches.get(self.key, 1) == 0:
            return self._by_activity(snapshot)
        if self.history is None and self.store < self.fences[-1].version:
            return Verdict(Status.SYNCING, note="its first list had not finished")
        allowance = self.settings.allowance(self.key)
        verdict = judge_gauge(
            self.store, snapshot.at, self.history or Replay(), self.fences, allowance
        )
        if not (self.unordered and verdict.unseen):
            return verdict
        if self.live_write:
            return self._by_activity(snapshot)
        note = "its gauge trails, which with AtomicFIFO off does not show that the cache does"
        return Verdict(Status.UNKNOWN, note=note)

    def _by_activity(self, snapshot: Snapshot) -> Verdict:
        moved = snapshot.batches.get(self.key, 0) > self.first.batches.get(self.key, 0)
        waited = snapshot.at - self.live_write_at
        allowance = self.settings.allowance(self.key)
        if not self.live_write and self.queued and not moved:
            note = f"{self.queued} events are queued, and none was processed"
            return Verdict(Status.UNKNOWN, note=note, settled=False)
        # Movement in a snapshot from before the write says nothing about that write.
        moved = moved and (waited >= 0 or not self.live_write)
        return judge_activity(self.live_write, waited, moved, self.queued or 0, allowance)

    def row(self) -> Row:
        verdict, key = self.verdict, self.key
        notes = [verdict.note]
        if verdict.status is Status.BEHIND and self.settings.is_filtered(key):
            allowed = format_duration(FILTERED_ALLOWANCE)
            notes.append(f"it is filtered, so it may trail for {allowed}, until its next bookmark")
        return Row(
            source=self.first.source,
            name=key.name,
            group=key.group,
            resource=self.resource.plural if self.resource else key.resource,
            status=verdict.status,
            evidence=Evidence.GAUGE if self.has_gauge else Evidence.ACTIVITY,
            store_resource_version=None if self.store is None else str(self.store),
            server_resource_version=str(self.fences[-1].version) if self.fences else None,
            unseen_events=verdict.unseen,
            lag_seconds=None if verdict.lag is None else round(verdict.lag, 3),
            lower_bound=verdict.lower_bound,
            note=" ".join(sentence(note) for note in notes if note) or None,
            oldest_unseen=self._describe(verdict.oldest),
            queued_items=self.queued,
        )

    def give_up(self, reason: str) -> None:
        if not self.verdict.settled:
            self.verdict = replace(self.verdict, status=Status.UNKNOWN, note=reason, settled=True)

    def _describe(self, write: Write | None) -> str | None:
        if not (write and self.resource):
            return None
        place = f" in {write.namespace}" if write.namespace else ""
        return f"{write.verb} {self.resource.kind.lower()}/{write.name}{place}"
