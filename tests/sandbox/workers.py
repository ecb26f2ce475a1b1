"""A pytest plugin that shares the machine out among xdist's workers. The cores are the limit."""

import fcntl
import os

import pytest

_WORKER = os.environ.get("PYTEST_XDIST_WORKER")
_CORES = sorted(os.sched_getaffinity(0)) if _WORKER and hasattr(os, "sched_getaffinity") else []
# Parts of the names of the slow files, slowest first.
_SLOW_FILES = (
    "why_operators",
    "prometheus",
    "bad_network",
    "lag",
    "one_connection",
    "writes",
    "delete_risks",
    "manual",
    "between_waves",
    "released",
    "teardown",
    "on_call",
    "finalizers",
    "operators",
    "random",
    "nothing_lost",
    "test_why.py",
    "plugin",
    "repair",
    "round_trips",
    "controllers",
    "connection",
    "snapshot",
    "unattended",
)


def pytest_configure(config):
    config.addinivalue_line("markers", "alone: the file runs while no other does, on all cores")
    if _CORES:
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        # Linux shares the CPU out by session, and a worker's proxies must keep up with its servers.
        os.setsid()


def pytest_collection_modifyitems(items):
    """The slow files first, so that no worker is left with one at the end."""

    def turn(item):
        is_alone = item.get_closest_marker("alone") is not None
        places = (place for place, part in enumerate(_SLOW_FILES) if part in item.path.name)
        return is_alone, item.path.parent.name != "cluster", next(places, len(_SLOW_FILES))

    items.sort(key=turn)


@pytest.fixture(scope="module", autouse=True)
def share_of_the_machine(request, tmp_path_factory):
    """Programs that talk to one another cost less on one core than on several."""
    is_alone = request.node.get_closest_marker("alone") is not None
    if _CORES:
        own = _CORES[int(_WORKER.removeprefix("gw")) % len(_CORES)]
        os.sched_setaffinity(0, _CORES if is_alone else [own])
    folder = tmp_path_factory.getbasetemp()
    with ((folder.parent if _WORKER else folder) / "machine.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if is_alone else fcntl.LOCK_SH)
        yield
