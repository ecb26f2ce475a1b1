"""TLS settings that accept what kubectl accepts."""

import base64
import os
import re
import ssl
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from kstale.client.libcurl import CurlOpt, ffi
from kstale.model.support import files
from kstale.model.support.errors import KstaleError
from kstale.model.support.structs import holds_secrets

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")
# Those that Go accepts. By default BoringSSL would refuse a server with a P-521 or Ed25519 key.
_SIGNATURES = (
    "ecdsa_secp256r1_sha256,ecdsa_secp384r1_sha384,ecdsa_secp521r1_sha512,ed25519,"
    "rsa_pss_rsae_sha256,rsa_pss_rsae_sha384,rsa_pss_rsae_sha512,"
    "rsa_pkcs1_sha256,rsa_pkcs1_sha384,rsa_pkcs1_sha512"
)
NATIVE_AUTHORITIES = 16
"""libcurl's CURLSSLOPT_NATIVE_CA, which trusts the certificate store of Windows or macOS."""


class KeyPair(NamedTuple):
    chain: str
    key: str


def load_pem(data: str, path: str, what: str) -> str | None:
    """Return PEM text from a kubeconfig's base64 field, or else from the file that it names."""
    if not data:
        return files.read_text(path, what) if path else None
    try:
        return files.decode(base64.b64decode("".join(data.split()), validate=True))
    except ValueError:
        raise KstaleError(f"the kubeconfig's {what} data is not base64-encoded PEM") from None


@holds_secrets
class Tls(Struct, frozen=True):
    """The CA to trust and the client certificate to present.

    libcurl takes the key from memory, so it is never written to disk.
    """

    authority: str | None = None
    """The CA certificate as PEM. Without it, the system's CAs are trusted."""
    key_pair: KeyPair | None = None
    insecure: bool = False
    checks_name: bool = True
    server_name: str | None = None
    """The name to expect in the server's certificate, if it is not the host in the URL."""

    def options(self) -> dict[CurlOpt, Any]:
        options: dict[CurlOpt, Any] = {
            CurlOpt.SSL_VERIFYPEER: not self.insecure,
            CurlOpt.SSL_VERIFYHOST: 2 if self.checks_name and not self.insecure else 0,
            CurlOpt.SSL_SIG_HASH_ALGS: _SIGNATURES,
            CurlOpt.CAINFO: ffi.NULL,
            CurlOpt.CAPATH: ffi.NULL,
        }
        if self.authority is not None:
            options[CurlOpt.CAINFO_BLOB] = bundle_of(self.authority)
        elif not self.insecure:
            options[CurlOpt.CAINFO], options[CurlOpt.CAPATH] = system_authorities()
            if named := _named_authorities():
                options[CurlOpt.CAINFO_BLOB] = bundle_of(named, _system_bundle())
            options[CurlOpt.SSL_OPTIONS] = NATIVE_AUTHORITIES
        if self.key_pair:
            options[CurlOpt.SSLCERT_BLOB] = self.key_pair.chain.encode()
            options[CurlOpt.SSLKEY_BLOB] = self.key_pair.key.encode()
        return options

    def proxy_authorities(self) -> bytes:
        """Return the CAs for an HTTPS proxy: the cluster's, as in kubectl, and the system's."""
        return bundle_of(self.authority or "", _named_authorities(), _system_bundle())


def bundle_of(*texts: str) -> bytes:
    """Join the certificates in some PEM texts. Like Go, leave out a block that cannot be parsed."""
    blocks = [block for text in texts for block in _CERTIFICATE.findall(text)]
    usable = blocks if len(blocks) == 1 else list(filter(_is_a_certificate, blocks))
    # End with a newline, since libcurl would treat an empty blob as no CA being set.
    return "\n".join([*usable, "\n"]).encode()


def _is_a_certificate(block: str) -> bool:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=block)
    except (ssl.SSLError, TypeError):
        return False
    return True


def _named_authorities() -> str:
    """Return the text of every file in SSL_CERT_DIR. libcurl reads only those with hashed names."""
    folders = filter(None, os.environ.get("SSL_CERT_DIR", "").split(os.pathsep))
    return "".join(_text_in(path) for folder in folders for path in Path(folder).glob("*"))


def _system_bundle() -> str:
    file = ssl.get_default_verify_paths().cafile
    return _text_in(Path(file)) if file else ""


def _text_in(path: Path) -> str:
    try:
        return path.read_text(encoding="latin-1")
    except OSError:
        return ""


def system_authorities() -> tuple[Any, Any]:
    """Return the system's CA bundle file and CA folder, as values for libcurl's options.

    The libcurl in a wheel knows only the paths of the machine that built it.
    """
    file, folder, *_ = ssl.get_default_verify_paths()
    return file or ffi.NULL, folder or ffi.NULL
