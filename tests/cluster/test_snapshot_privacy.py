"""What the API server quotes of a refused Pod does not reach a snapshot."""

import gzip

from tests.cluster.reports import root
from tests.sandbox.faults import refusing_creates
from tests.sandbox.processes import eventually
from tests.sandbox.staging import CONTAINERS, template


def test_a_policys_denial_that_quotes_a_value_is_withheld(kstale, api, stage):
    containers = [CONTAINERS[0] | {"env": [{"name": "DB", "value": "hunter2"}]}]
    canary = {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": containers}}
    refusing_creates(stage, canary, "'no plain ' + object.spec.containers[0].env[0].value")
    spec = {
        "selector": {"matchLabels": {"app": "a"}},
        "template": template("a", containers=containers),
    }
    web = stage.make("apps/v1", "Deployment", "web", spec=spec)
    eventually(lambda: "hunter2" in str(api.get(web)["status"]))
    kstale("snapshot", "a.tar.gz", "-A")
    assert b"hunter2" not in gzip.decompress((kstale.home / "a.tar.gz").read_bytes())
    live, saved = (
        root(kstale.json("why", "deploy/web", "-n", stage.name, *source).items[0])
        for source in ((), ("--from", "a.tar.gz"))
    )
    assert live["reason"] == saved["reason"] == "PolicyDenied" and "withheld" in saved["message"]
