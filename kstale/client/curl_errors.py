"""Turning libcurl's error codes into kstale's errors.

The codes are listed at https://curl.se/libcurl/c/libcurl-errors.html.
"""

import os
import re
import sys
from urllib.parse import urlsplit

from kstale.client.libcurl import CurlECode
from kstale.client.multiplexer import Ending
from kstale.model.failures import TransportError
from kstale.model.support.wording import excerpt, public_url

_UNRESOLVED = (CurlECode.COULDNT_RESOLVE_HOST, CurlECode.COULDNT_RESOLVE_PROXY)
_NOT_CONNECTED = (*_UNRESOLVED, CurlECode.COULDNT_CONNECT, CurlECode.PROXY)
_BAD_SETTINGS: dict[int, str] = {
    CurlECode.SSL_CACERT_BADFILE: "the certificate authority holds no PEM certificate",
    CurlECode.SSL_CERTPROBLEM: "the client certificate and key are not a matching PEM pair",
    # libcurl gives this code for a key that it cannot read.
    CurlECode.BAD_FUNCTION_ARGUMENT: "the client certificate and key are not a matching PEM pair",
}


def explain(ending: Ending, url: str, timeout: float, *, has_proxy: bool) -> TransportError:
    code, said = ending.code, excerpt(ending.message)
    host = urlsplit(public_url(url)).netloc
    if code in _BAD_SETTINGS:
        return TransportError("BadCertificate", f"{_BAD_SETTINGS[code]} ({said})")
    if (refusal := ending.proxy_status) >= 300:
        return TransportError("Unreachable", f"the proxy did not connect to {host}: HTTP {refusal}")
    if code in _NOT_CONNECTED:
        errno = ending.system_error
        cause = "no such host" if code in _UNRESOLVED else _system_error(errno) if errno else said
        lead = "the proxy did not connect" if has_proxy else "cannot connect"
        return TransportError("Unreachable", f"{lead} to {host}: {cause.lower()}")
    if code == CurlECode.OPERATION_TIMEDOUT:
        return TransportError("Timeout", f"{host} did not finish answering within {timeout:.3g}s")
    if code == CurlECode.PEER_FAILED_VERIFICATION:
        reason = said.rpartition(": ")[2]
        reason = f"name mismatch: {reason}" if "subject name" in reason else reason
        owner = f"{host} or of its proxy" if has_proxy and not refusal else host
        return TransportError("Untrusted", f"the certificate of {owner} is not trusted: {reason}")
    if alert := re.search(r"OPENSSL_internal:(\w+)", said):
        reason = alert[1].replace("_", " ").lower()
        return TransportError("TLSFailed", f"TLS with {host} failed: {reason}")
    if code == CurlECode.URL_MALFORMAT:
        return TransportError(
            "InvalidURL",
            f"{public_url(url)} is not a valid URL, or its tls-server-name is not a host name",
        )
    return TransportError("ConnectionLost", f"the answer from {host} was cut off")


def _system_error(number: int) -> str:
    if sys.platform == "win32":
        import ctypes

        return ctypes.FormatError(number).rstrip(".")
    return os.strerror(number)
