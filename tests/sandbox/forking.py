"""Running kstale in a fork of a process that has imported it, at a tenth of the cost of a start.

It is still a process of its own, with its own environment, streams, signals and exit code. Run as
a program, this file is that parent process. It ends when the tests do.
"""

import contextlib
import functools
import gc
import importlib
import json
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

from urllib3.util import wait_for_read

# These bring in libraries that few runs need, and a larger process is slower to fork.
_LEFT_OUT = ("kstale.__main__", "kstale.cluster.metrics.prometheus")
_starting = threading.Lock()


class Fork:
    """A run of kstale, with the part of Popen's interface that the tests use.

    `streams` are the descriptors of its stdin, stdout and stderr. If the last two are left out,
    they are pipes. If it `is_hurried`, `--patch` does not wait for an unseen controller to show up,
    and `lag` opens one connection in search of further API servers, in place of eight.
    """

    def __init__(self, argv, environment, folder, *streams, has_terminal=False, is_hurried=False):
        self.args, self.returncode = [str(word) for word in argv], None
        pipes = [os.pipe() for _ in range(3 - len(streams))]
        self._line, far_end = socket.socketpair()
        with far_end, _starting:
            descriptors = [far_end.fileno(), *streams, *(writing for _, writing in pipes)]
            socket.send_fds(_parent(), [b"!"], descriptors)
        for _, writing in pipes:
            os.close(writing)
        if pipes:
            self.stdout, self.stderr = (os.fdopen(end, encoding="utf-8") for end, _ in pipes)
        request = {"argv": self.args, "environment": environment, "folder": str(folder)}
        request |= {"has_terminal": has_terminal, "is_hurried": is_hurried}
        self._line.sendall(json.dumps(request).encode() + b"\n")
        self.pid = _read_number(self._line)

    def poll(self, timeout=0):
        if self.returncode is None and wait_for_read(self._line, timeout):
            self.returncode = _read_number(self._line)
            self._line.close()
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def communicate(self, timeout=None):
        """The rest of its stdout and stderr, once it has ended."""
        texts = {self.stdout: "", self.stderr: ""}

        def drain(stream):
            with stream:
                texts[stream] = stream.read()

        unread = (stream for stream in texts if not stream.closed)
        readers = [threading.Thread(target=drain, args=[each], daemon=True) for each in unread]
        for reader in readers:
            reader.start()
        self.wait(timeout)
        for reader in readers:
            reader.join(timeout)
        return tuple(texts.values())


def _read_number(line):
    return int.from_bytes(line.recv(4, socket.MSG_WAITALL), signed=True)


def _send_number(line, number):
    with contextlib.suppress(OSError):
        line.sendall(number.to_bytes(4, signed=True))


@functools.cache
def _parent():
    """The socket on which the parent process takes requests."""
    near_end, far_end = socket.socketpair()
    with far_end:
        subprocess.Popen([sys.executable, "-P", Path(__file__)], stdin=far_end)
    return near_end


def _serve():
    import kstale
    from kstale.change.plans import repair
    from kstale.cli import app
    from kstale.cli.main import main
    from kstale.lag.evidence import watch_cache

    for module in pkgutil.walk_packages(kstale.__path__, "kstale."):
        if module.name not in _LEFT_OUT:
            importlib.import_module(module.name)
    for name in app.NAMES:
        app.root_command(only=frozenset([name]))
    # Otherwise each child's collector would touch, and so copy, all of this memory.
    gc.freeze()
    requests, lines = socket.socket(fileno=os.dup(0)), {}

    def report_exits():
        for pid in list(lines):
            has_ended, status = os.waitpid(pid, os.WNOHANG)
            if has_ended:
                with lines.pop(pid) as line:
                    _send_number(line, os.waitstatus_to_exitcode(status))

    # A signal only wakes the loop, so that the loop alone touches `lines`.
    woken, wake = socket.socketpair()
    wake.setblocking(False)
    signal.set_wakeup_fd(wake.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        if woken in select.select([requests, woken], [], [])[0]:
            woken.recv(4096)
            report_exits()
            continue
        message, descriptors, *_ = socket.recv_fds(requests, 1, 4)
        if not message:
            return
        line, streams = socket.socket(fileno=descriptors[0]), descriptors[1:]
        with line.makefile("rb") as reader:
            request = json.loads(reader.readline())
        if not (pid := os.fork()):
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for own in (requests, woken, wake, line, *lines.values()):
                own.close()
            if request.pop("is_hurried"):
                repair.TIME_TO_SHOW_UP, watch_cache.CONNECTIONS = 0, 1
            _take_over(streams, **request)
            main()
        for stream in streams:
            os.close(stream)
        lines[pid] = line
        _send_number(line, pid)


def _take_over(streams, argv, environment, folder, has_terminal):
    """Make this process look as if it had been started with these."""
    if has_terminal:
        os.login_tty(os.dup(streams[0]))
    else:
        # Without a terminal of its own, it cannot ask whoever runs the tests.
        os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin = os.fdopen(0, encoding="utf-8", closefd=False)
    sys.stdout = os.fdopen(1, "w", encoding="utf-8", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, encoding="utf-8", closefd=False)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = argv


if __name__ == "__main__":
    _serve()
