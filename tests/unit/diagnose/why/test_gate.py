"""What `wait` passes and fails, on a cluster in memory that changes as the clock moves."""

import json

import msgspec
import pytest

from kstale.diagnose.causes.live import LiveQuestions
from kstale.diagnose.why.applied import Manifest
from kstale.diagnose.why.explanation import explain
from kstale.diagnose.why.releases import unfinished_release
from kstale.diagnose.why.waiting import Limits, Wait
from kstale.model.gaps import Gap
from kstale.model.helm import Release
from kstale.model.reports.why import Result
from kstale.model.support.clock import clock
from kstale.output.page import Page
from kstale.output.why import show_wait
from tests.sandbox.staging import owned_by
from tests.unit.diagnose.why import kubelet
from tests.unit.diagnose.why.asking import condition, event, report_about, why
from tests.unit.diagnose.why.kubelet import DAY, HOUR, container, ended, runs
from tests.unit.in_memory import NOW, THRESHOLD, ago, body, find, node, view_of


class Readings:
    """`cluster` returns the objects, given the seconds since the wait began."""

    def __init__(self, cluster):
        self._cluster = cluster

    def view(self):
        return view_of(*self._cluster(clock.monotonic()), node(), now=NOW + clock.monotonic())

    def readings(self, until):
        while clock.monotonic() <= until:
            yield self.view()
            clock.sleep(1)
        yield self.view()

    def forget(self):
        pass

    def last_state_of(self, _deleted):
        return None


def wait_for(cluster, *, timeout=300, patience=60, soak=0, manifest=None):
    """Wait for the first object."""
    watched = Readings(cluster if callable(cluster) else lambda _: cluster)
    target = find(watched.view(), (cluster(0) if callable(cluster) else cluster)[0])
    manifests = {target.uid: Manifest("v2.yaml, line 1", manifest)} if manifest else {}
    limits = Limits(timeout, patience, THRESHOLD, soak)
    wait = Wait([target], limits, LiveQuestions(), 0, manifests)
    return wait.run(watched, watched.view, lambda *_: None)


def ending(report):
    return report.result, *(root.reason for item in report.items for root in item.roots.values())


def text_of(report):
    page = Page()
    show_wait(page, report)
    return page.plain()


# CronJobs


def template(image="r.test/app:1", **fields):
    return {"template": {"spec": {"containers": [{"name": "app", "image": image, **fields}]}}}


def cron_job(job_spec, edited=DAY, status=None, **spec):
    write = {"manager": "helm", "time": ago(edited), "fieldsV1": {"f:spec": {}}}
    meta = {"generation": 2, "creationTimestamp": ago(9 * DAY), "managedFields": [write]}
    spec = {"schedule": "0 0 1 6 *", "jobTemplate": {"spec": job_spec}} | spec
    return body("CronJob", "report", meta=meta, spec=spec, status=status or {})


def with_a_failed_run(made):
    failed = condition("Failed", "True", "BackoffLimitExceeded", age=500)
    meta = {"creationTimestamp": ago(600), "ownerReferences": [owned_by(made, controller=True)]}
    status = {"conditions": [failed], "failed": 1}
    return [made, body("Job", "report-1", meta=meta, spec=template(), status=status)]


def settings(edited):
    write = {"manager": "helm", "time": ago(edited), "fieldsV1": {"f:data": {}}}
    return body(
        "ConfigMap", "app", meta={"creationTimestamp": ago(9 * DAY), "managedFields": [write]}
    )


READS_SETTINGS = template(envFrom=[{"configMapRef": {"name": "app"}}])
NEEDS_A_SECRET = template(envFrom=[{"secretRef": {"name": "token"}}])
CRON_JOBS = {
    "its last run failed": (with_a_failed_run(cron_job(template())), "JobFailed"),
    "the fix has been deployed": (with_a_failed_run(cron_job(template("r.test/app:2"), 30)), None),
    "only its schedule has changed since": (
        with_a_failed_run(cron_job(template(), 30)),
        "JobFailed",
    ),
    "its ConfigMap has been mended": (
        [*with_a_failed_run(cron_job(READS_SETTINGS)), settings(30)],
        None,
    ),
    "its ConfigMap is as it was": (
        [*with_a_failed_run(cron_job(READS_SETTINGS)), settings(DAY)],
        "JobFailed",
    ),
    "its Secret is missing": ([cron_job(NEEDS_A_SECRET)], "ReferenceMissing"),
    "its Secret is there": ([cron_job(NEEDS_A_SECRET), body("Secret", "token")], None),
    "an optional Secret is missing": (
        [cron_job(template(envFrom=[{"secretRef": {"name": "token", "optional": True}}]))],
        None,
    ),
}


