"""Reading etcd and the API server's watch cache separately, so that they can be compared."""

import msgspec
from msgspec import Struct

from kstale.client.client import Client, Query
from kstale.cluster.connection import Cluster
from kstale.cluster.pages import Listing, read_all_pages, read_page
from kstale.model.decoding import Shape
from kstale.model.failures import RequestError
from kstale.model.objects import Stamped
from kstale.model.resources import Resource
from kstale.model.support.parallel import in_parallel

# Up to 1.30, any list with a limit goes to etcd.
_CACHE_TAKES_LIMIT_FROM_MINOR = 31
_FROM_THE_CACHE = {"resourceVersion": "1", "resourceVersionMatch": "NotOlderThan"}
_NOBODY = "kstale-no-such-name"


class _Address(Shape, frozen=True):
    server_address: str = ""


class _Versions(Shape, frozen=True):
    addresses: tuple[_Address, ...] | None = msgspec.field(
        default=None, name="serverAddressByClientCIDRs"
    )


def first_stored(cluster: Cluster, resource: Resource) -> Listing[Stamped]:
    """List one object with a consistent read, which gives etcd's current revision cheaply.

    Behind a stalled watch cache this takes 3 s, after which the server asks etcd itself.
    """
    return read_page(cluster.client, resource, Stamped, None, {"limit": 1})


def all_stored(cluster: Cluster, resource: Resource) -> Listing[Stamped]:
    return read_all_pages(cluster.client, resource, Stamped, None, None)


class CacheReader(Struct, frozen=True, eq=False):
    """Reads the watch caches of whichever API server its client reaches."""

    client: Client
    takes_limit: bool
    server: str = ""
    """The address that this server advertises. Different servers can give the same one."""

    def head(self, resource: Resource) -> Listing[Stamped]:
        """Ask a type's watch cache for the resource version that it has reached.

        With `takes_limit` the answer also has the cache's first object, if there is one.
        """
        # Without a selector, a cache that is not ready would pass the question on to etcd.
        query: Query = {"limit": 1, "fieldSelector": f"metadata.name!={_NOBODY}"}
        if not self.takes_limit:
            query = {"fieldSelector": f"metadata.name={_NOBODY}"}
        return read_page(self.client, resource, Stamped, None, {**_FROM_THE_CACHE, **query})

    def content(self, resource: Resource) -> Listing[Stamped]:
        """List the watch cache's content, unpaged, since further pages would come from etcd."""
        return read_page(self.client, resource, Stamped, None, _FROM_THE_CACHE)


class CacheReaders(Struct, frozen=True):
    pooled: CacheReader
    pinned: list[CacheReader]
    """Readers with a connection each, which a load balancer may send to any API server."""

    @classmethod
    def open(cls, cluster: Cluster, connections: int) -> "CacheReaders":
        minor = cluster.reader.minor_version()
        takes_limit = isinstance(minor, int) and minor >= _CACHE_TAKES_LIMIT_FROM_MINOR

        def connect(_number: int) -> CacheReader:
            client = cluster.client.on_new_connection()
            try:
                addresses = client.get("/api", _Versions).addresses
            except RequestError:
                addresses = None
            return CacheReader(
                client, takes_limit, addresses[0].server_address if addresses else ""
            )

        return cls(
            CacheReader(cluster.client, takes_limit), in_parallel(connect, range(connections))
        )

    @property
    def one_for_each_server(self) -> list[CacheReader]:
        by_server = {reader.server: reader for reader in self.pinned}
        return list(by_server.values()) if len(by_server) > 1 else [self.pooled]

    def close(self) -> None:
        for reader in self.pinned:
            reader.client.close()
