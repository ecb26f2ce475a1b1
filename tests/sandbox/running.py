"""Running the installed kstale as a user would, cut off from this machine's own configuration."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from tests.sandbox.forking import Fork
from tests.sandbox.tools import program

BIN = Path(sys.executable).parent
_LONGEST_RUN = 180


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def report(self):
        return json.loads(self.out)

    @property
    def items(self):
        return self.report["items"]

    @property
    def watch_caches(self):
        """The rows of `lag` for the API server's caches, by resource."""
        return {i["resource"]: i for i in self.items if i["evidence"] == "watch-cache"}

    @property
    def controllers(self):
        """The rows of `lag` that are not about the API server."""
        return [item for item in self.items if item["name"] != "kube-apiserver"]

    @property
    def text(self):
        return self.out + self.err


def _checked(code, out, err):
    assert "Traceback" not in err and "a bug in kstale" not in err, err
    return Result(code, out, err)


def environment(home, kubeconfig=None):
    return {
        "PATH": os.pathsep.join([str(BIN), "/usr/bin", "/bin"]),
        "HOME": str(home),
        "XDG_STATE_HOME": str(home / "state"),
        "KUBECONFIG": str(kubeconfig or home / "no-kubeconfig"),
        "LANG": "C.UTF-8",
    }


class Kstale:
    def __init__(self, home, kubeconfig=None):
        self.home = home
        self.is_hurried = True
        """See `Fork`. Every staged deletion is young, and most tests have one API server."""
        self.env = environment(home, kubeconfig)

    def __call__(self, *words, env=None, command=None):
        return self.finish(self.start(*words, env=env, command=command))

    def json(self, *words, **settings):
        return self(*words, "-o", "json", **settings)

    def start(self, *words, env=None, command=None, stdin=None):
        """A plain run is a fork. With `env` or `command`, the program itself is started."""
        if not (env or command):
            with Path(os.devnull).open() as nothing:
                argv, stdin = [BIN / "kstale", *words], stdin or nothing.fileno()
                return Fork(argv, self.env, self.home, stdin, is_hurried=self.is_hurried)
        return subprocess.Popen(
            [*(command or [BIN / "kstale"]), *map(str, words)],
            env=self.env | (env or {}),
            cwd=self.home,
            stdin=stdin or subprocess.DEVNULL,
            # Without a terminal of its own, it cannot ask whoever runs the tests.
            start_new_session=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, child):
        try:
            out, err = child.communicate(timeout=_LONGEST_RUN)
        finally:
            child.kill()
        return _checked(child.returncode, out, err)

    def answering(self, answer, *words):
        """Run with a terminal on stdin, and type the answer."""
        keyboard, terminal = os.openpty()
        try:
            os.write(keyboard, f"{answer}\n".encode())
            return self.finish(self.start(*words, stdin=terminal))
        finally:
            os.close(keyboard)
            os.close(terminal)

    def at_the_prompt(self, meanwhile, *words):
        """Run until it asks, call `meanwhile` with all that it has said, and answer yes."""
        keyboard, terminal = os.openpty()
        try:
            child, said = self.start(*words, stdin=terminal), b""
            while not said.endswith(b"[y/N] "):
                more = os.read(child.stderr.fileno(), 65536)
                assert more, f"it ended without asking: {said.decode()}"
                said += more
            meanwhile(said.decode())
            os.write(keyboard, b"y\n")
            return self.finish(child)
        finally:
            os.close(keyboard)
            os.close(terminal)

    def in_shell(self, script, *words):
        """Run where the script says "$@"."""
        return self(*words, command=("bash", "-c", script, "-", BIN / "kstale"))

    def journal(self):
        (path,) = self.home.glob("state/kstale/*/journal.jsonl")
        return [json.loads(line) for line in path.read_text().splitlines()]

    def paste(self, command):
        """Run a suggested command in a shell."""
        tools = (str(Path(program(name)).parent) for name in ("kubectl", "helm"))
        path = os.pathsep.join([*tools, self.env["PATH"]])
        return self(command, command=("bash", "-c"), env={"PATH": path})


def read_until(stream, wanted):
    """Lines from a running command, up to the first that `wanted` accepts."""
    line, deadline = "", time.monotonic() + 90
    for line in stream:
        if wanted(line):
            return line
        if time.monotonic() > deadline:
            break
    raise AssertionError(f"the line never came; the last was {line[:2000]}")
