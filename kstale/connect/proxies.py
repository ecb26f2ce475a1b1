"""Which proxy a URL goes through, by Go's rules, since those are kubectl's."""

import ipaddress
import os
from urllib.parse import urlsplit


def proxy_from_environment(url: str) -> str | None:
    parts = urlsplit(url)
    host = (parts.hostname or "").lower()
    port = parts.port or (443 if parts.scheme == "https" else 80)
    proxy = _variable(f"{parts.scheme}_proxy")
    exceptions = [entry.strip().lower() for entry in _variable("no_proxy").split(",")]
    if not proxy or is_loopback(host) or any(_covers(e, host, port) for e in exceptions if e):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name) or ""


def _covers(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        pass
    name, colon, only_port = entry.rpartition(":")
    if not (colon and only_port.isdecimal()):
        name = entry
    elif int(only_port) != port:
        return False
    name = name.strip("[]").removeprefix("*")
    return host.endswith(name) if name.startswith(".") else f".{host}".endswith(f".{name}")
