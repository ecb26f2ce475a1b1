"""Starting programs, waiting for conditions, and leaving nothing behind."""

import contextlib
import functools
import itertools
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

# Below the ephemeral range, so that no outgoing connection takes a port before its server does.
# For the same reason, each of xdist's workers has a range of its own.
_FIRST_PORT, _RANGES, _RANGE = 11_000, 14, 1_500
_WORKER = os.environ.get("PYTEST_XDIST_WORKER")
_own_range = int(_WORKER.removeprefix("gw")) % _RANGES if _WORKER else _RANGES - 1
_ports = itertools.count(random.SystemRandom().randrange(_RANGE))


def free_port():
    while True:
        port = _FIRST_PORT + _own_range * _RANGE + next(_ports) % _RANGE
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


def eventually(condition, what="a condition", timeout=60, ignoring=()):
    """Poll until `condition` returns something true, and return that."""
    began = time.monotonic()
    while True:
        asked = time.monotonic()
        try:
            if last := condition():
                return last
        except ignoring as error:
            last = error
        if time.monotonic() > began + timeout:
            raise TimeoutError(f"waited {timeout}s for {what}; last saw {last!r}")
        # A costly condition, such as a run of kstale, must leave the cores to the other tests.
        cost, waited = time.monotonic() - asked, time.monotonic() - began
        time.sleep(min(0.05 + 2 * cost + waited / 10, 3))


@contextlib.contextmanager
def repeating(step, every, ignoring=()):
    """Call `step` again and again on another thread, until the block ends."""
    stop = threading.Event()

    def run():
        while not stop.wait(every):
            with contextlib.suppress(*ignoring):
                step()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@functools.cache
def _reaper():
    script = Path(__file__).with_name("reaper.py")
    return subprocess.Popen(
        [sys.executable, "-I", script], stdin=subprocess.PIPE, bufsize=0, start_new_session=True
    )


class Process:
    def __init__(self, command, log, env=None):
        self.command, self.log, self.env = [str(word) for word in command], Path(log), env or {}
        self._child = None

    def start(self, ready, ignoring=(OSError,)):
        reaper = _reaper()
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self.env,
                start_new_session=True,
            )
        reaper.stdin.write(b"+%d\n" % self._child.pid)

        def alive_and_ready():
            if self._child.poll() is not None:
                raise RuntimeError(f"{self.command[0]} exited:\n{self.log.read_text()[-2000:]}")
            return ready()

        try:
            eventually(alive_and_ready, f"{self.command[0]} to start", 180, ignoring)
        except BaseException:
            self.stop()
            raise

    @property
    def is_running(self):
        return self._child is not None and self._child.poll() is None

    @contextlib.contextmanager
    def running(self, ready, ignoring):
        self.start(ready, ignoring)
        try:
            yield
        finally:
            self.stop()

    @contextlib.contextmanager
    def frozen(self):
        self._child.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._child.send_signal(signal.SIGCONT)

    def stop(self):
        # The API server can take a minute over SIGTERM.
        if self._child:
            self._child.kill()
            self._child.wait()
            _reaper().stdin.write(b"-%d\n" % self._child.pid)
            self._child = None
