"""Installing kstale into Windows Python, and running it under Wine."""

import shutil
import subprocess

from tests.manual.generate import ROOT
from tests.sandbox.running import BIN, Kstale
from tests.sandbox.tools import conda_prefix

# Python 3.12 asks Windows for its version in a way that Wine 8.0 does not implement.
_PYTHON = "3.11"
# Windows 10 has this function, which BoringSSL needs, and Debian 12's Wine 8.0 does not.
_MISSING_EXPORT = "EXPORTS\nProcessPrng = advapi32.SystemFunction036\n"


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


class Wine:
    """A new Windows machine in `folder`, with kstale installed from wheels."""

    def __init__(self, folder):
        if not shutil.which("wine"):
            raise RuntimeError("wine is not on the PATH. On Debian: apt install wine wine64")
        self.drive, self._packages = folder / "wine", folder / "packages"
        self.python = conda_prefix([f"python ={_PYTHON}"], "win-64") / "python.exe"
        self.env = {
            "WINEPREFIX": str(self.drive),
            "WINEDEBUG": "-all",
            # Or Wine would offer to download .NET and a browser, and hang in its debugger.
            "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=",
            "PYTHONPATH": windows_path(self._packages),
        }
        target = ["--python-platform=windows", f"--python-version={_PYTHON}", "--target"]
        install = [BIN / "uv", "pip", "install", "--quiet", *target]
        subprocess.run([*install, self._packages, ROOT, "--reinstall-package=kstale"], check=True)
        # Start Windows' services now. If kstale's first run did, they would hold its pipes open.
        self.drive.mkdir()
        self._call("wineserver", "--persistent")
        self._call("wine", "wineboot", "--init")
        self._add_missing_library(folder)

    def close(self):
        self._call("wineserver", "--kill")

    def _call(self, *command):
        env, quiet = self.env | {"PATH": "/usr/bin:/bin"}, subprocess.DEVNULL
        subprocess.run(command, env=env, check=True, stdin=quiet, stdout=quiet, stderr=quiet)

    def _add_missing_library(self, folder):
        library = self.drive / "drive_c/windows/system32/bcryptprimitives.dll"
        if not library.exists():
            (exports := folder / "exports.def").write_text(_MISSING_EXPORT)
            subprocess.run(
                ["ld", "-mi386pep", "--shared", "-e0", exports, "-o", library], check=True
            )


class KstaleOnWindows(Kstale):
    def __init__(self, wine, home, kubeconfig):
        super().__init__(home)
        self._command = ["wine", wine.python, "-m", "kstale"]
        del self.env["XDG_STATE_HOME"]
        self.env |= wine.env | {"KUBECONFIG": windows_path(kubeconfig)}

    def start(self, *words, env=None, command=None, stdin=None):
        return super().start(*words, env=env, command=self._command, stdin=stdin)
