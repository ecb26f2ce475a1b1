"""A small OpenID issuer, whose tokens the real API server verifies."""

import base64
import json
import secrets
import time
from urllib.parse import parse_qsl

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.sandbox.servers import Server

CLIENT, SECRET = "kubectl", "client secret"


def _encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class Issuer(Server):
    """Like most real ones, it accepts each refresh token once."""

    def __init__(self, authority):
        super().__init__(self._answer, authority.issue("issuer"))
        self._authority = authority
        self._key = rsa.generate_private_key(65537, 2048)
        self._unspent = set()
        self.takes_basic_login = True

    def login(self, lifetime):
        """The settings of a kubeconfig's auth-provider."""
        return {
            "idp-issuer-url": self.url,
            "idp-certificate-authority": str(self._authority.certificate),
            "client-id": CLIENT,
            "client-secret": SECRET,
            "id-token": self._id_token(lifetime),
            "refresh-token": self._refresh_token(),
        }

    @property
    def redemptions(self):
        return [request for request in self.requests if request.method == "POST"]

    def _id_token(self, lifetime):
        claims = {"iss": self.url, "aud": CLIENT, "sub": "erin", "groups": ["system:masters"]}
        claims |= {"exp": int(time.time() + lifetime), "jti": secrets.token_hex(4)}
        parts = ({"alg": "RS256", "kid": "only"}, claims)
        signed = ".".join(_encoded(json.dumps(part).encode()) for part in parts)
        signature = self._key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        return f"{signed}.{_encoded(signature)}"

    def _refresh_token(self):
        token = f"refresh-{secrets.token_hex(8)}"
        self._unspent.add(token)
        return token

    def _answer(self, exchange):
        status = 200
        if exchange.route == "/token":
            status, body = self._redeem(exchange)
        elif exchange.route == "/keys":
            modulus = _encoded(self._key.public_key().public_numbers().n.to_bytes(256))
            body = {"keys": [{"kty": "RSA", "kid": "only", "n": modulus, "e": "AQAB"}]}
        else:
            body = {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}
            body["token_endpoint"] = f"{self.url}/token"
        exchange.reply(status, json.dumps(body), {"Content-Type": "application/json"})

    def _redeem(self, exchange):
        form = dict(parse_qsl(exchange.body.decode()))
        if self.takes_basic_login:
            expected = base64.b64encode(b"kubectl:client+secret").decode()
            is_known = exchange.headers.get("Authorization") == f"Basic {expected}"
        else:
            is_known = (form.get("client_id"), form.get("client_secret")) == (CLIENT, SECRET)
        if form["refresh_token"] not in self._unspent:
            return 400, {"error": "invalid_grant", "error_description": form["refresh_token"]}
        if not is_known:
            return 401, {"error": "invalid_client"}
        self._unspent.remove(form["refresh_token"])
        tokens = {"id_token": self._id_token(3600), "refresh_token": self._refresh_token()}
        return 200, {"access_token": "unused", **tokens}
