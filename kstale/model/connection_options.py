"""kubectl's connection flags."""

from msgspec import Struct

from kstale.model.support.structs import holds_secrets
from kstale.model.support.wording import public_url

DEFAULT_TIMEOUT = 30.0


@holds_secrets
class ConnectionOptions(Struct, frozen=True):
    kubeconfig: str | None = None
    context: str | None = None
    cluster: str | None = None
    user: str | None = None
    namespace: str | None = None
    server: str | None = None
    token: str | None = None
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
    as_uid: str | None = None
    certificate_authority: str | None = None
    client_certificate: str | None = None
    client_key: str | None = None
    tls_server_name: str | None = None
    insecure_skip_tls_verify: bool = False
    request_timeout: float | None = None
    interactive: bool = True

    def public_flags(self, context: str | None) -> tuple[str, ...]:
        """Return the flags that reach the same cluster again, without any secrets."""
        timeout = self.request_timeout and f"{self.request_timeout:.3f}".rstrip("0").rstrip(".")
        pairs = [
            ("--kubeconfig", self.kubeconfig),
            ("--context", context),
            ("--cluster", self.cluster),
            ("--user", self.user),
            ("--server", self.server and public_url(self.server)),
            ("--as", self.as_user),
            *(("--as-group", group) for group in self.as_groups),
            ("--as-uid", self.as_uid),
            ("--certificate-authority", self.certificate_authority),
            ("--client-certificate", self.client_certificate),
            ("--client-key", self.client_key),
            ("--tls-server-name", self.tls_server_name),
            ("--request-timeout", f"{timeout}s" if timeout else None),
        ]
        words = [word for flag, value in pairs if value for word in (flag, value)]
        if self.insecure_skip_tls_verify:
            words.append("--insecure-skip-tls-verify")
        return tuple(words)
