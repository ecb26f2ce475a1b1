"""The record of past runs: their folders, their journals and their backups.

`engine/recording.py` writes a journal, one JSON object a line.
"""

import re
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from kstale.cluster.connection import Cluster
from kstale.model import secrecy
from kstale.model.decoding import Shape, decode_json
from kstale.model.documents import dig, loosely, whole_number
from kstale.model.failures import RequestError
from kstale.model.gaps import Gap
from kstale.model.objects import Object, Ref
from kstale.model.reports.records import Entry, Run
from kstale.model.resources import NAMESPACES
from kstale.model.risks import Extent, Loss
from kstale.model.support import commands, files, text_documents
from kstale.model.support.clock import utc_now
from kstale.model.support.errors import KstaleError, RefusedError

FORMAT_VERSION = 1
FILE_NAME = "journal.jsonl"


_FOLDER_NAME = re.compile(r"(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z-(.*)-[^-]+")


_MOST_RUNS = 50


_REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}


# Reading what earlier runs did, from their journals and backups.


class Backup(Struct, frozen=True):
    ref: Ref
    body: dict[str, Any]
    path: Path


def run_folders() -> list[Path]:
    """Return the folder of each run, newest first."""
    try:
        folders = [
            path
            for path in files.state_root().iterdir()
            if _FOLDER_NAME.fullmatch(path.name) and path.is_dir()
        ]
        return sorted(
            folders, key=lambda path: (path.name[:16], path.stat().st_mtime), reverse=True
        )
    except FileNotFoundError:
        return []
    except OSError as error:
        raise KstaleError(f"cannot read {files.state_root()}: {error.strerror}") from None


def find_run(text: str) -> Path:
    """Find a run's folder by its name, the start of its name, or its path."""
    if "/" in text and Path(text).is_dir():
        return Path(text).resolve()
    matches = [path for path in run_folders() if text and path.name.startswith(text)]
    if len(matches) != 1:
        how_many = f"{len(matches)} runs start with" if matches else "there is no run"
        raise KstaleError(
            f"{how_many} {text!r} under {files.state_root()}; `kstale history` lists them"
        )
    return matches[0]


def read_run(folder: Path, gaps: list[Gap]) -> Run:
    named = _FOLDER_NAME.fullmatch(folder.name)
    time = "{}-{}-{}T{}:{}:{}Z".format(*named.groups()) if named else None
    run, records = Run(folder.name, time, named[7] if named else None), list(records_of(folder))
    if not records or records[0].get("record") != "run":
        if (folder / FILE_NAME).exists():
            gaps.append(Gap(str(folder / FILE_NAME), None, "UnreadableFile", "it is damaged"))
        # The first releases kept no journal, and saved only what a repair was about to patch.
        backups = read_backups(folder, gaps)
        run.objects = [
            Entry(backup.ref, "removeFinalizers", "unknown", str(backup.path)) for backup in backups
        ]
        return run
    head = records[0]
    if whole_number(head.get("formatVersion")) > FORMAT_VERSION:
        gaps.append(Gap(folder.name, None, "NewerFormat", "a newer kstale wrote its journal"))
    run.has_journal = True
    run.time, run.context, run.server, run.user, run.cluster_uid = (
        _text(head.get(name)) for name in ("time", "context", "server", "user", "clusterUid")
    )
    run.user = run.user or _text(head.get("kubeconfigUser"))
    words = head.get("command")
    run.command = commands.join(*map(str, words)) if isinstance(words, list) else None
    run.ending = _text(records[-1].get("ending"))
    run.objects = _entries(folder, records)
    return run


