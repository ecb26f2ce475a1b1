"""`lag` on simulated operators, at many moments of a seeded stream of changes."""

import pytest

from tests.unit.in_memory import THRESHOLD
from tests.unit.lag.measuring import measure_lag
from tests.unit.lag.simulation import Simulation, Temper

HEALTHY = {
    "prompt": Temper(),
    "slow": Temper(delay=8),
    "polling in rounds": Temper(period=20),
    "polling by a timer for each object": Temper(period=20, is_in_rounds=False),
    "ignoring its children": Temper(period=None),
}
BUSY, CALM = 20, 120
SEEDS = range(3)


def stale_types(view):
    return {row.resource for row in measure_lag(view, THRESHOLD).having("stale")}


@pytest.mark.parametrize("temper", HEALTHY)
def test_a_healthy_operator_raises_no_alarm(temper, fake_clock):
    for seed in SEEDS:
        simulation = Simulation(HEALTHY[temper], seed, BUSY, seconds=590)
        starts = [60 + 26.3 * number for number in range(20)]
        assert [at for at in starts if stale_types(simulation.view(at, fake_clock))] == []


@pytest.mark.parametrize(
    ("held", "every", "least"),
    [
        ("widgets", BUSY, 6),
        ("widgets", CALM, 6),
        ("deployments", CALM, 6),
        # Children that change every few seconds keep each wait too young to rule out a poll.
        ("deployments", BUSY, 4),
    ],
)
def test_a_held_watch_is_named_under_churn(held, every, least, fake_clock):
    def is_named(seed):
        simulation = Simulation(Temper(), seed, every, 400, blind_to=held, blind_from=200)
        views = (simulation.view(at, fake_clock) for at in range(200, 300, 5))
        return any(held in stale_types(view) for view in views)

    assert sum(map(is_named, range(6))) >= least
