"""Reading the JSON of reports."""

from pathlib import Path

from tests.sandbox.processes import eventually

PATCH = ("finalizers", "--older-than=0s", "--patch")
PATIENT = "--threshold=1m"
"""For a run that expects health, which a busy machine must not turn into lag."""


def chains(node):
    """Each path of reasons from here down to a root."""
    below = [chain for cause in node["causes"] for chain in chains(cause)] or [()]
    return [(node["reason"], *chain) for chain in below] if "reason" in node else below


def root(node):
    return root(node["causes"][0]) if node["causes"] else node


def roots(node):
    return [end for cause in node["causes"] for end in roots(cause)] if node["causes"] else [node]


def why(kstale, name, *flags):
    """Once the controllers have done what they can."""
    results = []

    def decided():
        results.append(kstale.json("why", name, *flags))
        return results[-1].items[0]["state"] != "progressing"

    eventually(decided, f"{name} to stop progressing")
    return results[-1]


def results(result):
    return {item["object"]["name"]: item["result"] for item in result.items}


def patched(kstale, *words):
    return results(kstale.json("finalizers", *words, "--patch", "--yes"))


def verdict(result):
    """The exit code of `why`, its state, and the reason at the root of its chain."""
    (item,) = result.items
    return result.code, item["state"], root(item).get("reason")


def all_risks(result):
    return {(r["reason"], r["object"]["kind"], r["object"]["name"]) for r in result.report["risks"]}


def risks(result):
    """All but the warning that every operator's finalizer gets."""
    return {each for each in all_risks(result) if each[0] != "ExternalUnknown"}


def named_in(result, field):
    """The kind and name of each entry of one of a report's lists."""
    return {(each["object"]["kind"], each["object"]["name"]) for each in result.report[field]}


def run_of(result):
    return Path(result.report["journal"]).parent.name


def waves(result):
    """The kinds in each."""
    return [sorted({each["kind"] for each in wave}) for wave in result.report["waves"]]


def findings(result):
    return [(each["reason"], each["component"]) for each in result.report["findings"]]


def stale_rows(result):
    stale = (row for row in result.items if row["status"] == "stale")
    return {(row["name"], row["resource"], row["reason"]) for row in stale}


def await_state(kstale, served, state, timeout=60):
    """Wait until `controllers` gives this state to the controller of a type."""

    def has_it():
        return kstale.json("controllers", served).items[0]["state"] == state

    eventually(has_it, f"the controller of {served} to be {state}", timeout)


def only_finding(result):
    (finding,) = result.report["findings"]
    assert result.code == 1
    return finding


def ending(result):
    """The exit code of `wait`, its result, and the reason at the root of each chain."""
    reasons = [root(item)["reason"] for item in result.items if item["causes"]]
    return result.code, result.report["result"], *reasons
