"""Which proxy a URL goes through, by Go's rules, since those are kubectl's."""

import ipaddress
import os
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from kstale.client.libcurl import CurlOpt
from kstale.client.tls import NATIVE_AUTHORITIES, Tls, system_authorities
from kstale.model.support.errors import KstaleError
from kstale.model.support.wording import public_url

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


def port_of(url: str) -> int:
    """Return a URL's port, or its scheme's usual one. That is 0 for an unknown scheme."""
    parts = urlsplit(url)
    return parts.port or _PORTS.get(parts.scheme, 0)


def proxy_from_environment(url: str) -> str | None:
    parts = urlsplit(url)
    host = (parts.hostname or "").lower()
    port = port_of(url)
    proxy = _variable(f"{parts.scheme}_proxy")
    exceptions = [entry.strip().lower() for entry in _variable("no_proxy").split(",")]
    if (
        not proxy
        or is_loopback(host)
        or any(_covers(exception, host, port) for exception in exceptions if exception)
    ):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def proxy_options(proxy: str | None, tls: Tls) -> dict[CurlOpt, Any]:
    """Return the libcurl options for using this proxy, or none.

    The empty defaults stop libcurl from reading the proxy variables, by rules that are not Go's.
    """
    options: dict[CurlOpt, Any] = {CurlOpt.PROXY: "", CurlOpt.NOPROXY: ""}
    if not proxy:
        return options
    try:
        parts = urlsplit(proxy)
        options[CurlOpt.PROXYPORT] = parts.port or _PORTS[parts.scheme]
    except (ValueError, KeyError):
        raise KstaleError(
            f"the proxy {public_url(proxy)} is not an http(s) or socks5 URL"
        ) from None
    # Like Go, let a SOCKS proxy resolve names. The user name and password are kept out of the URL,
    # since errors may quote it.
    options[CurlOpt.PROXY] = public_url(proxy).replace("socks5:", "socks5h:", 1).encode()
    if parts.username:
        options[CurlOpt.PROXYUSERNAME] = unquote_to_bytes(parts.username)
        options[CurlOpt.PROXYPASSWORD] = unquote_to_bytes(parts.password or "")
    if parts.scheme == "https":
        options[CurlOpt.PROXY_CAINFO], options[CurlOpt.PROXY_CAPATH] = system_authorities()
        options[CurlOpt.PROXY_CAINFO_BLOB] = tls.proxy_authorities()
        options[CurlOpt.PROXY_SSL_OPTIONS] = NATIVE_AUTHORITIES
        options[CurlOpt.PROXY_SSL_VERIFYPEER] = not tls.insecure
        options[CurlOpt.PROXY_SSL_VERIFYHOST] = 0 if tls.insecure else 2
    return options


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
