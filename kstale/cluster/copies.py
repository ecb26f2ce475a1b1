"""A copy of one list, which a watch keeps up to date, as client-go's Reflector does."""

import threading
from collections.abc import Callable

import msgspec

from kstale.client.client import JSON
from kstale.client.transport import Response
from kstale.cluster.cache import Place
from kstale.cluster.connection import Cluster
from kstale.cluster.pages import METADATA, is_metadata_only, read_all_pages
from kstale.cluster.watches import envelopes
from kstale.model.decoding import decode_json
from kstale.model.failures import RequestError
from kstale.model.gaps import Gap
from kstale.model.objects import Stamped
from kstale.model.resources import Resource
from kstale.model.support.clock import clock
from kstale.model.support.errors import KstaleError

# A connection can die silently. Short watches reveal that, by failing to end on time.
_WATCH_SECONDS = 60
_PAUSE_AFTER_A_WATCH, _PAUSE_AFTER_A_FAILURE = 0.2, 0.5
# If the user may list but not watch, poll with a list this often.
_PAUSE_WITHOUT_A_WATCH = 2.0


class Copy:
    def __init__(
        self,
        cluster: Cluster,
        resource: Resource,
        namespace: str | None,
        on_change: Callable[[], None],
        on_deletion: Callable[[str, bytes], None],
        stop: threading.Event,
    ) -> None:
        self._client, self._resource, self._namespace = cluster.client, resource, namespace
        self._on_change, self._on_deletion, self._stop = on_change, on_deletion, stop
        self._version: str | None = None
        self.objects: dict[Place, bytes] = {}
        """The objects as JSON. Another thread changes this, so iterate over a `copy()` of it."""
        self.failure: Gap | None = None
        """Why the last list failed, or None if it succeeded."""
        self._try(self._list)
        if not self.is_refused:
            threading.Thread(target=self._follow, daemon=True).start()

    @property
    def is_refused(self) -> bool:
        return self.failure is not None and self.failure.reason == "Forbidden"

    def _follow(self) -> None:
        pause = 0.0
        while not clock.wait_for(self._stop, pause):
            if self._version is None and not self._try(self._list):
                pause = _PAUSE_AFTER_A_FAILURE
                continue
            try:
                self._watch()
                pause = _PAUSE_AFTER_A_WATCH
            except KstaleError as error:
                # After a 410, a lost connection or a restart, list again so as to miss nothing.
                is_refused = isinstance(error, RequestError) and error.reason == "Forbidden"
                pause = _PAUSE_WITHOUT_A_WATCH if is_refused else _PAUSE_AFTER_A_WATCH
                self._version = None

    def _try(self, read: Callable[[], None]) -> bool:
        try:
            read()
            self.failure = None
        except RequestError as error:
            self.failure = error.gap(self._resource.name, self._namespace)
        except KstaleError as error:
            self.failure = Gap(self._resource.name, self._namespace, "Unusable", str(error))
        self._on_change()
        return self.failure is None

    def _list(self) -> None:
        found = read_all_pages(self._client, self._resource, msgspec.Raw, self._namespace, None)
        stamps = (decode_json(each, Stamped).metadata for each in found.items)
        self.objects = {
            (stamp.namespace, stamp.name): bytes(each)
            for stamp, each in zip(stamps, found.items, strict=True)
        }
        self._version = found.resource_version

    def _watch(self) -> None:
        def consume(response: Response) -> None:
            for event in envelopes(response.chunks):
                stamp = decode_json(event.object, Stamped).metadata
                self._version = stamp.resource_version
                if event.type == "DELETED":
                    self._on_deletion(stamp.uid, bytes(event.object))
                    self.objects.pop((stamp.namespace, stamp.name), None)
                elif event.type != "BOOKMARK":
                    self.objects[stamp.namespace, stamp.name] = bytes(event.object)
                self._on_change()
                if self._stop.is_set():
                    return

        query = {
            "watch": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(_WATCH_SECONDS),
            "allowWatchBookmarks": "true",
        }
        accept = METADATA if is_metadata_only(self._resource, msgspec.Raw) else JSON
        path = self._resource.path(self._namespace)
        self._client.exchange(
            "GET", path, query, {"Accept": accept}, consume, extra_time=_WATCH_SECONDS
        )