def _entries(folder: Path, records: list[dict[str, Any]]) -> list[Entry]:
    steps: dict[str, Entry] = {}
    saved: dict[Ref, str] = {}
    states: dict[tuple[str, str | None, str], str | None] = {}
    for record in records:
        kind, step, ref = (
            record.get("record"),
            steps.get(str(record.get("step"))),
            _ref(record.get("object")),
        )
        backup = str(folder / Path(name).name) if (name := _text(record.get("backup"))) else None
        if kind == "step":
            steps[str(record.get("step"))] = Entry(ref, str(record.get("action")), "skipped")
        elif kind == "sending" and step:
            step.result, step.backup = "unknown", backup
        elif kind == "result" and step:
            step.result, step.detail = str(record.get("result")), _text(record.get("detail"))
        elif kind == "saved" and backup:
            saved[ref] = backup
        elif kind == "verified":
            states[ref.kind, ref.namespace, ref.name] = _text(record.get("state"))
    for step in steps.values():
        ref = step.object
        step.backup = saved.pop(ref, step.backup)
        step.state = states.get((ref.kind, ref.namespace, ref.name))
    return [*steps.values(), *(Entry(ref, "cascade", "saved", path) for ref, path in saved.items())]


def read_losses(folder: Path) -> list[Loss]:
    losses = []
    for record in records_of(folder):
        if record.get("record") == "lost":
            extent = next((known for known in Extent if known == record.get("extent")), Extent.PART)
            losses.append(Loss(_ref(record.get("object")), str(record.get("message")), extent))
    return losses


def read_backups(folder: Path, gaps: list[Gap]) -> list[Backup]:
    """Read a run's backups. If a name was saved twice, only the later one is returned."""
    backups = []
    for path in sorted(folder.glob("*.yaml")):
        try:
            (_, body), *others = text_documents.read_documents(files.read_text(path, "backup"))
            ref = _ref({"apiVersion": body["apiVersion"], "kind": body["kind"], **body["metadata"]})
        except KstaleError as error:
            gaps.append(Gap(path.name, None, "UnreadableFile", str(error)))
        except (ValueError, KeyError, TypeError):
            gaps.append(Gap(path.name, None, "UnreadableFile", "it is not the backup of an object"))
        else:
            if others or not (ref.name and ref.uid):
                gaps.append(
                    Gap(path.name, None, "UnreadableFile", "it is not the backup of one object")
                )
            else:
                backups.append(Backup(ref, body, path))
    backups.sort(key=_version_of)
    return list({replace(backup.ref, uid=None): backup for backup in backups}.values())


def stand_ins_for_secrets(
    folder: Path, backups: Sequence[Backup], losses: Sequence[Loss]
) -> list[Backup]:
    """Return an empty backup for each Secret that a run deleted without saving it.

    A restore then looks for the Secret like any other object, and fails while it is missing.
    """
    saved = {replace(backup.ref, uid=None) for backup in backups}
    secrets = {
        replace(loss.object, uid=None): loss.object
        for loss in losses
        if secrecy.holds_secret_data(loss.object) and loss.extent is not Extent.UNLISTED
    }
    return [
        Backup(ref, {"metadata": {"name": ref.name}}, folder / FILE_NAME)
        for name, ref in secrets.items()
        if name not in saved
    ]


def _version_of(backup: Backup) -> tuple[int, str]:
    """Return a key that sorts backups by their resourceVersion, as a number."""
    version = str(dig(backup.body, "metadata.resourceVersion"))
    return len(version), version


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _ref(value: Any) -> Ref:
    api_version, kind, namespace, name, uid = (
        _text(dig(value, key)) for key in ("apiVersion", "kind", "namespace", "name", "uid")
    )
    return Ref(api_version or "", kind or "", namespace or None, name or "", uid)


def require_same_cluster(cluster: Cluster, run: Run) -> None:
    """Raise RefusedError if the run was made on another cluster.

    This compares the UID of kube-system if both are known, or else the server, or else the context.
    """
    uid, context = cluster_uid(cluster), cluster.context
    if uid and run.cluster_uid:
        same = uid == run.cluster_uid
    elif run.server:
        same = run.server == context.server
    else:
        same = run.context == safe_name(context.name or "cluster")
    if not same:
        made_on = f"context {run.context}" + (f" ({run.server})" if run.server else "")
        raise RefusedError(f"that run was made on another cluster, {made_on}; this is {context}")


