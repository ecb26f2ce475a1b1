"""Deciding a cache's status from the writes it has missed. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass

from kstale.lag.fences import Fence
from kstale.lag.replay import MissedWrite, Replay
from kstale.model.limits import ROUNDING
from kstale.model.reports.lag import Freshness
from kstale.model.support.durations import format_duration


@dataclass(frozen=True)
class Verdict:
    status: Freshness
    unseen: int | None = None
    lag: float | None = None
    lower_bound: bool = False
    oldest: MissedWrite | None = None
    note: str | None = None
    settled: bool = True
    """False while a later reading could change it."""
    is_still: bool = False
    """For a work queue: whether a write to its type added nothing to it."""


FRESH = Verdict(Freshness.FRESH, 0, 0.0)


def judge_gauge(
    store: int, at: float, replay: Replay, fences: Sequence[Fence], allowance: float
) -> Verdict:
    """Judge a cache that was at version `store` at time `at`.

    The last of `fences` is the one that the replay ran up to.
    """
    fence = fences[-1]
    if store >= fence.version:
        return FRESH
    unseen = [write for write in replay.writes if write.version > store]
    if not unseen:
        return Verdict(Freshness.UNKNOWN, note=replay.shortfall) if replay.shortfall else FRESH

    oldest, inexact = unseen[0], bool(replay.shortfall)
    # Every write below a fence was made before it, so earlier rounds' fences give a minimum age.
    fenced = min(f.at for f in fences if f.version >= oldest.version)
    if at < fence.at:
        # The sample is older than the fence, so count only the writes that came before it.
        if oldest.not_before is not None and oldest.not_before + ROUNDING > at and fenced > at:
            return Verdict(Freshness.UNKNOWN, note=replay.shortfall) if inexact else FRESH
        known = [f.version for f in fences if f.at <= at]
        known += [w.version for w in unseen if w.created and w.created + ROUNDING <= at]
        limit = max(known, default=0)
        preceding = [write for write in unseen if write.version <= limit]
        if not preceding:
            return _undated(oldest, at, allowance)
        following = unseen[len(preceding) : len(preceding) + 1]
        inexact = inexact or any((write.not_before or 0) < at for write in following)
        unseen = preceding

    dated = next((write.created for write in unseen if write.created), None)
    sure_lag = max(at - fenced, at - dated - ROUNDING if dated else 0, 0)
    exact_lag = oldest.created is not None
    lag = max(sure_lag, at - oldest.created - ROUNDING / 2) if oldest.created else sure_lag
    note = replay.shortfall
    if not exact_lag and oldest.not_before:
        estimate = f"that write may be up to {format_duration(at - oldest.not_before + 1)} old"
        note = f"{note}; {estimate}" if note else estimate
    stale = sure_lag > allowance
    status = Freshness.STALE if stale else Freshness.BEHIND
    return Verdict(status, len(unseen), lag, inexact or not exact_lag, oldest, note, stale)


def _undated(oldest: MissedWrite, at: float, allowance: float) -> Verdict:
    if oldest.not_before is not None and at - oldest.not_before <= allowance:
        note = "at most a few seconds behind when it was last scraped"
        return Verdict(Freshness.BEHIND, note=note)
    note = "it lacks a write of unknown age, and Prometheus has no later sample yet"
    return Verdict(Freshness.UNKNOWN, oldest=oldest, note=note, settled=False)


def judge_activity(
    write: MissedWrite | None, waited: float, moved: bool, queued: int, allowance: float
) -> Verdict:
    """Judge an informer with no gauge, by whether it processed anything after a write.

    `waited` is the seconds from the write to the scrape.
    """
    if write is None:
        return Verdict(Freshness.IDLE, note="no write came to test it with")
    if moved and not queued:
        return Verdict(Freshness.FRESH)
    if moved:
        note = f"it is processing events, but {queued} are queued and their age is not known"
        return Verdict(Freshness.UNKNOWN, note=note, settled=False)
    if waited < 0:
        return Verdict(Freshness.UNKNOWN, note="no sample has come since the write", settled=False)
    stale = waited > allowance
    return Verdict(
        Freshness.STALE if stale else Freshness.BEHIND, 1, waited, True, write, None, stale
    )