@pytest.mark.parametrize("case", CRON_JOBS)
def test_a_cron_job_is_judged_by_its_present_template(case):
    bodies, reason = CRON_JOBS[case]
    assert why(*bodies) == (("blocked", reason) if reason else ("settled",))
    assert ending(wait_for(bodies)) == (("failed", reason) if reason else ("settled",))


def test_a_failure_from_before_the_fix_is_a_note():
    (note,) = report_about(*CRON_JOBS["the fix has been deployed"][0]).notes
    assert "job/report-1 failed" in note


def test_a_suspended_cron_job_passes_and_is_named():
    report = wait_for([cron_job(NEEDS_A_SECRET, suspend=True)])
    assert ending(report) == ("settled",) and "cronjob/report is suspended" in text_of(report)


def test_a_claim_that_only_a_cron_job_mounts_passes():
    spec, status = {"storageClassName": "late"}, {"phase": "Pending"}
    late = body("StorageClass", "late", volumeBindingMode="WaitForFirstConsumer")
    claim = body("PersistentVolumeClaim", "data", spec=spec, status=status)
    assert ending(wait_for([claim, late])) == ("settled",)


# A manifest that was never applied


def deployed(live, record=None, manager="kubectl-client-side-apply"):
    site = kubelet.deployment(kubelet.healthy(), **live)
    metadata = site[0]["metadata"]
    metadata["managedFields"] = [{"manager": manager, "time": ago(DAY), "fieldsV1": {"f:spec": {}}}]
    if record:
        key = "kubectl.kubernetes.io/last-applied-configuration"
        metadata["annotations"] = {key: json.dumps({"spec": record})}
    return site


def with_env(value, **fields):
    return template(env=[{"name": "TOKEN", "value": value}], **fields)


def with_cpu(amount):
    return template(resources={"limits": {"cpu": amount}})


MANIFESTS = {
    "another tag": (template("r.test/app:2"), deployed(template()), "the tag 1, and not 2"),
    "another value": (with_env("new"), deployed(with_env("old"), with_env("old")), "env[TOKEN]"),
    "a field that it drops": (template(), deployed(with_env("old"), with_env("old")), "env[TOKEN]"),
    "a rollback since": (
        template("r.test/app:2"),
        deployed(template(), template("r.test/app:2")),
        "not 2",
    ),
    "the same": (with_env("old"), deployed(with_env("old"), with_env("old")), None),
    "a mirror and a digest": (template(), deployed(template("mirror:5000/app:1@sha256:ab")), None),
    "a digest alone": (template(), deployed(template("r.test/app@sha256:ab")), None),
    "a placeholder": (template("r.test/app:${TAG}"), deployed(template(), template()), None),
    "another digest": (
        template("r.test/app@sha256:bb"),
        deployed(template("r.test/app@sha256:aa")),
        "not sha256:bb",
    ),
    "a key that may be a boolean": ({True: "a", "y": "b"}, deployed({}, {"true": "b"}), None),
    "a quantity that the server rewrote": (
        with_cpu(0.5),
        deployed(with_cpu("500m"), with_cpu(0.5)),
        None,
    ),
    "an autoscaler's replicas": ({"replicas": 5}, deployed({}, {"replicas": 5}), None),
    "an old record": (with_env("new"), deployed(with_env("new"), with_cpu(1), "helm"), None),
    "no record": (with_env("new"), deployed(with_env("old")), None),
}


@pytest.mark.parametrize("case", MANIFESTS)
def test_a_manifest_must_have_been_applied(case):
    wanted, site, evidence = MANIFESTS[case]
    report = wait_for(site, manifest={"spec": wanted})
    assert ending(report) == (("failed", "NotApplied") if evidence else ("settled",))
    assert (evidence or "") in text_of(report) and report.waited_seconds == 0
    assert "old" not in text_of(report).split() and "new" not in text_of(report).split()


# Pods that do not stay well


def crashing_after(seconds):
    def cluster(elapsed):
        state = container(runs(1), ready=True)
        if elapsed >= seconds:
            state = container(runs(-seconds), ended(-seconds, seconds), restarts=1, ready=True)
        return kubelet.deployment(kubelet.pod(state, age=2))

    return cluster


def test_a_crash_soon_after_it_is_ready_fails_only_a_soak(fake_clock):
    assert ending(wait_for(crashing_after(12))) == ("settled",)
    report = wait_for(crashing_after(12), soak=30)
    assert (*ending(report), report.waited_seconds) == ("failed", "Restarted", 12)


