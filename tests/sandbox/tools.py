"""Installing the sandbox's programs into a cache outside the checkout."""

import functools
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

# In groups, so that the demo can start before the rest has arrived.
_CONTROL_PLANE = ["kubernetes-server ==1.34.3", "etcd ==3.4.16"]
_GO = ["go-nocgo ==1.26.3"]
_OTHERS = ["kubernetes-client ==1.34.3", "prometheus ==2.34.0", "zsh ==5.9", "fish ==4.6.0"]
_HELMS = {"helm": ["kubernetes-helm ==4.2.0"], "helm3": ["kubernetes-helm ==3.15.1"]}
_CONTROL_PLANE_PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")

LATEST_VERSION = "v1.37.2"
LATEST = os.environ.get("KSTALE_SANDBOX_RELEASE") == "latest"
"""Whether the sandbox runs the control plane that is built from latest/go.mod."""
CACHE = Path(
    os.environ.get("KSTALE_SANDBOX_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kstale-sandbox")
)


def _digest(parts):
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:12]


def _lock(path):
    CACHE.mkdir(parents=True, exist_ok=True)
    return FileLock(f"{path}.lock")


def conda_prefix(packages, platform=""):
    """The folder with these packages, built for this machine or for `platform`."""
    prefix = CACHE / f"programs{platform}-{_digest(spec.encode() for spec in packages)}"
    with _lock(prefix):
        if not (prefix / "complete").exists():
            print(f"Installing {', '.join(packages)} into {CACHE}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            installer = [sys.executable, "-P", Path(__file__).with_name("conda.py")]
            subprocess.run(
                [*installer, prefix, CACHE / "packages", platform, *packages], check=True
            )
            (prefix / "complete").touch()
    return prefix


def _from_debian(package, name):
    """One program of a Debian package, which is unpacked into the cache and not installed."""
    folder = CACHE / f"debian-{package}"
    with _lock(folder):
        if not (folder / "complete").exists():
            print(f"Fetching Debian's {package} into {CACHE}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            (folder / "lists/partial").mkdir(parents=True)
            apt = [
                "apt-get",
                "-qq",
                f"-oDir::State::Lists={folder}/lists",
                f"-oDir::Cache={folder}",
            ]
            apt.append("-oAPT::Sandbox::User=root")
            subprocess.run([*apt, "update"], check=True)
            subprocess.run([*apt, "download", package], check=True, cwd=folder)
            subprocess.run(["dpkg-deb", "--extract", *folder.glob("*.deb"), folder], check=True)
            (folder / "complete").touch()
    return str(folder / "usr/bin" / name)


@functools.cache
def program(name):
    if name == "promtool":
        # conda-forge's Prometheus lacks it.
        return shutil.which(name) or _from_debian("prometheus", name)
    if name == "helm4.3":
        folder = _built("helm", "Helm 4.3.3 (a few minutes)", ["-ldflags=-s -w", "tool"])
        return str(folder / "helm")
    if name in _HELMS:
        return str(conda_prefix(_HELMS[name]) / "bin" / "helm")
    if name not in _CONTROL_PLANE_PROGRAMS:
        return str(conda_prefix(_GO if name == "go" else _OTHERS) / "bin" / name)
    if LATEST:
        # Go names a program after the last part of its path, which for etcd is "server".
        return str(latest_programs() / ("server" if name == "etcd" else name))
    return str(conda_prefix(_CONTROL_PLANE) / "bin" / name)


@functools.cache
def controllers_program():
    return str(
        _built("controllers", "the sandbox's Go controllers (a few minutes)", ["."]) / "controllers"
    )


@functools.cache
def operator_program():
    return str(
        _built("manager", "a controller-runtime operator (a minute or two)", ["."]) / "manager"
    )


@functools.cache
def kro_program():
    return str(
        _built("kro", "kro 0.9.4 (several minutes)", ["-ldflags=-s -w", "tool"]) / "controller"
    )


@functools.cache
def kro_chart():
    """The chart that is published in kro's Go module."""
    kro_program()
    return CACHE / "go/pkg/mod/github.com/kubernetes-sigs/kro@v0.9.4/helm"


@functools.cache
def python_prefix(*packages):
    """A virtual environment with these packages, apart from kstale's own."""
    prefix = CACHE / f"python-{_digest(spec.encode() for spec in packages)}"
    uv = Path(sys.executable).with_name("uv")
    with _lock(prefix):
        if not (prefix / "complete").exists():
            print(f"Installing {', '.join(packages)} into {CACHE}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, prefix], check=True)
            subprocess.run([uv, "pip", "install", "--quiet", "-p", prefix, *packages], check=True)
            (prefix / "complete").touch()
    return prefix


@functools.cache
def latest_programs():
    major, minor, _ = LATEST_VERSION.removeprefix("v").split(".")
    version = {"gitVersion": LATEST_VERSION, "gitMajor": major, "gitMinor": minor}
    flags = " ".join(f"-X k8s.io/component-base/version.{k}={v}" for k, v in version.items())
    title = f"Kubernetes {LATEST_VERSION} and etcd (about 15 minutes on two cores)"
    return _built("latest", title, [f"-ldflags=-s -w {flags}", "tool"])


def _built(module, title, arguments):
    """The folder with a Go module's programs, built once for each state of its sources."""
    sources = Path(__file__).parent / module
    parts = [
        *(path.read_bytes() for path in sorted(sources.iterdir())),
        *map(str.encode, arguments),
    ]
    folder = CACHE / f"built-{module}-{_digest(parts)}"
    with _lock(folder):
        if not folder.exists():
            print(f"Building {title}, once", file=sys.stderr)
            unfinished = folder.with_suffix(".partial")
            _go_build(sources, ["-o", f"{unfinished}/", *arguments])
            unfinished.rename(folder)
    return folder


def _go_build(sources, arguments):
    environment = {name: value for name, value in os.environ.items() if name != "GOROOT"} | {
        "GOPATH": str(CACHE / "go"),
        "GOCACHE": str(CACHE / "go-build"),
        "GOFLAGS": "-modcacherw -trimpath -buildvcs=false",
        "GOTOOLCHAIN": "local",
        "CGO_ENABLED": "0",
    }
    command, output = [program("go"), "build", "-v", *arguments], []
    with subprocess.Popen(
        command, cwd=sources, env=environment, stderr=subprocess.PIPE, text=True
    ) as build:
        for line in build.stderr:
            output.append(line)
            if len(output) % 100 == 0:
                print(f"  {len(output)} packages, now {line.strip()}", file=sys.stderr)
    if build.returncode:
        raise RuntimeError("the Go build failed:\n" + "".join(output[-30:]))


if __name__ == "__main__":
    controllers_program()
    if "--demo" not in sys.argv:
        operator_program()
        for name in ("kubectl", "promtool", "helm4.3", *_HELMS):
            program(name)
    if "--operators" in sys.argv:
        kro_program()
    program("kube-apiserver")
