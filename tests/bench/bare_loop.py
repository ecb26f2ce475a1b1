"""The floor for a command: make the requests that it needs, and throw the answers away.

A path is listed as metadata, or in full if it ends in #whole. One with a query is asked just so.
"""

import re
import sys
from concurrent.futures import ThreadPoolExecutor

import urllib3

METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
url, authority, token, *paths = sys.argv[1:]
pool = urllib3.PoolManager(ca_certs=authority, maxsize=16)


def fetch(wanted):
    path, _, is_whole = wanted.partition("#")
    headers = {
        "Authorization": f"Bearer {token}",
        "Accept": "application/json" if is_whole else METADATA,
        "Accept-Encoding": "gzip",
    }
    if "?" in path:
        pool.request("GET", url + path, headers=headers)
        return
    fields = {"limit": "500"}
    while True:
        data = pool.request("GET", url + path, fields=fields, headers=headers).data
        # A custom type has its list's metadata after the items.
        if not (more := re.search(rb'"continue":"([^"]+)"', data[:1000] + data[-1000:])):
            return
        size = 500 if is_whole else min(2 * int(fields["limit"]), 4000)
        fields = {"continue": more[1].decode(), "limit": str(size)}


with ThreadPoolExecutor(16) as workers:
    list(workers.map(fetch, paths))
