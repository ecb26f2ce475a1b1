"""Kills the sandbox's processes when its owner dies, even by SIGKILL.

The owner writes +PID and -PID lines. The pipe closes when it ends, however it ends.
"""

import contextlib
import os
import signal
import sys

running = set()
for line in sys.stdin:
    (running.add if line[0] == "+" else running.discard)(int(line[1:]))
for pid in running:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
