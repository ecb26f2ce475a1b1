"""Every request that can change the cluster. Those that touch an existing object name its UID."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from kstale.kube.client import Client, decode_json
from kstale.kube.errors import ApiError
from kstale.kube.fetching import METADATA, is_secret
from kstale.kube.objects import Object, Partial, to_object
from kstale.kube.resources import Resource

_MANAGER = "kstale"


def create(client: Client, resource: Resource, namespace: str, body: dict[str, Any]) -> Object:
    query = {"fieldManager": _MANAGER}
    answer = client.request("POST", resource.path(namespace), query, body=body, accept=METADATA)
    return to_object(resource, decode_json(answer, Partial).metadata)


def delete(client: Client, target: Object, policy: str, *, dry_run: bool = False) -> None:
    options: dict[str, Any] = {
        "apiVersion": "v1",
        "kind": "DeleteOptions",
        "propagationPolicy": policy,
        "preconditions": {"uid": target.uid},
    }
    # A DELETE with a body ignores ?dryRun= and really deletes.
    if dry_run:
        options["dryRun"] = ["All"]
    with _discreetly(target):
        client.request("DELETE", target.path, body=options, accept=METADATA)


def remove_finalizers(
    client: Client, target: Object, keys: Sequence[str], *, dry_run: bool = False
) -> None:
    """Remove these keys and no other. If the list or the object has changed, it fails with 422."""
    patch: list[dict[str, str]] = [{"op": "test", "path": "/metadata/uid", "value": target.uid}]
    # From the end, so that no removal moves the next key.
    for index, key in reversed(list(enumerate(target.finalizers))):
        if key in keys:
            path = f"/metadata/finalizers/{index}"
            patch += [{"op": "test", "path": path, "value": key}, {"op": "remove", "path": path}]
    with _discreetly(target):
        client.request(
            "PATCH",
            target.path,
            {"fieldManager": _MANAGER, "dryRun": "All" if dry_run else None},
            body=patch,
            accept=METADATA,
            content_type="application/json-patch+json",
        )


def finalize_namespace(
    client: Client, target: Object, body: dict[str, Any], keys: Sequence[str], *, dry_run: bool
) -> None:
    """Drop keys from spec.finalizers. The UID and version in `body` are the precondition."""
    kept = [key for key in body.get("spec", {}).get("finalizers", ()) if key not in keys]
    query = {"fieldManager": _MANAGER, "dryRun": "All" if dry_run else None}
    changed = body | {"spec": {"finalizers": kept}}
    client.request("PUT", f"{target.path}/finalize", query, body=changed)


@contextlib.contextmanager
def _discreetly(target: Object) -> Iterator[None]:
    """Admission sees a whole Secret, and its refusal may quote it. Keep who refused, not why."""
    try:
        yield
    except ApiError as error:
        denial = re.search("denied (the )?request|is invalid", error.message)
        if not (denial and is_secret(target.resource)):
            raise
        message = f"{error.message[: denial.end()]}: (reason withheld, as it may quote the Secret)"
        raise ApiError(error.code, error.reason, message, error.details) from None
