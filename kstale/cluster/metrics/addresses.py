"""How to scrape a metrics address: a URL, a Pod's port, or a path on the API server."""

from collections.abc import Callable, Mapping
from typing import Protocol, TypeVar
from urllib.parse import unquote, urljoin, urlsplit

from msgspec import Struct

from kstale.client import proxies
from kstale.client.client import Client
from kstale.client.credentials import Credential
from kstale.client.tls import Tls
from kstale.client.transport import Response, Transport, basic_authorization
from kstale.cluster.metrics.samples import parse_scrape
from kstale.cluster.metrics.scrapes import Scrape, scrape_of
from kstale.model.failures import ApiError, RequestError, TransportError
from kstale.model.support import files
from kstale.model.support.errors import UsageError
from kstale.model.support.structs import holds_secrets
from kstale.model.support.wording import public_url

T = TypeVar("T")
_HEADERS = {"Accept": "text/plain;version=0.0.4,*/*;q=0.1", "Accept-Encoding": "gzip"}
_REDIRECTS = 5


@holds_secrets
class Authentication(Struct, frozen=True):
    """The --metrics-* flags."""

    token_file: str | None = None
    authority_file: str | None = None
    insecure: bool = False
    headers: Mapping[str, str] = {}
    use_kubeconfig: bool = False

    def credential(self, client: Client) -> Credential:
        if self.token_file:
            return Credential(f"Bearer {files.read_token(self.token_file)}")
        return client.credentials.current() if self.use_kubeconfig else Credential()

    def authority(self) -> str | None:
        return files.read_text(self.authority_file, "--metrics-ca") if self.authority_file else None


class Address(Protocol):
    def fetch(self, suffix: str, consume: Callable[[Response], T]) -> T: ...


class UrlAddress:
    def __init__(self, client: Client, url: str, authentication: Authentication) -> None:
        self._client, self._url, self._authentication = client, url, authentication
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise UsageError(f"{public_url(url)} is not an http:// or https:// URL")
        exposed = parts.scheme == "http" and not proxies.is_loopback(parts.hostname or "")
        if authentication.use_kubeconfig and exposed:
            raise UsageError(
                f"will not send kubeconfig credentials unencrypted to {parts.hostname}"
            )
        self._login = {}
        if parts.username:
            login = basic_authorization(unquote(parts.username), unquote(parts.password or ""))
            self._login = {"Authorization": login}
        authentication.authority()  # Read the CA file now, so that a wrong path fails at once.
        self._transports: dict[object, Transport] = {}

    def fetch(self, suffix: str, consume: Callable[[Response], T]) -> T:
        parts = urlsplit(self._url)
        query = f"?{parts.query}" if parts.query and not suffix else ""
        url, trusted = public_url(self._url) + suffix + query, True
        for _ in range(_REDIRECTS):
            # After a redirect to another origin, send no more credentials, even if a later one
            # leads back.
            trusted = trusted and _origin(url) == _origin(self._url)
            credential = self._authentication.credential(self._client) if trusted else Credential()
            secrets = {**self._login, **credential.headers, **self._authentication.headers}
            headers = _HEADERS | (secrets if trusted else {})
            transport = self._transport(url, credential)
            with transport.open("GET", url, headers.items(), self._client.timeout) as response:
                location = response.headers.get("location")
                if not (location and 300 <= response.status < 400):
                    return consume(_successful(response))
            try:
                url = urljoin(url, location)
                _origin(url)
            except ValueError:
                raise RequestError("Redirected", "it redirects to an invalid URL") from None
        raise RequestError("Redirected", f"it redirected more than {_REDIRECTS - 1} times")

    def _transport(self, url: str, credential: Credential) -> Transport:
        proxy = proxies.proxy_from_environment(url)
        authority = self._authentication.authority()
        key = (proxy, credential.key_pair, authority)
        if key not in self._transports:
            tls = Tls(authority, credential.key_pair, insecure=self._authentication.insecure)
            self._transports[key] = Transport(tls, proxy=proxy, trace=self._client.trace)
        return self._transports[key]


