"""Reaching the API server: kubeconfig, credentials, TLS, proxies and HTTP.

It behaves as kubectl does, and the tests compare the two. Requests to the API server go through
`Client`, in `client.py`. A scrape of metrics at another address uses `transport.py` directly.
"""

import os

# libcurl reads these variables by itself. With the first, it would write the keys that decrypt
# every credential to a file. With the second, it would pose as a web browser.
for _name in ("SSLKEYLOGFILE", "CURL_IMPERSONATE"):
    os.environ.pop(_name, None)
