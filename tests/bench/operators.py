"""`lag` on 200 custom types with 10,000 objects, which 20 operators have answered."""

from kstale.model.support.parallel import in_parallel
from tests.bench.measuring import compare, kstale
from tests.bench.peers import bare_loop, reads_of_lag, stored_types
from tests.sandbox.api import Api, ApiFailure
from tests.sandbox.operators import RBAC
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually
from tests.sandbox.running import Kstale, environment
from tests.sandbox.staging import Stage, allow, name_of, owned_by, template, timestamp

_TYPES, _NAMESPACES, _TYPES_OF_ONE_OPERATOR = 200, 50, 10


def with_operators(rounds):
    with ControlPlane(manager=False) as plane:
        fill_with_operators(plane)
        measure(plane, rounds)


def measure(plane, rounds):
    report = Kstale(plane.folder, plane.kubeconfig).json("lag").report
    rows = [row for row in report["items"] if row["source"].startswith("operator-")]
    compared = sum(row["compared"] for row in rows if row["group"].endswith("example.com"))
    print(
        f"\nlag compares {compared:,} objects, and has {len(report['findings'])} findings", end=""
    )
    env = environment(plane.folder, plane.kubeconfig)
    floor = {"bare loop for lag": bare_loop(plane, reads_of_lag(stored_types(plane)))}
    compare(env, rounds * 3, kstale("finalizers -A"), kstale("lag") | floor)


def fill_with_operators(plane):
    """The first type of each operator has a Deployment below each object."""
    home, stages = Stage(plane.api), [Stage(plane.api, f"team-{n}") for n in range(_NAMESPACES)]
    operator = Api(plane.url, plane.authority.certificate, plane.tokens["admin"])
    operator.agent = "manager"

    def fill_type(number):
        group, is_first = (
            f"g{number // _TYPES_OF_ONE_OPERATOR}.example.com",
            number % _TYPES_OF_ONE_OPERATOR == 0,
        )
        definition = home.definition(f"Kind{number}", group, status=True)
        if is_first:
            _install(home, f"operator-{number // _TYPES_OF_ONE_OPERATOR}", group)
        for stage in stages:
            made = eventually(
                lambda stage=stage: stage.custom(definition, "one", spec={"replicas": 1}),
                ignoring=ApiFailure,
            )
            ready = {
                "type": "Ready",
                "status": "True",
                "reason": "Done",
                "lastTransitionTime": timestamp(),
            }
            status = {"observedGeneration": 1, "conditions": [ready]}
            if is_first:
                _ready_deployment(
                    stage, f"child-{number}", owners=[owned_by(made, controller=True)]
                )
                status["readyReplicas"] = 1
            operator.set_status(made, **status)

    in_parallel(fill_type, range(_TYPES), workers=8)


def _install(home, name, group):
    account = home.make("v1", "ServiceAccount", name)
    role = home.cluster_role([allow("*", "* */status", group), allow("*", "deployments", "apps")])
    subject = {"kind": "ServiceAccount", "name": name_of(account), "namespace": home.name}
    reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name_of(role)}
    home.cluster_object(
        f"{RBAC}/v1", "ClusterRoleBinding", name, roleRef=reference, subjects=[subject]
    )
    _ready_deployment(home, name, account=name)


def _ready_deployment(stage, name, account="default", owners=()):
    """A Deployment with its ReplicaSet and Pod, by hand, as no controller-manager runs."""
    spec = {
        "selector": {"matchLabels": {"app": name}},
        "template": template(name, serviceAccountName=account),
    }
    counts = {"observedGeneration": 1, "replicas": 1, "readyReplicas": 1, "availableReplicas": 1}
    made = stage.make("apps/v1", "Deployment", name, spec=spec, owners=owners)
    stage.api.set_status(made, **counts)
    replicas = stage.make(
        "apps/v1", "ReplicaSet", name, spec=spec, owners=[owned_by(made, controller=True)]
    )
    stage.api.set_status(replicas, **counts)
    pod = stage.pod(name, spec={"nodeName": "worker"}, owners=[owned_by(replicas, controller=True)])
    stage.api.set_status(pod, phase="Running", conditions=[{"type": "Ready", "status": "True"}])
