import os
import signal

import pytest
from hypothesis import settings

from kstale.model.support.clock import clock
from tests.sandbox.kubelet import Kubelet
from tests.sandbox.operators import Installation
from tests.sandbox.plane import ControlPlane
from tests.sandbox.running import Kstale
from tests.sandbox.shop import reader
from tests.sandbox.staging import Stage, name_of, unique
from tests.sandbox.tools import LATEST
from tests.unit.fake_clock import FakeClock

# Started in the background, the tests would pass ignored signals on to the commands they run.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# `make test-latest` runs these.
collect_ignore = [] if LATEST else ["cluster/test_lag_latest.py"]
# Their make targets name these files, which are then collected all the same.
collect_ignore += ["operators", "windows"]
pytest_plugins = ["tests.sandbox.workers"]


@pytest.fixture(autouse=True)
def away_from_this_machines_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "no-config"))
    monkeypatch.setenv("KUBERC", "off")
    for name in [name for name in os.environ if name.startswith("KUBERNETES_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def fake_clock(monkeypatch):
    fake = FakeClock()
    for name in ("now", "monotonic", "sleep"):
        monkeypatch.setattr(clock, name, getattr(fake, name))
    return fake


@pytest.fixture(scope="session", autouse=True)
def spare_servers():
    ControlPlane.spare_servers = []
    yield
    for server in ControlPlane.spare_servers:
        server.close()


@pytest.fixture(scope="module")
def plane():
    """Each file begins with an empty one, so that no scan has to read what others left behind."""
    with ControlPlane() as running:
        yield running


@pytest.fixture
def api(plane):
    return plane.api


@pytest.fixture
def stage(api):
    return Stage(api)


@pytest.fixture
def kstale(plane, stage, tmp_path):
    """kstale, with the test's own namespace as the default."""
    return Kstale(tmp_path, plane.write_kubeconfig(stage.name, namespace=stage.name))


@pytest.fixture
def worker(stage):
    """A Node that is ready."""
    return stage.node()


@pytest.fixture
def as_reader(stage):
    return ("--as", reader(stage))


@pytest.fixture
def explain(kstale):
    """What `finalizers` says of one object that is stuck."""

    def run(*words):
        result = kstale.json("finalizers", *words)
        assert result.code == 1, result.text
        return result.items[0]

    return run


@pytest.fixture
def installed(api):
    return Installation(api)


@pytest.fixture
def static_pod(plane, api, stage):
    pods = []

    def create(port, mirror=True, host_network=True, control_plane=True, **meta):
        meta = {
            "namespace": "kube-system",
            "labels": {"component": "kube-controller-manager"},
        } | meta
        meta["annotations"] = {"kubernetes.io/config.mirror": "hash"} if mirror else {}
        node = kubelet.node(stage, control_plane)
        pods.append(stage.pod(unique("kcm"), node, meta=meta, spec={"hostNetwork": host_network}))
        kubelet.ports[name_of(pods[-1])] = port
        return f"{meta['namespace']}/{name_of(pods[-1])}:10257"

    with Kubelet(plane) as kubelet:
        yield create
    for pod in pods:
        api.delete(pod, gracePeriodSeconds=0)


@pytest.fixture
def its_metrics(plane):
    """The flags that make `lag` scrape the controller-manager."""
    url = f"https://127.0.0.1:{plane.manager_port}/metrics"
    return ("--metrics-url", url, "--metrics-insecure", "--metrics-use-kubeconfig")
