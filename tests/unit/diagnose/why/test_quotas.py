"""The rule for a ResourceQuota, and the workloads that one refuses."""

import pytest

from tests.sandbox.staging import owned_by
from tests.unit.diagnose.why.asking import (
    condition,
    event,
    root_of,
    why,
)
from tests.unit.in_memory import ago, body, node

REFUSAL = (
    'pods "db-0" is forbidden: exceeded quota: team, '
    "requested: requests.cpu=1, used: requests.cpu=2, limited: requests.cpu=2"
)
TEMPLATE = {"spec": {"containers": [{"resources": {"requests": {"cpu": "1"}}}]}}
DATABASE = body("StatefulSet", "db", spec={"replicas": 1, "template": TEMPLATE})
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


LOST_RACE = (
    'Operation cannot be fulfilled on resourcequotas "team": the object has been modified; '
    "please apply your changes to the latest version and try again"
)


def test_a_lost_race_for_a_quota_is_no_refusal():
    """Only a crowd of creates makes a controller say this, and it then tries again."""
    meta = {"ownerReferences": [owned_by(DATABASE, controller=True)], "creationTimestamp": ago(1)}
    starting = body("Pod", "db-0", meta=meta, spec={"nodeName": "worker"})
    db = DATABASE | {"spec": {"replicas": 2}, "status": {"replicas": 1}}
    root = root_of(db, starting, event(db, "FailedCreate", LOST_RACE), node())
    assert (root.reason, root.object.name) == ("InProgress", "db-0")

    failure = condition("ReplicaFailure", "True", "FailedCreate", age=1, message=LOST_RACE)
    web = body("ReplicaSet", "web", spec={"replicas": 1}, status={"conditions": [failure]})
    assert why(web) == ("progressing", "InProgress")


@pytest.mark.parametrize("homes", [[], ["other"]])
def test_the_advice_for_a_missing_account_says_if_its_rights_may_be_elsewhere(homes):
    said = 'pods "web-" is forbidden: serviceaccount "web" not found'
    failure = condition("ReplicaFailure", "True", "FailedCreate", message=said)
    status = {"observedGeneration": 1, "conditions": [failure]}
    replicas = body("ReplicaSet", "rs", meta={"generation": 1}, spec={"replicas": 1}, status=status)
    accounts = [body("ServiceAccount", "web", namespace=home) for home in homes]
    root = root_of(replicas, *accounts)
    assert root.fix == ("kubectl -n shop create serviceaccount web",)
    assert ("There is one in other" in root.advice) == bool(homes)
