"""Reading what earlier runs did, from their journals and backups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kstale.change.journal import FILE_NAME, FORMAT_VERSION
from kstale.change.journal.identity import cluster_uid
from kstale.change.journal.past_runs import records_of
from kstale.change.journal.run_folder import safe_name
from kstale.cluster.connection import Cluster
from kstale.model.documents import dig, whole_number
from kstale.model.gaps import Gap
from kstale.model.objects import Ref
from kstale.model.reports.history import Entry, Run
from kstale.model.risks import Extent, Loss
from kstale.model.secrecy import holds_secret_data
from kstale.model.support.commands import join
from kstale.model.support.errors import KstaleError, RefusedError
from kstale.model.support.files import read_text, state_root
from kstale.model.support.text_documents import read_documents

_FOLDER_NAME = re.compile(r"(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z-(.*)-[^-]+")


@dataclass(frozen=True)
class Backup:
    ref: Ref
    body: dict[str, Any]
    path: Path


def run_folders() -> list[Path]:
    """Return the folder of each run, newest first."""
    try:
        folders = [
            each
            for each in state_root().iterdir()
            if _FOLDER_NAME.fullmatch(each.name) and each.is_dir()
        ]
        return sorted(
            folders, key=lambda each: (each.name[:16], each.stat().st_mtime), reverse=True
        )
    except FileNotFoundError:
        return []
    except OSError as error:
        raise KstaleError(f"cannot read {state_root()}: {error.strerror}") from None


def find_run(text: str) -> Path:
    """Find a run's folder by its name, the start of its name, or its path."""
    if "/" in text and Path(text).is_dir():
        return Path(text).resolve()
    matches = [each for each in run_folders() if text and each.name.startswith(text)]
    if len(matches) != 1:
        how_many = f"{len(matches)} runs start with" if matches else "there is no run"
        raise KstaleError(f"{how_many} {text!r} under {state_root()}; `kstale history` lists them")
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
            Entry(each.ref, "removeFinalizers", "unknown", str(each.path)) for each in backups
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
    run.command = join(*map(str, words)) if isinstance(words, list) else None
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
            (_, body), *others = read_documents(read_text(path, "backup"))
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
    return list({replace(each.ref, uid=None): each for each in backups}.values())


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
        if holds_secret_data(loss.object) and loss.extent is not Extent.UNLISTED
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
