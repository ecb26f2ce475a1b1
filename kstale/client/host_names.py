"""Looking up host names with the system's resolver, as kubectl does.

curl_cffi's libcurl asks the name servers itself. It would miss the names that only the system
knows, such as a private cluster's behind a VPN on macOS. So it is given the addresses.
"""

import functools
import socket

from kstale.model.support.clock import clock
from kstale.model.support.parallel import Once, as_finished

# A load balancer's addresses change, and `--watch` runs for days.
_KEPT_FOR = 60


def addresses_of(host: str, timeout: float) -> list[str]:
    """Return a host's IP addresses, or none if it has none or the lookup takes too long."""

    def look_up() -> list[str]:
        # On another thread, since neither a timeout nor Ctrl-C can interrupt getaddrinfo.
        ((_, addresses),) = as_finished(_ask_the_system, [host], timeout=timeout)
        return addresses

    try:
        return _lookups_in(clock.monotonic() // _KEPT_FOR).get(host, look_up)
    except (OSError, UnicodeError):
        _lookups_in.cache_clear()  # Do not remember a failure, which may pass.
        return []


@functools.lru_cache(maxsize=1)
def _lookups_in(_period: float) -> Once[str, list[str]]:
    return Once()


def _ask_the_system(host: str) -> list[str]:
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))
