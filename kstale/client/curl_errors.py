"""Turning libcurl's error codes into kstale's errors.

The codes are listed at https://curl.se/libcurl/c/libcurl-errors.html.
"""

import os
import re
from urllib.parse import urlsplit

import pycurl

from kstale.client.multiplexer import Ending
from kstale.model.failures import TransportError
from kstale.model.support.wording import excerpt, public_url

_E_PROXY = 97  # pycurl has no name for it.
_UNRESOLVED = (pycurl.E_COULDNT_RESOLVE_HOST, pycurl.E_COULDNT_RESOLVE_PROXY)
_NOT_CONNECTED = (*_UNRESOLVED, pycurl.E_COULDNT_CONNECT, _E_PROXY)
_BAD_SETTINGS = {
    pycurl.E_SSL_CACERT_BADFILE: "the certificate authority holds no PEM certificate",
    pycurl.E_SSL_CERTPROBLEM: "the client certificate and key are not a matching PEM pair",
    # libcurl gives this code for a key that it cannot read.
    pycurl.E_BAD_FUNCTION_ARGUMENT: "the client certificate and key are not a matching PEM pair",
}


def explain(
    curl: pycurl.Curl, ending: Ending, url: str, timeout: float, *, has_proxy: bool
) -> TransportError:
    code, said = ending.code, excerpt(ending.message)
    host = urlsplit(public_url(url)).netloc
    if code in _BAD_SETTINGS:
        return TransportError("BadCertificate", f"{_BAD_SETTINGS[code]} ({said})")
    if (refusal := curl.getinfo(pycurl.HTTP_CONNECTCODE)) >= 300:
        return TransportError("Unreachable", f"the proxy did not connect to {host}: HTTP {refusal}")
    if code in _NOT_CONNECTED:
        errno = curl.getinfo(pycurl.OS_ERRNO)
        cause = "no such host" if code in _UNRESOLVED else os.strerror(errno) if errno else said
        lead = "the proxy did not connect" if has_proxy else "cannot connect"
        return TransportError("Unreachable", f"{lead} to {host}: {cause.lower()}")
    if code == pycurl.E_OPERATION_TIMEDOUT:
        return TransportError("Timeout", f"{host} did not finish answering within {timeout:.3g}s")
    if code == pycurl.E_PEER_FAILED_VERIFICATION:
        reason = said.rpartition(": ")[2]
        reason = f"name mismatch: {reason}" if "subject name" in reason else reason
        owner = f"{host} or of its proxy" if has_proxy and not refusal else host
        return TransportError("Untrusted", f"the certificate of {owner} is not trusted: {reason}")
    if (alert := re.search(r"SSL routines::([\w /]+)", said)) and "eof" not in alert[1]:
        return TransportError("TLSFailed", f"TLS with {host} failed: {alert[1]}")
    if code == pycurl.E_URL_MALFORMAT:
        return TransportError("InvalidURL", f"{public_url(url)} is not a valid URL")
    return TransportError("ConnectionLost", f"the answer from {host} was cut off")