class PodAddress:
    """A Pod's port, reached through a port-forward.

    The API server already ensures that the tunnel leads to that Pod, so the Pod's certificate is
    checked only with --metrics-ca.
    """

    def __init__(
        self,
        client: Client,
        namespace: str,
        pod: str,
        port: int,
        authentication: Authentication,
        schemes: tuple[str, ...] = ("https", "http"),
    ) -> None:
        # The `kubernetes` package takes a quarter of a second to import.
        from kstale.client.portforward import Tunnel

        self._client, self._authentication, self._schemes = client, authentication, schemes
        self._tunnel = Tunnel(client, namespace, pod, port)
        self._host, self._title = f"localhost:{port}", f"port {port} of pod/{pod}"

    def fetch(self, suffix: str, consume: Callable[[Response], T]) -> T:
        first, *others = self._schemes
        try:
            return self._fetch(first, suffix, consume)
        except TransportError as error:
            # A plain HTTP server answers a TLS handshake with an error, or just hangs up.
            if not others or error.reason not in ("TLSFailed", "ConnectionLost"):
                raise
        answer = self._fetch(others[0], suffix, consume)
        self._schemes = (others[0],)
        return answer

    def _fetch(self, scheme: str, suffix: str, consume: Callable[[Response], T]) -> T:
        credential = self._authentication.credential(self._client)
        authority = self._authentication.authority()
        tls = Tls(authority, credential.key_pair, insecure=not authority, checks_name=False)
        transport, timeout = Transport(tls, trace=self._client.trace), self._client.timeout
        headers = {**_HEADERS, **credential.headers, **self._authentication.headers}
        url = f"{scheme}://{self._host}/metrics{suffix}"
        try:
            with (
                self._tunnel.listening() as port,
                transport.open("GET", url, headers.items(), timeout, local_port=port) as response,
            ):
                return consume(_successful(response))
        except TransportError as error:
            if complaint := self._tunnel.complaint:
                raise TransportError("Unreachable", complaint) from None
            # Name the Pod in the message, since users would take localhost for their own machine.
            raise TransportError(
                error.reason, str(error).replace(self._host, self._title)
            ) from None
        finally:
            transport.close()


class ApiServerAddress:
    def __init__(self, client: Client, path: str, headers: Mapping[str, str] | None = None) -> None:
        self._client, self._path = client, path
        self._headers = {"Accept": "*/*", "Accept-Encoding": "gzip", **(headers or {})}

    def fetch(self, suffix: str, consume: Callable[[Response], T]) -> T:
        return self._client.exchange("GET", self._path + suffix, None, self._headers, consume)


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, proxies.port_of(url)


def _successful(response: Response) -> Response:
    """Return a response with status 200, and raise an error with advice for any other.

    The error leaves out the body, in which a server may have echoed the credentials.
    """
    if response.status == 200:
        return response
    reason, advice = {
        401: ("Unauthorized", ": it wants credentials (--metrics-token-file, --metrics-header)"),
        403: (
            "Forbidden",
            ": pass --metrics-token-file or --metrics-use-kubeconfig, "
            "for a user with the role system:monitoring",
        ),
        404: ("NotFound", ": check the path"),
        400: ("BadRequest", ": check the scheme, and any --match"),
    }.get(response.status, ("Failed", ""))
    raise ApiError(response.status, reason, f"HTTP {response.status}{advice}")


# A source that is scraped directly.


class Scraper(Struct, frozen=True):
    name: str
    client: Client
    address: Address

    def read(self) -> list[Scrape]:
        # Take the time first, so that a slow response cannot make a cache look older than it is.
        at = self.client.now()
        try:
            samples = self.address.fetch("", lambda response: parse_scrape(response.chunks))
        except TransportError as error:
            if error.reason != "Untrusted":
                raise
            advice = "pass --metrics-ca, or --metrics-insecure"
            raise TransportError(error.reason, f"{error}; {advice}") from None
        return [scrape_of(self.name, at, samples)]
