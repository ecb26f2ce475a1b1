"""TLS contexts that accept what kubectl accepts."""

import base64
import ssl
import tempfile
from pathlib import Path
from typing import NamedTuple

from kstale.support.errors import KstaleError
from kstale.support.files import decode, read_text


class KeyPair(NamedTuple):
    chain: str
    key: str


def load_pem(data: str, path: str, what: str) -> str | None:
    """PEM text from a kubeconfig's base64 field, or else from its file."""
    if not data:
        return read_text(path, what) if path else None
    try:
        return decode(base64.b64decode("".join(data.split()), validate=True))
    except ValueError:
        raise KstaleError(f"the kubeconfig's {what} data is not base64-encoded PEM") from None


def tls_context(
    authority: str | None = None, *, insecure: bool = False, key_pair: KeyPair | None = None
) -> ssl.SSLContext:
    # Not create_default_context(): from Python 3.13 it rejects CAs without key identifiers.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.hostname_checks_common_name = False
    # Go trusts any certificate in the bundle, be it an intermediate or the server's own.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif authority is None:
        context.load_default_certs()
    else:
        try:
            context.load_verify_locations(cadata=authority.encode("ascii", "ignore").decode())
        except (ssl.SSLError, ValueError):
            raise KstaleError("the certificate authority holds no PEM certificate") from None
    if key_pair:
        _load_key_pair(context, key_pair)
    return context


def _load_key_pair(context: ssl.SSLContext, key_pair: KeyPair) -> None:
    # OpenSSL loads keys only from files. The folder is private, and gone at once.
    try:
        with tempfile.TemporaryDirectory(prefix="kstale-") as folder:
            path = Path(folder, "client.pem")
            path.write_text(f"{key_pair.chain}\n{key_pair.key}", encoding="utf-8")
            context.load_cert_chain(path, password="")
    except ssl.SSLError:
        raise KstaleError("the client certificate and key are not a matching PEM pair") from None
    except OSError as error:
        raise KstaleError(f"a client key needs a writable temporary folder: {error}") from None
