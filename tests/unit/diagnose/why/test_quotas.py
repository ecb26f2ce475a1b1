"""The rule for a ResourceQuota, and the workloads that one refuses."""

import pytest

from tests.unit.diagnose.why.asking import event, why
from tests.unit.in_memory import body

REFUSAL = (
    'pods "db-0" is forbidden: exceeded quota: team, '
    "requested: requests.cpu=1, used: requests.cpu=2, limited: requests.cpu=2"
)
DATABASE = body("StatefulSet", "db", spec={"replicas": 1})
REFUSED = [DATABASE, event(DATABASE, "FailedCreate", REFUSAL)]


def quota(used, hard="2"):
    limits = {"requests.cpu": hard}
    status = {"hard": limits, "used": {"requests.cpu": used}}
    return body("ResourceQuota", "team", spec={"hard": limits}, status=status)


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        ([quota("1")], ("settled",)),
        ([quota("2")], ("settled",)),
        ([quota("2"), *REFUSED], ("blocked", "QuotaExceeded")),
        ([quota("1500m"), *REFUSED], ("blocked", "QuotaExceeded")),
        ([quota("2", hard="3"), *REFUSED], ("settled",)),
        ([*REFUSED, quota("2")], ("blocked", "QuotaExceeded")),
        ([*REFUSED, quota("1")], ("progressing", "InProgress")),
        (REFUSED, ("progressing", "InProgress")),
    ],
)
def test_a_quota_is_at_fault_only_while_it_refuses_something(bodies, expected):
    assert why(*bodies) == expected
