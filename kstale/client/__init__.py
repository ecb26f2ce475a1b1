"""Reaching the API server: kubeconfig, credentials, TLS, proxies and HTTP.

It follows kubectl, which the tests use as the oracle. `client.py` is what the rest of kstale uses.
"""

import os

# libcurl reads this variable on import, and would write TLS session keys to that file. Those keys
# decrypt every credential that is sent.
os.environ.pop("SSLKEYLOGFILE", None)
