"""An operator of Widgets, with parents and children whose timestamps tell a story.

Every time is a number of seconds before now.
"""

import json

from kstale.model import apply_sets
from kstale.model.objects import LAST_HANDLED
from tests.sandbox.staging import allow, owned_by
from tests.unit.controllers import parts
from tests.unit.controllers.parts import wrote
from tests.unit.in_memory import WIDGETS, ago, body, node

BORN = 3000


def installation(children="*", own="list watch patch", types=parts.WRITES, started=9000):
    """`children` and `own` are the verbs that it has on those types."""
    role, binding = parts.bound("a")
    role["rules"] = [
        allow(own, types, "acme.io"),
        allow(children, "pods deployments configmaps services", ",apps"),
    ]
    lease = parts.lease("op", 1)
    lease["spec"] |= {"acquireTime": ago(started), "leaseDurationSeconds": 600}
    homes = [body("Namespace", name) for name in ("ops", "kube-system")]
    return [*homes, node(), role, binding, parts.deployment("op", "a"), lease]


def condition(kind, is_true, age, message=""):
    return {
        "type": kind,
        "status": str(is_true),
        "lastTransitionTime": ago(age),
        "message": message,
    }


def parent(name, written, is_ready=True, born=BORN, edited=None, says="", **status):
    """A Widget whose status was last written so long ago. With `edited`, it has seen that edit."""
    generation = 2 if edited else 1
    status |= {"observedGeneration": generation}
    status["conditions"] = [condition("Ready", is_ready, written, says)]
    writes = wrote("kubectl", edited or born, "spec"), wrote("op", written, "status.conditions")
    return parts.widget(
        name, *writes, generation=generation, status=status, creationTimestamp=ago(born)
    )


def new(name, age, **fields):
    made = parts.widget(name, wrote("kubectl", age, "spec"), creationTimestamp=ago(age))
    return made | {"metadata": made["metadata"] | fields.pop("meta", {})} | fields


def edited(name, age):
    made = parent(name, BORN, edited=age)
    made["status"]["observedGeneration"] = 1
    return made


def deleted(name, age):
    made = parent(name, BORN)
    made["metadata"] |= {
        "finalizers": ["acme.io/x"],
        "deletionTimestamp": ago(age),
        "generation": 2,
    }
    return made


def _below(owner, name, changed, born):
    writes = [wrote("kubelet", changed, "status.conditions")]
    meta = {
        "uid": f"{name}-uid",
        "generation": 1,
        "creationTimestamp": ago(born),
        "managedFields": writes,
    }
    if set_id := owner["metadata"].get("labels", {}).get(apply_sets.ID):
        return meta | {"labels": {apply_sets.PART_OF: set_id}}
    return meta | {"ownerReferences": [owned_by(owner, controller=True)]}


def deployment(owner, ready, changed, wanted=1, born=BORN, suffix=""):
    name = owner["metadata"]["name"] + suffix
    counts = {"readyReplicas": ready, "availableReplicas": ready, "updatedReplicas": wanted}
    status = counts | {
        "observedGeneration": 1,
        "conditions": [condition("Available", ready > 0, changed)],
    }
    meta = _below(owner, name, changed, born)
    return body("Deployment", name, meta=meta, spec={"replicas": wanted}, status=status)


def rolled_out(child, age):
    """Add to a Deployment when its rollout ended."""
    ended = {"reason": "NewReplicaSetAvailable", "lastUpdateTime": ago(age)}
    child["status"]["conditions"].append(condition("Progressing", True, BORN) | ended)


def pod(owner, phase, changed, is_ready=True, born=BORN, suffix="-0", recorded=None):
    """`recorded` is the phase that kopf last handled."""
    name, is_ready = owner["metadata"]["name"] + suffix, is_ready and phase == "Running"
    meta = _below(owner, name, changed, born)
    if recorded:
        meta["annotations"] = {LAST_HANDLED: json.dumps({"status": {"phase": recorded}})}
    status = {"phase": phase, "conditions": [condition("Ready", is_ready, changed)]}
    return body("Pod", name, meta=meta, spec={"nodeName": "worker"}, status=status)


def config_map(owner):
    name = owner["metadata"]["name"]
    return body("ConfigMap", name, meta=_below(owner, f"{name}-config", BORN, BORN))


def with_apply_set(made, kinds):
    set_id = apply_sets.id_of(WIDGETS, "shop", made["metadata"]["name"])
    made["metadata"] |= {
        "labels": {apply_sets.ID: set_id},
        "annotations": {apply_sets.KINDS: kinds},
    }
    return made


def by_kopf(made):
    made["metadata"]["annotations"] = {LAST_HANDLED: json.dumps({"spec": made["spec"]})}
    return made


def family(name, written, changed, ready, **status):
    """A parent and its one Deployment."""
    owner = parent(name, written, **status)
    return [owner, deployment(owner, ready, changed)]
