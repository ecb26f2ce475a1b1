"""An operator of Stores, each with a Deployment below it. It is a script, in several tempers."""

import contextlib
import threading
import time

from tests.sandbox.api import Api, ApiFailure
from tests.sandbox.operators import Installation
from tests.sandbox.processes import eventually
from tests.sandbox.staging import allow, name_of, owned_by, template, uid_of


class Stores(Installation):
    """By default it answers at once, and follows its Deployments.

    It takes `delay` seconds over each new object and edit. It looks at the Deployments only every
    `period` seconds, or with None never again. `blind` has the plurals whose changes it misses.
    """

    def __init__(self, plane, stage, name, *, delay=0, period=0, arguments=()):
        super().__init__(
            plane.api, "stores stores/status", arguments, f"{name}.test", name, kind="Store"
        )
        self.grant([allow("*", "deployments", "apps")])
        self.stage, self.blind = stage, set()
        self._delay, self._period, self._seen = delay, period, {}
        self._own = Api(plane.url, plane.authority.certificate, plane.tokens["admin"])
        self._own.agent = name
        self._stop, self._thread = (
            threading.Event(),
            threading.Thread(target=self._run, daemon=True),
        )

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def store(self, name, replicas=1):
        return self.stage.custom(self.definition, name, spec={"replicas": replicas})

    def await_count(self, store, ready):
        eventually(lambda: self.api.get(store).get("status", {}).get("readyReplicas") == ready)

    def _run(self):
        stores, children, polled = [], {}, 0
        while not self._stop.wait(0.25):
            if "stores" not in self.blind:
                stores = self._list(f"{self.group}/v1", "stores")
            is_due = self._period is not None and time.monotonic() - polled >= self._period
            if is_due and "deployments" not in self.blind:
                children = {name_of(child): child for child in self._list("apps/v1", "deployments")}
                polled = time.monotonic()
            for store in stores:
                with contextlib.suppress(ApiFailure):
                    self._reconcile(store, children.get(name_of(store)))

    def _list(self, version, plural):
        return self._own.call("GET", f"/apis/{version}/namespaces/{self.stage.name}/{plural}")[
            "items"
        ]

    def _reconcile(self, store, child):
        generation, old = store["metadata"]["generation"], store.get("status", {})
        if old.get("observedGeneration") != generation:
            noticed = self._seen.setdefault(
                (uid_of(store), old.get("observedGeneration")), time.monotonic()
            )
            if time.monotonic() - noticed < self._delay:
                return
            self._apply_deployment(store)
        status = {"observedGeneration": generation, "phase": "Ready"}
        if self._period is not None:
            ready = (child or {}).get("status", {}).get("readyReplicas", 0)
            status |= {"readyReplicas": ready, "phase": "Ready" if ready else "Pending"}
        if not status.items() <= old.items():
            store["status"] = self._own.set_status(store, **status)["status"]

    def _apply_deployment(self, store):
        name, replicas = name_of(store), store["spec"]["replicas"]
        spec = {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": template(name),
        }
        metadata = {
            "name": name,
            "namespace": self.stage.name,
            "ownerReferences": [owned_by(store, controller=True)],
        }
        child = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}
        if self._own.get(child):
            self._own.patch(child, {"spec": {"replicas": replicas}})
        else:
            self._own.create(child)
