"""Reaching the API server: kubeconfig, credentials, TLS, proxies and HTTP.

It follows kubectl, which the tests use as the oracle. `client.py` is what the rest of kstale uses.
"""