def test_a_soak_outlasts_the_timeout_and_forgives_earlier_restarts():
    report = wait_for(crashing_after(0), timeout=10, soak=30)
    assert (*ending(report), report.waited_seconds) == ("settled", 30)


def test_an_outage_with_no_restart_fails_a_soak():
    def cluster(elapsed):
        state = container(runs(HOUR), ready=not 10 <= elapsed < 50)
        return kubelet.deployment(kubelet.pod(state, since=-10))

    assert ending(wait_for(cluster, soak=60)) == ("failed", "NotReady")


def test_a_cron_job_may_run_during_a_soak():
    def cluster(elapsed):
        made = cron_job(template())
        meta = {"creationTimestamp": ago(-10), "ownerReferences": [owned_by(made, controller=True)]}
        job = body("Job", "run", meta=meta, spec=template(), status={"active": 1, "ready": 1})
        task = kubelet.healthy(age=-10)
        task["metadata"]["ownerReferences"] = [owned_by(job, controller=True)]
        return [made, job, task] if elapsed >= 10 else [made]

    report = wait_for(cluster, soak=30)
    assert (*ending(report), report.waited_seconds) == ("settled", 30)


def test_a_soak_begins_again_when_more_pods_are_started():
    def cluster(elapsed):
        more = kubelet.pod(container(runs(-10), ready=elapsed >= 15), name="q", age=-10)
        return kubelet.deployment(kubelet.healthy(), *([more] if elapsed >= 10 else []))

    report = wait_for(cluster, soak=30)
    assert (*ending(report), report.waited_seconds) == ("settled", 45)


@pytest.mark.parametrize(
    ("answer", "result", "after"),
    [
        ("HTTP probe failed with statuscode: 404", "failed", 151),
        ("HTTP probe failed with statuscode: 503", "timeout", 301),
        ("connection refused", "timeout", 301),
    ],
)
def test_a_probe_that_is_rejected_gets_only_its_own_allowance(answer, result, after):
    starting = kubelet.pod(container(runs(0), readinessProbe={"httpGet": {}}), age=0)
    said = event(starting, "Unhealthy", f"Readiness probe failed: {answer}", age=0)
    report = wait_for([*kubelet.deployment(starting), said])
    assert (report.result, report.waited_seconds) == (result, after)


def test_settled_objects_beside_a_gap_are_not_counted_as_if_that_were_the_doubt():
    report = wait_for(kubelet.deployment(kubelet.healthy()))
    report.gaps, report.result = [Gap("secrets", "shop", "Forbidden", "no")], Result.UNKNOWN
    assert text_of(report).splitlines() == [
        "Could not tell after 1s: not all could be read",
        "",
        "You may not read secrets; --ignore-forbidden accepts that.",
    ]


# Helm


def release_answer(status, age, *others, phase=None):
    record = body("Secret", "sh.helm.release.v1.shop.v2", meta={"creationTimestamp": ago(age)})
    hook = {"name": "migrate", "kind": "Job", "events": ["pre-install", "pre-upgrade"]}
    hooks = [hook | {"last_run": {"phase": phase}}] if phase else []
    content = {"name": "shop", "version": 2, "info": {"status": status}, "hooks": hooks}
    view = view_of(record, node(), *others)

    def explain_hook(job):
        return explain(view, [job], THRESHOLD, LiveQuestions()).items

    release = msgspec.convert(content, Release)
    return unfinished_release(view, find(view, record), release, explain_hook)


@pytest.mark.parametrize(
    ("status", "age", "state"),
    [
        ("failed", 5, "blocked"),
        ("pending-upgrade", 5, "progressing"),
        ("pending-upgrade", HOUR, "blocked"),
    ],
)
def test_a_release_that_helm_has_not_finished(status, age, state):
    assert release_answer(status, age).state == state
    assert release_answer("deployed", age) is None


def test_a_failed_hook_is_named_with_its_cause():
    failed = condition("Failed", "True", "BackoffLimitExceeded", age=5)
    job = body("Job", "migrate", spec={}, status={"conditions": [failed], "failed": 1})
    answer = release_answer("failed", 60, job, phase="Failed")
    assert answer.causes[0].headline == "revision 2 has failed at its pre-upgrade hook job/migrate"
    assert [(root.reason, root.object.name) for root in answer.roots.values()] == [
        ("JobFailed", "migrate")
    ]
    (gone,) = release_answer("failed", 60, phase="Failed").causes
    assert (gone.object.label, gone.object.uid) == ("job/migrate", None)
