"""The folder that holds one run's journal and backups."""

import re
import tempfile
import threading
from pathlib import Path

from kstale.model.support.durations import utc_now
from kstale.model.support.files import state_root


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
                state_root().mkdir(mode=0o700, parents=True, exist_ok=True)
                self._path = Path(tempfile.mkdtemp(prefix=self._prefix, dir=state_root()))
            return self._path
