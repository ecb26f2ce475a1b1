"""Today's kstale beside the last release, each installed as a user would install it."""

import io
import os
import subprocess
import tarfile

from tests.bench.measuring import compare
from tests.manual.generate import ROOT
from tests.sandbox.running import BIN, environment

LAST_RELEASE = "1b62d46"
# Each command line, with how many times the usual rounds it gets. Short runs vary the most.
_LINES = {
    "--help": 5,
    "why deploy/web -n bench-9": 5,
    "owners tree -n bench-9": 5,
    "delete cm/root --dry-run -n bench-9": 3,
    "finalizers -A --older-than=0s": 2,
    "owners check -A": 2,
    "controllers": 2,
    "lag": 2,
    "doctor -A --older-than=0s": 2,
}


def unpack(commit, folder):
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


def install(source, venv):
    """The path of the program, in an environment with its own libraries."""
    env, uv = os.environ | {"UV_SYSTEM_CERTS": "1"}, [BIN / "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", BIN / "python", venv], env=env, check=True)
    words = ["pip", "install", "--compile-bytecode", "--python", venv, source]
    subprocess.run([*uv, *words], env=env, check=True)
    return venv / "bin" / "kstale"


def beside_the_last_release(plane, rounds):
    released = install(unpack(LAST_RELEASE, plane.folder / LAST_RELEASE), plane.folder / "then")
    today, env = install(ROOT, plane.folder / "now"), environment(plane.folder, plane.kubeconfig)
    for line, times in _LINES.items():
        words = line.split()
        compare(env, rounds * times, {LAST_RELEASE: [released, *words]}, {line: [today, *words]})
