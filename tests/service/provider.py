"""A small OpenID Connect provider on loopback. It checks the client's secret and PKCE, as a real one does."""

import base64
import hashlib
import json
import secrets
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey

CLIENT = {"oidc_client_id": "lab", "oidc_client_secret": "its-secret"}


def new_key():
    return RSAKey.generate_key(2048, {"kid": "one"})


class Provider(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.issuer, self.key, self.codes = f"http://127.0.0.1:{self.server_port}", new_key(), {}

    def approve(self, address, key=None, **claims):
        """A person signs in at this address of the provider. Gives the one to come back to."""
        assert address.startswith(f"{self.issuer}/authorize?")
        asked, now, code = dict(parse_qsl(urlsplit(address).query)), int(time.time()), secrets.token_hex(8)
        usual = {
            "iss": self.issuer,
            "aud": asked["client_id"],
            "iat": now,
            "exp": now + 60,
            "nonce": asked["nonce"],
        }
        self.codes[code] = asked, usual | claims, key or self.key
        return f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server.issuer
        described = {
            f"{name}_endpoint": f"{issuer}/{path}"
            for name, path in [("authorization", "authorize"), ("token", "token")]
        }
        described |= {
            "issuer": issuer,
            "jwks_uri": f"{issuer}/keys",
            "id_token_signing_alg_values_supported": ["RS256"],
        }
        self._answer(
            200, {"keys": [self.server.key.as_dict(private=False)]} if self.path == "/keys" else described
        )

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        asked, claims, key = self.server.codes.pop(form["code"])
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        given = challenge.decode().rstrip("="), form["redirect_uri"], self.headers["Authorization"]
        login = base64.b64encode(":".join(CLIENT.values()).encode()).decode()
        if given != (asked["code_challenge"], asked["redirect_uri"], f"Basic {login}"):
            return self._answer(400, {"error": "invalid_grant"})
        signed = jwt.encode({"alg": "RS256", "kid": "one"}, claims, key)
        return self._answer(200, {"access_token": "a", "token_type": "Bearer", "id_token": signed})

    def _answer(self, status, content):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@contextmanager
def provider():
    with Provider() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
