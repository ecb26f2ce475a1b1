from hypothesis import given
from hypothesis import strategies as st

from kstale.kube.resources import Resources
from kstale.lag.replaying import Fence, Replay, Write, restore_digits
from kstale.lag.report import Status
from kstale.lag.skips import count_skips
from kstale.lag.verdicts import judge_gauge
from kstale.metrics.snapshots import SkipKey, Snapshot

NOW = 1000.0
histories = st.lists(st.tuples(st.floats(900, NOW), st.booleans()), min_size=1).map(sorted)


@given(st.integers(1, 10**19), st.integers(-(10**9), 10**9))
def test_a_truncated_gauge_gets_its_high_digits_back(version, distance):
    if gauge := version % 10**15:
        assert restore_digits(gauge, max(1, version + distance)) == version


@given(histories, st.floats(940, NOW + 10), st.floats(0, 100))
def test_stale_is_never_a_false_alarm_and_lag_is_never_overstated(history, sampled, delay):
    writes = [
        Write(version, "wrote", None, "x", *((int(at), int(at)) if is_create else (None, 800)))
        for version, (at, is_create) in enumerate(history, start=2)
    ]
    store = 1 + sum(at <= sampled - delay for at, _ in history)
    missed = [at for at, _ in history if sampled - delay < at <= sampled]
    verdict = judge_gauge(store, sampled, Replay(writes), [Fence(10**6, NOW)], allowance=5)
    true_lag = sampled - missed[0] if missed else 0
    assert verdict.status is not Status.STALE or true_lag > 5
    assert verdict.status is not Status.FRESH or true_lag <= 1
    assert (verdict.unseen or 0) <= len(missed)
    assert (verdict.lag or 0) <= true_lag + 0.5


def test_skips_are_summed_across_a_restart_and_from_the_first_burst():
    key = SkipKey("job", "", "pods")
    readings = [(0, -99, {}), (30, -99, {key: 7}), (60, -99, {key: 9}), (90, 70, {key: 12})]
    history = [Snapshot("a", at, skips=skips, started=started) for at, started, skips in readings]
    (skip,) = count_skips(Resources([]), history, since=90)
    assert (skip.total, skip.increase) == (12, 21)


def test_a_correction_of_the_clock_is_not_lag():
    fence, writes = Fence(3, NOW), Replay([Write(2, "deleted", None, "x")])
    corrected = NOW + 60
    verdict = judge_gauge(1, corrected, writes, [fence.realigned(corrected)], allowance=5)
    assert verdict.status is Status.BEHIND
