"""The journal of a run."""

import json
import stat
from pathlib import Path

from tests.release.answers import fields_of
from tests.sandbox.staging import HOLD, owned_by, uid_of

FIXTURE = Path(__file__).parents[1] / "release" / "journal-1.jsonl"


def repair_a_chain(plane, kstale, stage, *flags):
    owner = stage.config_map("owner", finalizers=[HOLD])
    child = stage.config_map("child", owners=[owned_by(owner, block=True)], finalizers=[HOLD])
    plane.api.delete(owner, "Foreground")
    plane.api.wait_deleting(child)
    return kstale.json("finalizers", "cm/owner", "--patch", "--yes", *flags)


def test_it_says_who_did_what_to_which_cluster_without_credentials(plane, kstale, api, stage):
    token, server = plane.tokens["manager"], plane.url.replace("//", "//me:hunter2@")
    result = repair_a_chain(plane, kstale, stage, f"--token={token}", "-s", server)
    path = Path(result.report["journal"])
    run, first, second, *rest = kstale.journal()
    system = api.call("GET", "/api/v1/namespaces/kube-system")
    assert (run["formatVersion"], run["context"], run["server"]) == (1, "sandbox", plane.url)
    assert (run["clusterUid"], run["user"]) == (uid_of(system), "manager")
    assert run["command"][:5] == ["kstale", "finalizers", "cm/owner", "--patch", "--yes"]
    assert token not in path.read_text() and "hunter2" not in path.read_text()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    steps = [(s["object"]["name"], s["keys"], s["needs"]) for s in (first, second)]
    assert steps == [("child", [HOLD], []), ("owner", [HOLD], [1])]
    assert [line.get("result") or line.get("state") or line["record"] for line in rest] == [
        "sending", "done", "sending", "done", "gone", "gone", "end",
    ]  # fmt: skip
    assert (path.parent / rest[0]["backup"]).is_file()


def test_every_field_of_format_1_is_still_written(plane, kstale, stage):
    repair_a_chain(plane, kstale, stage)
    stored = [json.loads(line) for line in FIXTURE.read_text().splitlines()]
    for old, new in zip(stored, kstale.journal(), strict=True):
        assert fields_of(old).items() <= fields_of(new).items()


def test_a_delete_is_journalled_and_a_dry_run_is_not(kstale, stage):
    stage.config_map("a")
    assert kstale("delete", "cm/a", "--dry-run").code == 0
    assert not (kstale.home / "state").exists()
    assert kstale("delete", "cm/a", "--yes", "--cascade=orphan").code == 0
    step = kstale.journal()[1]
    assert (step["action"], step["policy"], step["object"]["name"]) == ("delete", "orphan", "a")


def test_a_delete_with_no_backup_goes_on_without_a_journal_and_says_so(kstale, api, stage):
    body = stage.config_map("a")
    (kstale.home / "state").write_text("a file where the folder should be")
    result = kstale.json("delete", "cm/a", "--yes", "--no-backup")
    assert (result.code, result.report["journal"], api.get(body)) == (0, None, None)
    assert "Cannot write the journal" in result.err
