"""A seeded stream of the writes that a busy, healthy cluster sees."""

import contextlib
import random
import threading
import time

from tests.sandbox.api import ApiFailure
from tests.sandbox.processes import eventually
from tests.sandbox.shop import daemon_set, job, ready_node, report_readiness
from tests.sandbox.staging import name_of

_WRITES_A_SECOND = 25
_WRITERS = 8


class Churn:
    """Scaling, rollouts, evictions, Pods that flap or stay terminating, Jobs, and Nodes."""

    def __init__(self, shop, seed):
        self._shop, self._api, self._stage, self._seed = shop, shop.api, shop.stage, seed
        self._over, self._writes, self._failure = threading.Event(), [], None
        self._pods, self._jobs = [], []

    def __enter__(self):
        stage = self._stage
        self._deployments = [stage.workload("Deployment", f"app-{n}", 2) for n in range(5)]
        self._deployments.append(self._shop.web)
        self._shop.nodes += [ready_node(stage) for _ in range(2)]
        daemon_set(stage, "edge", nodeSelector={"edge": "yes"})
        self._threads = [threading.Thread(target=self._run, args=(n,)) for n in range(_WRITERS)]
        self._began = time.monotonic()
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.writes_a_second = len(self._writes) / (time.monotonic() - self._began)
        self._over.set()
        for thread in self._threads:
            thread.join()
        if self._failure:
            raise self._failure

    def wait_for_writes(self, number):
        wanted = len(self._writes) + number
        eventually(lambda: len(self._writes) >= wanted, f"{number} writes")

    def _run(self, number):
        chance = random.Random(f"{self._seed}/{number}")
        weights = {
            self._start_a_pod: 24,
            self._let_a_pod_go: 24,
            self._flap: 20,
            self._scale: 8,
            self._evict: 6,
            self._finish_a_pod: 3,
            self._roll_out: 2,
            self._replace_a_job: 2,
            self._relabel_a_node: 1,
        }
        try:
            while not self._over.is_set():
                # Only a write that the server took counts, so the rate is made up for the others.
                if len(self._writes) > (time.monotonic() - self._began) * _WRITES_A_SECOND:
                    self._over.wait(0.01)
                    continue
                if chance.random() < 0.1 or not self._pods:
                    self._pods = self._shop.pods()
                (write,) = chance.choices([*weights], [*weights.values()])
                with contextlib.suppress(ApiFailure, IndexError):
                    write(chance)
                    self._writes.append(write)
        except Exception as error:
            self._failure = error

    def _running(self):
        bound = (pod for pod in self._pods if pod["spec"].get("nodeName"))
        return [pod for pod in bound if pod["status"]["phase"] in ("Pending", "Running")]

    def _start_a_pod(self, chance):
        pending = [pod for pod in self._running() if pod["status"]["phase"] == "Pending"]
        report_readiness(self._api, chance.choice(pending), True)

    def _flap(self, chance):
        report_readiness(self._api, chance.choice(self._running()), chance.random() < 0.7)

    def _let_a_pod_go(self, chance):
        """Until then it stays terminating, as no kubelet ends it."""
        leaving = [pod for pod in self._pods if "deletionTimestamp" in pod["metadata"]]
        self._api.delete(chance.choice(leaving), gracePeriodSeconds=0)

    def _scale(self, chance):
        workload = chance.choice([*self._deployments, self._shop.db])
        self._api.patch(workload, {"spec": {"replicas": chance.randrange(5)}}, "/scale")

    def _roll_out(self, chance):
        template = {"metadata": {"annotations": {"rollout": str(chance.random())}}}
        workload = chance.choice([*self._deployments, self._shop.db, self._shop.agent])
        self._api.patch(workload, {"spec": {"template": template}})

    def _evict(self, chance):
        name = name_of(chance.choice(self._running()))
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        self._api.call(
            "POST", f"/api/v1/namespaces/{self._stage.name}/pods/{name}/eviction", eviction
        )

    def _finish_a_pod(self, chance):
        own = [pod for pod in self._running() if "job-name" in pod["metadata"]["labels"]]
        self._api.set_status(chance.choice(own), phase=chance.choice(["Succeeded", "Failed"]))

    def _replace_a_job(self, chance):
        self._jobs.append(job(self._stage, f"job-{chance.getrandbits(32):x}", parallelism=2))
        if len(self._jobs) > 4:
            self._api.delete(self._jobs.pop(0))

    def _relabel_a_node(self, chance):
        labels = {"edge": chance.choice(["yes", None])}
        self._api.patch(chance.choice(self._shop.nodes), {"metadata": {"labels": labels}})
