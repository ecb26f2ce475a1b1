"""`doctor` for a collector, for a chat, and as a watch. The alerts run on the real Prometheus."""

import json
import re

import pytest
from markdown_it import MarkdownIt
from prometheus_client.parser import text_string_to_metric_families

from tests.manual.generate import ROOT
from tests.sandbox.fleet import fleet_kubeconfig
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually, free_port
from tests.sandbox.prometheus import Prometheus, job
from tests.sandbox.running import Kstale, read_until
from tests.sandbox.servers import Server
from tests.sandbox.staging import name_of, timestamp
from tests.sandbox.workloads import has_status, make_crash, make_ready, pods_of, running

QUICK = ("doctor", "--skip=lag,owners,finalizers")
METRICS = ("-o", "prometheus")


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as made:
        yield made


def series(text, name):
    families = text_string_to_metric_families(text)
    return [(s.labels, s.value) for family in families for s in family.samples if s.name == name]


def crashing(stage, worker):
    web = running(stage, "web", worker)
    (pod,) = pods_of(stage, "web")
    make_crash(stage.api, pod)
    has_status(stage.api, web, lambda status: not status.get("readyReplicas"))
    return pod


def test_a_cluster_that_cannot_be_reached_is_a_series(plane, kstale, stage, worker, tmp_path):
    crashing(stage, worker)
    nowhere = f"https://127.0.0.1:{free_port()}"
    for command in ("doctor", "lag"):
        result = kstale(command, *METRICS, "-s", nowhere)
        labels = {"context": "sandbox", "command": command}
        assert (result.code, series(result.out, "kstale_up")) == (3, [(labels, 0)])
    contexts = {"here": {"namespace": stage.name}, "gone": {"server": nowhere}}
    fleet = Kstale(tmp_path, fleet_kubeconfig(plane, contexts))(*QUICK, "--all-contexts", *METRICS)
    assert {k["context"]: v for k, v in series(fleet.out, "kstale_up")} == {"here": 1, "gone": 0}
    ((labels, _),) = series(fleet.out, "kstale_problem")
    assert [labels[key] for key in ("context", "reason", "kind", "name")] == [
        *("here", "Crashing", "Deployment", "web")
    ]


def test_the_number_of_series_is_bounded(kstale, stage):
    definition = stage.definition()
    for number in range(120):
        stage.custom(definition, f"w{number}", status={"phase": "Failed"})
    text = kstale(*QUICK, *METRICS).out
    assert len(series(text, "kstale_problem")) == 100
    assert sum(value for _, value in series(text, "kstale_problems")) == 120


def test_the_alerts_fire_for_a_problem_a_dead_manager_and_missing_data(
    plane, kstale, api, stage, worker, tmp_path
):
    rules = re.sub(r"for: \d+m\b", "for: 0s", (ROOT / "deploy/alerts.yaml").read_text())
    (tmp_path / "rules.yaml").write_text(rules)
    served = [""]

    def expect(text, *names):
        def firing():
            alerts = prometheus.query('ALERTS{alertstate="firing"}')
            return {each["metric"]["alertname"] for each in alerts} == set(names)

        served[0] = text
        eventually(firing, f"the alerts {names}")

    healthy = kstale(*QUICK, *METRICS).out
    crashing(stage, worker)
    broken = kstale(*QUICK, *METRICS).out
    with plane.manager_relay.stalled():
        lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
        lease["metadata"] = {"name": "kube-controller-manager", "namespace": "kube-system"}
        renewed = api.get(lease)["spec"]["renewTime"]
        api.patch(lease, {"spec": {"renewTime": timestamp(3600, micro=True)}})
        api.patch(stage.workload("Deployment", "unseen"), {"spec": {"replicas": 2}})
        leaderless = kstale("lag", "--threshold=500ms", *METRICS).out
        api.patch(lease, {"spec": {"renewTime": renewed}})
    with (
        Server(lambda exchange: exchange.reply(200, served[0])) as textfile,
        Prometheus(plane, job("node", textfile), rules=[tmp_path / "rules.yaml"]) as prometheus,
    ):
        expect("", "KstaleDataAbsent")
        expect(healthy)
        expect(broken, "KstaleOutage")
        expect(
            re.sub(r"(?m)^(kstale_doctor_timestamp\S+) .*", r"\1 1000", healthy), "KstaleDataOld"
        )
        unreachable = kstale(*QUICK, *METRICS, "-s", f"https://127.0.0.1:{free_port()}").out
        expect(unreachable, "KstaleCannotReachCluster")
        expect(leaderless, "KubeControllerHasNoLeader", "KubeCacheStalled")
        stalled = prometheus.query('ALERTS{alertname="KubeCacheStalled"}')
    assert "leases" not in {each["metric"]["resource"] for each in stalled}


def test_a_watch_tells_when_a_problem_begins_and_ends(plane, kstale, api, stage, worker):
    table, lines = kstale.start(*QUICK, "-w"), kstale.start(*QUICK, "-w", "-o", "json")
    try:
        read_until(table.stdout, lambda line: "Nothing is wrong" in line)
        assert json.loads(lines.stdout.readline())["problems"] == []
        pod = crashing(stage, worker)
        assert name_of(pod) in read_until(table.stdout, lambda line: "began" in line)
        assert json.loads(lines.stdout.readline())["began"][0]["reason"] == "Crashing"
        plane.stop_api_server()
        try:
            lost = read_until(table.stdout, lambda line: "connection" in line or "ended" in line)
        finally:
            plane.start_api_server()
        assert "unknown" in lost
        api.set_status(pod, containerStatuses=[])
        make_ready(api, pod)
        read_until(table.stdout, lambda line: "ended" in line and name_of(pod) in line)
    finally:
        for child in (table, lines):
            child.kill()
            child.communicate()


def test_text_from_the_cluster_stays_text_in_markdown(kstale, stage):
    hostile = "` ``` ![i](http://a.test/i) <b>@here</b> http://a.test\n```\n# [l](x) `` @all"
    definition = stage.definition()
    stage.custom(definition, "w", status={"error": hostile})
    for words in (QUICK, ("why", f"{name_of(definition)}/w")):
        result = kstale(*words, "-o", "markdown")
        blocks = MarkdownIt().parse(result.out)
        inline = [token for block in blocks for token in block.children or ()]
        outside = "".join(token.content for token in inline if token.type == "text")
        assert result.code == 1 and "a.test" in result.out and "sandbox" in result.out
        assert not re.search("a.test|@|[<`]", outside)
        assert not {token.type for token in [*blocks, *inline]} & {
            "link_open",
            "image",
            "html_inline",
        }
        assert any(
            block.info == "sh" and block.content.startswith("ku" if "why" in words else "kstale")
            for block in blocks
        )
