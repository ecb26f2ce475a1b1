"""dask-kubernetes, on kopf: no Lease, no metrics, and no observed generation."""

import pytest

from tests.operators.holding import check_named, held
from tests.operators.objects import DASK, dask_cluster, dask_job
from tests.operators.published import start_dask
from tests.sandbox.pod_runner import set_phase
from tests.sandbox.processes import eventually
from tests.sandbox.staging import name_of, seconds_pass, unique
from tests.sandbox.workloads import pods_in

ONE_MORE_WORKER = {"spec": {"worker": {"replicas": 2}}}


@pytest.fixture(scope="module")
def dask(plane, stage):
    running = start_dask(plane)
    dask_cluster(stage, "bystander")
    dask_job(stage, "earlier")
    return running


@pytest.fixture
def cluster(dask, stage):
    return dask_cluster(stage, unique("cluster"))


def test_when_it_is_healthy_no_command_raises_an_alarm(kstale, cluster):
    label = f"daskcluster/{name_of(cluster)}"
    for words in (["wait", label], ["lag"], ["controllers"], ["doctor"], ["why", label]):
        result = kstale(*words)
        assert result.code == 0, result.text


def test_an_edit_of_a_cluster(kstale, api, dask, cluster):
    with held(kstale, dask, "daskclusters"):
        api.patch(cluster, ONE_MORE_WORKER)
        check_named(kstale, dask, "daskclusters", f"daskcluster/{name_of(cluster)}")


def test_a_new_cluster(kstale, stage, dask):
    with held(kstale, dask, "daskclusters"):
        dask_cluster(stage, "new", settled=False)
        check_named(kstale, dask, "daskclusters", "daskcluster/new")


def test_a_deletion_of_a_cluster(kstale, api, dask, cluster):
    with held(kstale, dask, "daskclusters"):
        api.delete(cluster)
        check_named(kstale, dask, "daskclusters", f"daskcluster/{name_of(cluster)}")


def test_an_edit_of_a_worker_group(kstale, api, stage, dask, cluster):
    metadata = {"namespace": stage.name, "name": f"{name_of(cluster)}-default"}
    with held(kstale, dask, "daskworkergroups"):
        api.patch(
            {"apiVersion": DASK, "kind": "DaskWorkerGroup", "metadata": metadata}, ONE_MORE_WORKER
        )
        check_named(kstale, dask, "daskworkergroups", f"daskworkergroup/{metadata['name']}")


def test_a_new_job(kstale, stage, dask):
    with held(kstale, dask, "daskjobs"):
        dask_job(stage, "new-job", settled=False)
        check_named(kstale, dask, "daskjobs", "daskjob/new-job")


def test_a_runner_that_succeeds(kstale, api, stage, dask):
    dask_job(stage, "short")
    with held(kstale, dask, "pods"):
        (runner,) = (pod for pod in pods_in(api, stage.name) if name_of(pod) == "short-runner")
        set_phase(api, runner, "Succeeded", is_ready=False)
        check_named(kstale, dask, "pods", "daskjob/short")


def test_the_service_of_a_new_cluster(kstale, stage, dask):
    with held(kstale, dask, "services"):
        dask_cluster(stage, "waits", settled=False)
        check_named(kstale, dask, "services", "daskcluster/waits")


def test_it_is_not_blamed_for_a_child_that_it_never_follows(kstale, api, stage, cluster):
    selector = f"dask.org/cluster-name={name_of(cluster)},dask.org/component=scheduler"
    (scheduler,) = eventually(lambda: pods_in(api, stage.name, selector))
    seconds_pass(2)
    set_phase(api, scheduler, is_ready=False)
    seconds_pass(6)
    assert kstale("lag").code == 0


def test_a_new_autoscaler(kstale, api, stage, dask):
    def autoscaler(name):
        # With a scheduler that is ready, the operator would try to reach it.
        dask_cluster(stage, name)
        return lambda: stage.make(
            DASK, "DaskAutoscaler", name, spec={"cluster": name, "minimum": 1, "maximum": 2}
        )

    first, second = autoscaler("unready-a"), autoscaler("unready-b")
    answered = first()
    eventually(lambda: api.get(answered)["metadata"].get("annotations"))
    with held(kstale, dask, "daskautoscalers"):
        second()
        check_named(kstale, dask, "daskautoscalers", "daskautoscaler/unready-b")
