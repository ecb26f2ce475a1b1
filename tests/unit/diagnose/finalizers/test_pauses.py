"""A deletion that a pause holds, whatever the spec and status look like."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kstale.diagnose.finalizers.tracer import DeletionTracer
from tests.unit.controllers.parts import KEY, WIDGET
from tests.unit.in_memory import (
    body,
    find,
    stuck,
    view_of,
)

PAUSED = {"conditions": [{"type": "Paused", "status": "True"}]}
junk = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(0, 9)
    | st.sampled_from(["", "True", "Ready", "Paused"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                ["conditions", "type", "status", "message", "error", "kopf", "progress", "paused"]
            ),
            inner,
        )
    ),
)


@given(junk, junk)
def test_any_spec_and_status_can_be_explained(spec, status):
    view = view_of(stuck("Widget", "w", KEY, spec=spec, status=status))
    causes = DeletionTracer(view).explain(find(view, WIDGET)).causes
    assert causes[-1].reason == "ControllerNotVisible"
    assert causes[-1].message.startswith(f"finalizer {KEY}")


@pytest.mark.parametrize(
    ("bodies", "lift"),
    [
        (
            [stuck("Widget", "w", KEY, meta={"annotations": {"crossplane.io/paused": "true"}})],
            "annotate widget/w crossplane.io/paused-",
        ),
        (
            [stuck("Widget", "w", KEY, meta={"annotations": {"crossplane.io/paused": "false"}})],
            None,
        ),
        (
            [stuck("Widget", "w", KEY, meta={"labels": {"do_not_reconcile": "true"}})],
            "label widget/w do_not_reconcile-",
        ),
        ([stuck("Widget", "w", KEY, spec={"paused": True})], '{"spec":{"paused":false}}'),
        *(
            (
                [stuck("Widget", "w", KEY, meta={"annotations": {marker: "true"}}, status=PAUSED)],
                None,
            )
            for marker in ("autoscaling.keda.sh/paused", "strimzi.io/pause-reconciliation")
        ),
        ([stuck("Widget", "w", KEY, status=PAUSED)], "describe widget/w"),
        ([stuck("Deployment", "w", KEY, spec={"paused": True})], None),
        ([stuck("HelmRelease", "w", KEY, spec={"suspend": True})], None),
        (
            [
                stuck("Machine", "m", KEY, meta={"labels": {"cluster.x-k8s.io/cluster-name": "c"}}),
                body("Cluster", "c", spec={"paused": True}),
            ],
            "patch cluster/c",
        ),
    ],
)
def test_a_pause_is_named_with_what_lifts_it_and_no_removal_is_offered(bodies, lift):
    view = view_of(*bodies)
    causes = DeletionTracer(view).explain(find(view, bodies[0])).causes
    fixes = [command for cause in causes for command in cause.fix]
    assert [cause.reason == "Paused" for cause in causes] == ([True, False] if lift else [False])
    assert len(fixes) == 1 and (lift or "--patch") in fixes[0]
