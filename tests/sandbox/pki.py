"""A throwaway certificate authority. Like old cluster CAs, it sets no key identifiers."""

import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.x509.oid import NameOID


class Authority:
    def __init__(self, folder, name="ca"):
        self.folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _subject(name)
        extension = x509.BasicConstraints(ca=True, path_length=None)
        self.certificate, _ = self._write(name, self._name, self._key, extension, days=7)

    def issue(self, name, group=None, hosts=("127.0.0.1", "kubernetes.sandbox"), days=7, key=None):
        """The paths of a new certificate and its key."""
        names = [
            x509.IPAddress(ipaddress.ip_address(host)) if host[0].isdigit() else x509.DNSName(host)
            for host in hosts
        ]
        key = key or ec.generate_private_key(ec.SECP256R1())
        return self._write(
            name, _subject(name, group), key, x509.SubjectAlternativeName(names), days
        )

    def _write(self, name, subject, key, extension, days):
        now = datetime.datetime.now(datetime.UTC)
        certificate = (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(days=30))
            .not_valid_after(now + datetime.timedelta(days=days))
            .add_extension(extension, critical=False)
            .sign(self._key, hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        paths = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        paths[0].write_bytes(certificate.public_bytes(pem))
        formats, is_edwards = (
            serialization.PrivateFormat,
            isinstance(key, ed25519.Ed25519PrivateKey),
        )
        key_format = formats.PKCS8 if is_edwards else formats.TraditionalOpenSSL
        paths[1].write_bytes(key.private_bytes(pem, key_format, serialization.NoEncryption()))
        return paths


def _subject(name, group=None):
    parts = [(NameOID.COMMON_NAME, name), (NameOID.ORGANIZATION_NAME, group)]
    return x509.Name([x509.NameAttribute(oid, value) for oid, value in parts if value])
