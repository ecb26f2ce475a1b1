"""Holding an operator's watch of one type, and checking what each command then says."""

import contextlib

from tests.sandbox.processes import eventually
from tests.sandbox.staging import seconds_pass

# Longer than the pause after which kro reconciles an object that is not ready yet.
_UNTIL_IDLE = 4


@contextlib.contextmanager
def held(kstale, operator, plural):
    """The watch is held inside. Before and after, no alarm may stand."""
    eventually(lambda: kstale("lag").code == 0, "a healthy start")
    seconds_pass(_UNTIL_IDLE)
    with operator.watches.holding(plural):
        yield
    eventually(lambda: kstale("lag").code == 0, "the end of the alarm")


def alarm(kstale):
    """The first report of `lag` that finds something stale."""
    return eventually(
        lambda: (result := kstale.json("lag")).code == 1 and result, "the alarm", timeout=40
    )


def check_named(kstale, operator, plural, waiting):
    """All five commands blame this operator's watch of this type. `waiting` is TYPE/NAME."""
    result = alarm(kstale)
    (finding,) = result.report["findings"]
    assert (finding["reason"], finding["component"]) == ("InformerStale", operator.workload), (
        finding
    )
    stale = [row for row in result.items if (row["status"], row["evidence"]) == ("stale", "status")]
    assert [(row["source"], row["resource"]) for row in stale] == [(operator.workload, plural)]
    assert result.report["next"][-1]["command"].endswith(f"restart deployment/{operator.workload}")

    runs = {
        "controllers": kstale.start("controllers", "-ojson"),
        "doctor": kstale.start("doctor", "-ojson"),
        "why": kstale.start("why", waiting, "-ojson"),
        "wait": kstale.start("wait", waiting, "--patience=1s", "--timeout=40s", "-ojson"),
    }
    answers = {name: kstale.finish(run) for name, run in runs.items()}
    assert {name: answer.code for name, answer in answers.items()} == dict.fromkeys(runs, 1)
    (row,) = (row for row in answers["controllers"].items if row["state"] != "running")
    assert (row["name"], row["state"], row["reason"]) == (
        operator.workload,
        "stale",
        "InformerStale",
    )
    problems = answers["doctor"].report["problems"]
    assert [problem["reason"] for problem in problems if problem["check"] == "lag"] == [
        "InformerStale"
    ]
    assert "ControllerSilent" not in [problem["reason"] for problem in problems]
    checks = {check["check"]: check["status"] for check in answers["doctor"].items}
    assert checks["lag"] == checks["controllers"] == "problem"
    assert '"InformerStale"' in answers["why"].out
    if answers["wait"].items[0]["state"] != "deleting":
        assert '"InformerStale"' in answers["wait"].out
    return finding
