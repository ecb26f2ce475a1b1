"""Running kstale in a fork of a process that has imported it, which halves the cost of a run.

It is still a process of its own, with its own environment, streams and exit code.
"""

import multiprocessing
import os
import pkgutil
import sys
import tempfile
from pathlib import Path

import kstale
from kstale.cli.main import main

# These bring in libraries that few runs need, and a larger process is slower to fork.
_LEFT_OUT = ("kstale.__main__", "kstale.cluster.metrics.prometheus")
_MODULES = [each.name for each in pkgutil.walk_packages(kstale.__path__, "kstale.")]

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload([__name__, *(each for each in _MODULES if each not in _LEFT_OUT)])


def run_forked(argv, environment, folder, timeout):
    """Its exit code, stdout and stderr."""
    with tempfile.TemporaryDirectory() as scratch:
        out, err = Path(scratch, "out"), Path(scratch, "err")
        child = _forks.Process(target=_become_kstale, args=(argv, environment, folder, out, err))
        child.start()
        try:
            child.join(timeout)
            assert child.exitcode is not None, f"{argv} did not end within {timeout}s"
        finally:
            child.kill()
        return child.exitcode, out.read_text("utf-8"), err.read_text("utf-8")


def _become_kstale(argv, environment, folder, out, err):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, path in ((1, out), (2, err)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8")
    sys.argv = argv
    main()
