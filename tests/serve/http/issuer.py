"""An OIDC issuer on loopback: its metadata, its keys, and tokens made to order."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

AUDIENCE = "https://tools.example.com/mcp"


class Issuer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Pages)
        origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{origin}/realm"
        self.metadata = {"issuer": self.url, "jwks_uri": f"{origin}/keys"}
        self.published, self.private, self.fetches = [], {}, 0
        self.pages = {
            "/realm/.well-known/openid-configuration": self.metadata,
            "/keys": {"keys": self.published},
        }
        self.answering = threading.Event()
        self.answering.set()
        self.add_key("first")

    def add_key(self, name, key=None, algorithm="ES256"):
        self.private[name] = key = key or ec.generate_private_key(ec.SECP256R1())
        public = jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)
        self.published.append({**public, "kid": name})

    def settings(self, **more):
        return {"issuer": self.url, "audience": AUDIENCE, **more}

    def token(self, kid="first", key=None, algorithm="ES256", **claims):
        """A claim that is None is left out."""
        claims = {"iss": self.url, "aud": AUDIENCE, "sub": "ann", "exp": time.time() + 600} | claims
        claims = {name: value for name, value in claims.items() if value is not None}
        key = None if algorithm == "none" else key or self.private[kid]
        return jwt.encode(claims, key, algorithm, {"kid": kid})


class _Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetches += self.path == "/keys"
        if not self.server.answering.is_set():
            self.server.answering.wait(60)
        elif self.path not in self.server.pages:
            self.send_error(404)
        else:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(self.server.pages[self.path]).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def issuer():
    with Issuer() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.answering.set()
        server.shutdown()
