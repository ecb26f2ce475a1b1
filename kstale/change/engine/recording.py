"""The record of a run, one JSON object a line. docs/methods/files.md has the format.

Lines are only appended, and a write is announced before it is sent. So the journal of a run that
was killed is shorter, but still true.
"""

import json
import os
import threading
from collections.abc import Sequence
from pathlib import Path

from kstale import __version__
from kstale.change.engine.outcome import Remains
from kstale.change.engine.plan import Step, StepId, StepResult
from kstale.change.journal import FILE_NAME, FORMAT_VERSION, RunFolder, cluster_uid, user_name
from kstale.cluster.connection import Cluster
from kstale.model.objects import Object, Ref
from kstale.model.risks import Loss
from kstale.model.support import files
from kstale.model.support.clock import utc_now
from kstale.model.support.errors import KstaleError
from kstale.model.support.parallel import in_parallel
from kstale.model.support.structs import public_fields


class Journal:
    def __init__(self, cluster: Cluster, folder: RunFolder) -> None:
        self._cluster = cluster
        self._folder = folder
        self._lock = threading.RLock()
        self._numbers: dict[StepId, int] = {}
        self._ended = False
        self.failure: str | None = None
        """Why it can no longer be written."""
        self.path: Path | None = None

    def begin(self, command: Sequence[str], steps: Sequence[Step]) -> None:
        context = self._cluster.context
        uid, user = in_parallel(lambda ask: ask(self._cluster), [cluster_uid, user_name])
        self._add(
            "run",
            formatVersion=FORMAT_VERSION,
            kstaleVersion=__version__,
            context=context.name,
            server=context.server,
            clusterUid=uid,
            user=user,
            kubeconfigUser=context.user_name,
            command=list(command),
        )
        self._numbers = {step.id: number for number, step in enumerate(steps, start=1)}
        for step in steps:
            arguments = {
                name: getattr(step.write, name) for name in public_fields(type(step.write))
            }
            self._add(
                "step",
                step=self._numbers[step.id],
                action=step.write.action,
                object=_ref(step.target.ref),
                **arguments,
                wave=step.wave,
                needs=sorted(self._numbers[needed] for needed in step.needs),
            )

    def saved(self, target: Object, backup: Path) -> None:
        self._add("saved", object=_ref(target.ref), backup=backup.name)

    def lost(self, loss: Loss) -> None:
        self._add("lost", object=_ref(loss.object), message=loss.message, extent=loss.extent)

    def sending(self, step: Step, backup: Path | None) -> None:
        """Record that a write is about to be sent.

        It raises once the run has ended, so that a thread left behind sends nothing unrecorded.
        """
        with self._lock:
            if self._ended:
                raise KstaleError("the run was interrupted")
            name = backup.name if backup else None
            self._add("sending", durable=True, step=self._numbers[step.id], backup=name)

    def finished(self, step: Step, result: StepResult) -> None:
        self._add("result", step=self._numbers[step.id], result=result.result, detail=result.detail)

    def verified(self, target: Object, remains: Remains) -> None:
        state = "gone"
        if target.uid in remains:
            state = "present" if target.uid in remains.present else "unreadable"
        self._add("verified", object=_ref(target.ref), state=state)

    def end(self, ending: str) -> None:
        with self._lock:
            self._add("end", durable=True, ending=ending)
            self._ended = True

    def _add(self, record: str, *, durable: bool = False, **fields: object) -> None:
        line = json.dumps({"record": record, "time": utc_now(), **fields}) + "\n"
        with self._lock:
            if self._ended or self.failure:
                return
            try:
                path = self._folder.path() / FILE_NAME
                _append(path, line.encode(), durable)
                self.path = path
            except OSError as error:
                # With --no-backup a run needs no writable disk, so the caller decides.
                self.failure = (
                    f"cannot write the journal under {files.state_root()}: {error.strerror}"
                )


def _append(path: Path, line: bytes, durable: bool) -> None:
    """Append a line to a file, either whole or not at all."""
    with open(
        path, "ab", buffering=0, opener=lambda file_path, flags: os.open(file_path, flags, 0o600)
    ) as file:
        size = file.tell()
        try:
            while line:
                line = line[file.write(line) :]
        except OSError:
            file.truncate(size)
            raise
        if durable:
            os.fsync(file.fileno())


def _ref(ref: Ref) -> dict[str, str | None]:
    return {
        "apiVersion": ref.api_version,
        "kind": ref.kind,
        "namespace": ref.namespace,
        "name": ref.name,
        "uid": ref.uid,
    }
