"""The main commands and each way to log in, on Windows."""

import base64
import json
import time

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from tests.cluster.reports import PATIENT, results, stale_rows
from tests.sandbox.informers import Controllers
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import free_port
from tests.sandbox.servers import Server
from tests.sandbox.staging import owned_by
from tests.sandbox.workloads import has_status, make_crash, pods_of, running
from tests.windows.wine import KstaleOnWindows, Wine, windows_path

PLUGIN_VERSION = "client.authentication.k8s.io/v1"


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    machine = Wine(tmp_path_factory.mktemp("windows"))
    yield machine
    machine.close()


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(leader_election=False) as made:
        yield made


@pytest.fixture
def on_windows(wine, plane, stage, tmp_path):
    def with_kubeconfig(**settings):
        authority = windows_path(plane.authority.certificate)
        settings = {"namespace": stage.name, "certificate_authority": authority} | settings
        (home := tmp_path / "home").mkdir(exist_ok=True)
        return KstaleOnWindows(wine, home, plane.write_kubeconfig(stage.name, **settings))

    return with_kubeconfig


@pytest.fixture
def kstale(on_windows):
    return on_windows()


def plugin_that_prints(folder, **status):
    credential = {"apiVersion": PLUGIN_VERSION, "kind": "ExecCredential", "status": status}
    (folder / "credential.json").write_text(json.dumps(credential))
    (folder / "log in.cmd").write_text('@type "%~dp0credential.json"\r\n')
    command = windows_path(folder / "log in.cmd")
    return {"exec": {"apiVersion": PLUGIN_VERSION, "command": command, "interactiveMode": "Never"}}


def holders_of(key, folders, since):
    """The files written since then that have a private key, as PEM, DER or a bare number."""
    number = load_pem_private_key(key.encode(), None).private_numbers().private_value.to_bytes(32)
    forms = (key.splitlines()[1].encode(), number, number[::-1])
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    written = (path for path in files if path.stat().st_mtime >= since)
    return [path for path in written if any(form in path.read_bytes() for form in forms)]


@pytest.mark.parametrize("way", ["token", "certificate", "plugin token", "plugin certificate"])
def test_it_logs_in_and_leaves_no_key_on_disk(wine, plane, on_windows, tmp_path, way):
    began = time.time() - 1
    chain, key = (path.read_text() for path in plane.authority.issue("erin", "system:masters"))
    inline = {"client-certificate-data": chain, "client-key-data": key}
    users = {
        "token": lambda: {"token": plane.tokens["admin"]},
        "certificate": lambda: {
            k: base64.b64encode(v.encode()).decode() for k, v in inline.items()
        },
        "plugin token": lambda: plugin_that_prints(tmp_path, token=plane.tokens["admin"]),
        "plugin certificate": lambda: plugin_that_prints(
            tmp_path, clientCertificateData=chain, clientKeyData=key
        ),
    }
    kstale = on_windows(user=users[way]())
    result = kstale("why", "ns/default")
    assert result.code == 0, result.text
    assert holders_of(key, [plane.folder], began) == [plane.folder / "erin.key"]
    assert holders_of(key, [wine.drive / "drive_c", kstale.home], began) == []


def test_lag_tells_a_held_watch_from_a_healthy_one(plane, kstale, api, stage, worker):
    running(stage, "web", worker, replicas=2)
    assert kstale("lag", PATIENT).code == 0
    with plane.manager_relay.stalled():
        make_crash(api, pods_of(stage, "web", 2)[0])
        result = kstale.json("lag", "--threshold=1s")
    assert result.code == 1 and "pods" in {resource for _, resource, _ in stale_rows(result)}


def test_doctor_and_the_tree_print_through_a_pipe(kstale, api, stage, worker):
    web = running(stage, "web", worker)
    make_crash(api, pods_of(stage, "web")[0])
    has_status(api, web, lambda status: not status.get("readyReplicas"))
    doctor, tree = kstale("doctor", PATIENT), kstale("owners", "tree", "deploy/web")
    assert doctor.code == 1 and "crashed in container main" in doctor.out
    assert tree.code == 0 and "pod/web-" in tree.out and "\\u" not in tree.out, tree.out


def test_a_delete_is_restored(kstale, api, stage):
    parent = stage.config_map("parent", data={"city": "Łódź"})
    child = stage.make("v1", "ConfigMap", "child", owners=[owned_by(parent)])
    deleted = kstale("delete", "cm/parent", "--yes")
    assert deleted.code == 0, deleted.text
    api.wait_gone(child)
    (run,) = kstale.json("history").items
    restored = kstale.json("restore", run["run"], "--yes")
    assert results(restored) == {"parent": "restored", "child": "restored"}
    assert api.get(parent)["data"] == {"city": "Łódź"}


def test_a_snapshot_is_written_and_read(kstale, stage):
    stage.stuck("held")
    assert kstale("snapshot", "incident.tar.gz").code == 0
    result = kstale.json("finalizers", "cm/held", "--from", "incident.tar.gz")
    assert (result.code, result.items[0]["object"]["name"]) == (1, "held")


def test_a_port_forward_goes_through_a_proxy(plane, on_windows, static_pod):
    with (
        Server(lambda exchange: exchange.tunnel(plane.port)) as proxy,
        Controllers(plane) as controllers,
    ):
        pod = static_pod(controllers.port, mirror=False)
        result = on_windows(proxy_url=proxy.url).json("lag", PATIENT, "--pod", pod)
    assert (result.code, result.report["gaps"]) == (0, [])
    assert pod in {row["source"] for row in result.items if row["evidence"] == "gauge"}


def test_a_server_that_is_down_is_named_with_the_cause(on_windows):
    result = on_windows(server=f"https://127.0.0.1:{free_port()}")("doctor")
    assert result.code == 3 and "refused" in result.text, result.text
