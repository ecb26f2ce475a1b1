"""The shipped alerts under promtool, on the series that `doctor -o prometheus` really prints."""

import json
import subprocess

import pytest

from kstale.output.exposition import doctor_metrics
from tests.manual.generate import ROOT
from tests.sandbox.tools import program
from tests.unit.diagnose.doctor.test_recency import broken, ignored, report_on
from tests.unit.diagnose.why.kubelet import DAY, HOUR, MONTH
from tests.unit.in_memory import NOW, body

pytestmark = pytest.mark.usefixtures("fake_clock")
STEP, END = 60, DAY + 2 * HOUR
"""promtool's clock runs from 0, so `END` stands for the time of the report."""
TO_NOWHERE = {"defaultBackend": {"service": {"name": "gone"}}}
UNDATED = [body("Ingress", "site", spec=TO_NOWHERE)]


def series_of(bodies, spans):
    """A report's problems, as scraped during these spans of seconds before the end."""
    for line in doctor_metrics(report_on(*bodies), None).splitlines():
        name, _, value = line.rpartition(" ")
        if name.startswith("kstale_problem"):
            value = str(int(float(value)) - (NOW - END) * ("timestamp" in name))
            ages = range(END, -1, -STEP)
            seen = (any(last <= age <= first for first, last in spans) for age in ages)
            yield {
                "series": name,
                "values": " ".join(value if is_seen else "_" for is_seen in seen),
            }


CASES = {
    "a new outage": (broken("web", 900), [(900, 0)], ["critical"]),
    "one that is too young": (broken("web", 120), [(120, 0)], []),
    "one from a month ago, just after kstale was set up": (broken("web", MONTH), [(900, 0)], []),
    "one from a month ago": (broken("web", MONTH), [(END, 0)], ["info"]),
    "a new one beside it": ([*broken("web", 900), *broken("old", MONTH)], [(900, 0)], ["critical"]),
    "a known one": (ignored(broken("web", 900)), [(900, 0)], []),
    "a new one with no date": (UNDATED, [(900, 0)], ["critical"]),
    "one with no date that has lasted": (UNDATED, [(END, 0)], ["info"]),
    "one that came yesterday too": (UNDATED, [(DAY + 900, DAY - 900), (900, 0)], ["critical"]),
}


@pytest.mark.parametrize("case", CASES)
def test_only_a_new_problem_pages(case, tmp_path):
    bodies, spans, severities = CASES[case]
    firing = 'count by (severity) (ALERTS{alertstate="firing", alertname!="KstaleDataAbsent"})'
    expected = [{"labels": f'{{severity="{severity}"}}', "value": 1} for severity in severities]
    test = {
        "interval": f"{STEP}s",
        "input_series": list(series_of(bodies, spans)),
        "promql_expr_test": [{"expr": firing, "eval_time": f"{END}s", "exp_samples": expected}],
    }
    plan = {"rule_files": [str(ROOT / "deploy/alerts.yaml")], "tests": [test]}
    (tmp_path / "test.yaml").write_text(json.dumps(plan))
    words = [program("promtool"), "test", "rules", tmp_path / "test.yaml"]
    run = subprocess.run(words, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