# Reading the folders of earlier runs.


def records_of(folder: Path) -> Iterator[dict[str, Any]]:
    """Yield a journal's records. A line that is cut off is skipped, as is an unreadable file."""
    try:
        lines = (folder / FILE_NAME).read_bytes().splitlines()
    except OSError:
        return
    for line in lines:
        if isinstance(record := loosely(line.decode(errors="replace")), dict):
            yield record


def deleted_by_unfinished_runs(server: str) -> set[tuple[str, str | None, str]]:
    """Return the kind, namespace and name of each target of a recent delete that stopped short."""
    found = set()
    for folder in sorted(files.state_root().glob("*"), reverse=True)[:_MOST_RUNS]:
        records = list(records_of(folder))
        steps = [record for record in records if record.get("action") == "delete"]
        done = sum(record.get("result") == "done" for record in records)
        if steps and done < len(steps) and records[0].get("server") == server:
            found |= {
                (dig(step, "object.kind"), dig(step, "object.namespace"), dig(step, "object.name"))
                for step in steps
            }
    return found


def earlier_runs_of(folder: Path) -> list[str]:
    """Return the runs that began the same delete and have backups that this one lacks."""
    records = list(records_of(folder))
    targets, saved = _uids_in(records, "step"), _uids_in(records, "saved")
    # A folder's name starts with the second in which it was made.
    others = (path for path in folder.parent.glob("*") if path.name[:16] <= folder.name[:16])
    found = []
    for other in sorted(others, reverse=True)[:_MOST_RUNS] if saved else ():
        records = list(records_of(other))
        has_written = any(record.get("record") == "sending" for record in records)
        own = _uids_in(records, "saved") - saved
        if has_written and own and targets & _uids_in(records, "step"):
            found.append(other.name)
            targets, saved = targets | _uids_in(records, "step"), saved | own
    return found


def _uids_in(records: list[dict[str, Any]], kind: str) -> set[str]:
    return {str(dig(record, "object.uid")) for record in records if record.get("record") == kind}


# The folder that holds one run's journal and backups.


def safe_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9.-]", "-", text)[:60]


class RunFolder:
    def __init__(self, context: str | None) -> None:
        moment = utc_now("%Y%m%dT%H%M%SZ")
        self._prefix = f"{moment}-{safe_name(context or 'cluster')}-"
        self._lock = threading.Lock()
        self._path: Path | None = None

    def path(self) -> Path:
        """Return the folder, which is made at the first call for the user alone. Raises OSError."""
        with self._lock:
            if self._path is None:
                files.state_root().mkdir(mode=0o700, parents=True, exist_ok=True)
                self._path = Path(tempfile.mkdtemp(prefix=self._prefix, dir=files.state_root()))
            return self._path


# Finding which cluster a run changes, and as whom. If that fails, the run goes on.


class _User(Shape, frozen=True):
    username: str | None = None


class _ReviewStatus(Shape, frozen=True):
    user_info: _User = _User()


class _Review(Shape, frozen=True):
    status: _ReviewStatus = _ReviewStatus()


def cluster_uid(cluster: Cluster) -> str | None:
    """Return the UID of kube-system. A cluster has no ID, but that namespace never goes."""
    found = cluster.reader.get(NAMESPACES, Object, None, "kube-system")
    return found.uid if isinstance(found, Object) else None


def user_name(cluster: Cluster) -> str | None:
    """Return the name that `kubectl auth whoami` gives.

    The review stores nothing. It is sent as a dry run so that audit logs show that too.
    """
    path = f"/apis/{_REVIEW['apiVersion']}/selfsubjectreviews"
    try:
        answer = cluster.client.request("POST", path, {"dryRun": "All"}, body=_REVIEW)
        return decode_json(answer, _Review).status.user_info.username
    except RequestError:
        return None
