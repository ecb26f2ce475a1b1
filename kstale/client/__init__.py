"""Reaching the API server: kubeconfig, credentials, TLS, proxies and HTTP.

It follows kubectl, which the tests use as the oracle. `client.py` is what the rest of kstale uses.
"""

import os

# libcurl reads these variables by itself. With the first, it would write the keys that decrypt
# every credential to a file. With the second, it would pose as a web browser.
for _name in ("SSLKEYLOGFILE", "CURL_IMPERSONATE"):
    os.environ.pop(_name, None)
