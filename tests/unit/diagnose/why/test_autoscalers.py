"""The rule for a HorizontalPodAutoscaler."""

import pytest

from tests.unit.diagnose.doctor.test_problems import app
from tests.unit.diagnose.why.asking import condition, root_of, why
from tests.unit.in_memory import ago, body, node

TARGET = body("Deployment", "web", spec={"replicas": 0})
ABLE, ACTIVE = condition("AbleToScale", "True"), condition("ScalingActive", "True")
METRICS = body(
    "APIService", "v1beta1.metrics.k8s.io", status={"conditions": [condition("Available", "True")]}
)


def autoscaler(*conditions, age=3600, **status):
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": reference, "minReplicas": 2, "maxReplicas": 5}
    status |= {"conditions": conditions}
    meta = {"creationTimestamp": ago(age)}
    return body("HorizontalPodAutoscaler", "scaler", meta=meta, spec=spec, status=status)


def without_metrics(message, age=7200):
    inactive = condition(
        "ScalingActive", "False", "FailedGetResourceMetric", age=age, message=message
    )
    return autoscaler(ABLE, inactive)


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        ([autoscaler(ABLE, ACTIVE, desiredReplicas=3)], ("settled",)),
        ([autoscaler(ABLE, condition("ScalingActive", "False", "ScalingDisabled"))], ("settled",)),
        ([autoscaler(condition("AbleToScale", "False"))], ("blocked", "CannotScale")),
        ([without_metrics("unable to fetch")], ("blocked", "MetricsMissing")),
        ([without_metrics("missing request for cpu"), METRICS], ("blocked", "CannotScale")),
        ([without_metrics("no metrics returned", 60), METRICS], ("progressing", "InProgress")),
        ([without_metrics("no metrics returned", 600), METRICS], ("blocked", "CannotScale")),
        ([autoscaler(age=10)], ("progressing", "InProgress")),
        ([autoscaler()], ("ignored", "ControllerUnknown")),
        ([autoscaler(currentReplicas=2)], ("unknown", "StatusUnclear")),
        ([autoscaler(ABLE, ACTIVE, desiredReplicas=1)], ("ignored", "ControllerUnknown")),
        ([autoscaler(ABLE, ACTIVE, desiredReplicas=9)], ("ignored", "ControllerUnknown")),
        ([autoscaler(ABLE, ACTIVE, desiredReplicas=9, age=10)], ("progressing", "InProgress")),
    ],
)
def test_an_autoscaler_is_judged_by_its_conditions(bodies, expected):
    assert why(*bodies, TARGET) == expected


def test_a_missing_target_is_the_cause():
    assert why(autoscaler(ABLE, ACTIVE)) == ("blocked", "ReferenceMissing")


@pytest.mark.parametrize(
    ("message", "is_named"),
    [
        ("missing request for cpu in container a of Pod other-1-0", True),
        ("missing request for cpu", True),
        ("missing request for cpu in container a of Pod web-1-0", False),
    ],
)
def test_another_workloads_pod_that_spoils_the_metrics_is_named(message, is_named):
    web, other = app("web", spec={"selector": {}}), app("other")
    headline = root_of(without_metrics(message), METRICS, *web, *other, node()).headline
    assert ("also matches another workload's pod/other-1-0" in headline) == is_named
