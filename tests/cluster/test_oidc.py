"""An expired oidc token is refreshed, and kubectl can go on with what was saved."""

import json
import stat

import pytest
import yaml

from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually
from tests.sandbox.running import Kstale

LOOK = ("finalizers", "ns/default")


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(manager=False, oidc=True) as running:
        path = logged_in(running, running.issuer.login(3600))
        # The API server fetches the issuer's keys some seconds after its start.
        eventually(
            lambda: running.kubectl("--kubeconfig", path, "get", "ns"), ignoring=RuntimeError
        )
        yield running


@pytest.fixture
def issuer(plane):
    plane.issuer.requests.clear()
    plane.issuer.takes_basic_login = True
    return plane.issuer


def logged_in(plane, settings):
    user = {"auth-provider": {"name": "oidc", "config": settings}}
    return plane.write_kubeconfig("oidc", user=user)


def stored(path):
    return yaml.safe_load(path.read_text())["users"][0]["user"]["auth-provider"]["config"]


def test_a_valid_token_is_left_alone(plane, issuer, tmp_path):
    path = logged_in(plane, issuer.login(3600))
    before = path.read_bytes()
    assert Kstale(tmp_path, path)(*LOOK).code == 0
    assert (path.read_bytes(), issuer.redemptions) == (before, [])


@pytest.mark.parametrize("basic_login", [True, False])
def test_only_the_tokens_change_and_kubectl_can_refresh_again(plane, issuer, tmp_path, basic_login):
    issuer.takes_basic_login = basic_login
    old = issuer.login(-60)
    path, link = logged_in(plane, old), tmp_path / "link"
    path.write_text(before := f"# Ask the platform team\n{path.read_text()}")
    path.chmod(0o640)
    link.symlink_to(path)
    result = Kstale(tmp_path, link)(*LOOK, "-v")
    assert result.code == 0, result.err

    new, expected = stored(path), before
    for name in ("id-token", "refresh-token"):
        assert new[name] != old[name] and new[name] not in result.text
        expected = expected.replace(old[name], new[name])
    assert path.read_text() == expected
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o640
    assert [each.name for each in tmp_path.glob("link*")] == ["link"]
    path.write_text(expected.replace(new["id-token"], old["id-token"]))
    assert "erin" in plane.kubectl("--kubeconfig", path, "auth", "whoami")


def test_a_first_token_is_fetched(plane, issuer, tmp_path):
    settings = issuer.login(0)
    del settings["id-token"]
    path = logged_in(plane, settings)
    assert Kstale(tmp_path, path)(*LOOK).code == 0
    assert "erin" in plane.kubectl("--kubeconfig", path, "auth", "whoami")
    assert len(issuer.redemptions) == 1


def test_contexts_that_share_a_user_refresh_once(plane, issuer, tmp_path):
    path = logged_in(plane, issuer.login(-60))
    document = yaml.safe_load(path.read_text())
    document["contexts"] = [document["contexts"][0] | {"name": name} for name in "abc"]
    path.write_text(yaml.safe_dump(document))
    result = Kstale(tmp_path, path).json("doctor", "--all-contexts", "--skip=lag")
    assert "connection" not in {item["check"] for item in result.items}
    assert len(issuer.redemptions) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"refresh-token": "spent-hunter2"}, "refused (invalid_grant); log in again"),
        ({"idp-certificate-authority": ""}, "is not trusted"),
        ({"idp-issuer-url": "ftp://"}, "is not an https URL"),
        ({"refresh-token": ""}, "log in again"),
    ],
)
def test_a_failure_names_its_cause_and_changes_nothing(plane, issuer, tmp_path, change, message):
    path = logged_in(plane, issuer.login(-600) | change)
    before, result = path.read_bytes(), Kstale(tmp_path, path)(*LOOK)
    assert result.code == 3 and message in result.err and "hunter2" not in result.text
    assert path.read_bytes() == before


def test_no_token_is_spent_unless_the_next_can_be_saved(plane, issuer, tmp_path):
    path = tmp_path / "config"
    path.write_text(logged_in(plane, issuer.login(-60)).read_text())
    kstale = Kstale(tmp_path, path)
    assert kstale("__complete", "finalizers", "ns/").out == ":4\n"
    piped = kstale.in_shell(f'"$@" --kubeconfig <(cat {path})', *LOOK)
    assert piped.code == 3 and "cannot take a new one" in piped.err
    (tmp_path / "config.lock").touch()
    locked = kstale(*LOOK)
    assert locked.code == 3 and "config.lock" in locked.err
    assert (tmp_path / "config.lock").exists() and not issuer.redemptions


@pytest.mark.parametrize("form", ["JSON", "two documents"])
def test_a_file_that_is_written_anew_loses_nothing(plane, issuer, tmp_path, form):
    settings = issuer.login(0)
    del settings["id-token"]
    text = logged_in(plane, settings).read_text()
    text = json.dumps(yaml.safe_load(text), indent=1) if form == "JSON" else f"{text}---\na: b\n"
    path, link = tmp_path / "config", tmp_path / "link"
    path.write_text(text, newline="\r\n")
    link.hardlink_to(path)
    assert Kstale(tmp_path, path)(*LOOK).code == 0
    saved = link.read_bytes().decode()
    assert "id-token" in saved and saved.count("\n") == saved.count("\r\n")
    assert json.loads(saved) if form == "JSON" else [*yaml.safe_load_all(saved)][1] == {"a": "b"}
