"""Timing commands against their baselines."""

import statistics
import subprocess
import sys
import tempfile
from typing import NamedTuple

from tests.manual.generate import ROOT
from tests.sandbox.running import BIN

# A child inherits its parent's peak memory, so a small process stands between.
LAUNCHER = """import os, subprocess, sys, time
started = time.perf_counter()
child = subprocess.Popen(sys.argv[2:])
_, status, usage = os.wait4(child.pid, 0)
open(sys.argv[1], "w").write(f"{time.perf_counter() - started} {usage.ru_maxrss}")
sys.exit(os.waitstatus_to_exitcode(status))"""


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


def run(command, env, own_clock):
    with tempfile.NamedTemporaryFile("r") as figures:
        done = subprocess.run(
            [sys.executable, "-S", "-c", LAUNCHER, figures.name, *command],
            env=env,
            cwd=ROOT,
            stdout=subprocess.PIPE if own_clock else subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        is_kstale = any(str(word).endswith("/kstale") for word in command)
        # kstale exits 1 for the stuck objects, and 3 for the lag of the absent manager.
        if done.returncode not in ((0, 1, 3) if is_kstale else (0,)):
            raise RuntimeError(f"{command[:3]} exited {done.returncode}: {done.stderr[-500:]}")
        seconds, peak = map(float, figures.read().split())
    return Cost(
        float(done.stdout) if own_clock else seconds,
        peak / (2**20 if sys.platform == "darwin" else 2**10),
    )


def compare(env, rounds, baselines, commands, own_clock=False, before_each_round=lambda: None):
    """Runs them in turn, so that a noisy moment hits all alike."""
    everything = baselines | commands
    costs = {name: [] for name in everything}
    for _ in range(rounds):
        before_each_round()
        for name, command in everything.items():
            costs[name].append(run(command, env, own_clock))
    medians = {
        name: Cost(*map(statistics.median, zip(*runs, strict=True))) for name, runs in costs.items()
    }
    print()
    for name, cost in medians.items():
        ratios = [
            f"{cost.seconds / medians[b].seconds:.3f}x the time and "
            f"{cost.mebibytes / medians[b].mebibytes:.2f}x the memory of {b}"
            for b in baselines
            if name in commands
        ]
        print(
            f"{name:<38}{cost.seconds:8.3f} s {cost.mebibytes:6.0f} MiB  {'; '.join(ratios)}",
            flush=True,
        )


def kstale(*lines):
    return {line: [BIN / "kstale", *line.split()] for line in lines}
