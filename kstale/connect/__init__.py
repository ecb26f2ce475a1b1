"""Reaching the API server: kubeconfig, credentials, TLS, proxies and HTTP."""
