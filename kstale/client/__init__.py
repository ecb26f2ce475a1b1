"""Reaching the API server: kubeconfig, credentials, TLS, proxies and HTTP.

It follows kubectl, which the tests use as the oracle. `client.py` is what the rest of kstale uses.
"""

import os

# libcurl reads this as it is imported, and would write there what decrypts every credential.
os.environ.pop("SSLKEYLOGFILE", None)
