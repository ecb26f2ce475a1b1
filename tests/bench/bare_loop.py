"""The floor for a scan: fetch the same metadata pages, and throw them away."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor

import urllib3

url, authority, token, *paths = sys.argv[1:]
headers = {
    "Authorization": f"Bearer {token}",
    "Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
    "Accept-Encoding": "gzip",
}
pool = urllib3.PoolManager(ca_certs=authority, maxsize=16, headers=headers)


def fetch(path):
    fields = {"limit": "500"}
    while more := re.search(
        rb'"continue":"([^"]+)"', pool.request("GET", url + path, fields=fields).data[:1000]
    ):
        fields = {"continue": more[1].decode(), "limit": str(min(2 * int(fields["limit"]), 4000))}


with ThreadPoolExecutor(16) as workers:
    list(workers.map(fetch, paths))
