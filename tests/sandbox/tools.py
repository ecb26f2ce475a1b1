"""Installing the sandbox's programs into a cache outside the checkout."""

import asyncio
import functools
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import rattler
from filelock import FileLock

PACKAGES = [
    "kubernetes-server ==1.34.3",
    "kubernetes-client ==1.34.3",
    "etcd ==3.4.16",
    "prometheus ==2.34.0",
    "go-nocgo ==1.26.3",
    "zsh ==5.9",
    "fish ==4.6.0",
]
GO_SOURCES = Path(__file__).parent / "controllers"
CACHE = Path(
    os.environ.get("KSTALE_SANDBOX_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kstale-sandbox")
)


def _digest(parts):
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:12]


def _lock():
    CACHE.mkdir(parents=True, exist_ok=True)
    return FileLock(CACHE / "lock")


def conda_prefix(packages):
    prefix = CACHE / f"programs-{_digest(spec.encode() for spec in packages)}"

    async def install():
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=system)
        await rattler.install(
            records, prefix, cache_dir=CACHE / "packages", show_progress=sys.stderr.isatty()
        )

    with _lock():
        if not (prefix / "complete").exists():
            print(f"Installing {', '.join(packages)} into {CACHE}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(install())
            (prefix / "complete").touch()
    return prefix


@functools.cache
def program(name):
    return str(conda_prefix(PACKAGES) / "bin" / name)


@functools.cache
def controllers_program():
    sources = sorted(GO_SOURCES.iterdir())
    binary = CACHE / f"controllers-{_digest(path.read_bytes() for path in sources)}"
    go = program("go")
    with _lock():
        if not binary.exists():
            _build(go, binary)
    return str(binary)


def _build(go, binary):
    print("Building the sandbox's Go controllers (a few minutes, once)", file=sys.stderr)
    environment = {name: value for name, value in os.environ.items() if name != "GOROOT"} | {
        "GOPATH": str(CACHE / "go"),
        "GOCACHE": str(CACHE / "go-build"),
        "GOFLAGS": "-modcacherw -trimpath -buildvcs=false",
        "GOTOOLCHAIN": "local",
        "CGO_ENABLED": "0",
    }
    unfinished = binary.with_suffix(".partial")
    command = [go, "build", "-v", "-o", unfinished, "."]
    output = []
    with subprocess.Popen(
        command, cwd=GO_SOURCES, env=environment, stderr=subprocess.PIPE, text=True
    ) as build:
        for line in build.stderr:
            output.append(line)
            if len(output) % 100 == 0:
                print(f"  {len(output)} packages, now {line.strip()}", file=sys.stderr)
    if build.returncode:
        raise RuntimeError("the Go build failed:\n" + "".join(output[-30:]))
    unfinished.rename(binary)


if __name__ == "__main__":
    controllers_program()
