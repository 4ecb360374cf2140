import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.index.catalog import DOCUMENTS
from toolsearch.config.settings import EmbeddingSettings
from toolsearch.index.embedders import DEFAULT_COMMIT, DEFAULT_ONNX_MODEL, load_embedder
from toolsearch.index.embedders.onnx import OnnxEmbedder
from toolsearch.index.ranker import Ranker


@pytest.fixture(scope="session")
def embedder():
    return load_embedder(EmbeddingSettings())


@pytest.fixture(scope="session")
def untuned():
    return OnnxEmbedder(DEFAULT_ONNX_MODEL, commit=DEFAULT_COMMIT)


@pytest.fixture(scope="session")
def ranker(embedder):
    return Ranker.build(DOCUMENTS).with_vectors(embedder)


@pytest.fixture(params=["keywords", "fused"])
def build(request, embedder):
    """Builds a ranker as it is before the model has loaded, and as it is after."""
    if request.param == "keywords":
        return Ranker.build
    return lambda documents: Ranker.build(documents).with_vectors(embedder)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = {"path": self.path, "headers": self.headers, **json.loads(body or "{}")}
        self.server.requests.append(request)
        if (reply := self.server.answer(request)) is None:
            self.server.closing.wait(120)
            return
        status, payload, *headers = reply
        is_file = isinstance(payload, bytes)
        data = payload if is_file else json.dumps(payload).encode()
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        if is_file:
            self.send_header("ETag", hashlib.sha256(data).hexdigest())
            self.send_header("X-Repo-Commit", DEFAULT_COMMIT)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        if self.command != "HEAD":
            self.server.send(self.wfile, data)

    do_GET = do_HEAD = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    """A loopback HTTP server.

    `answer(request)` gives a status and JSON, a status and a hub's file as bytes, or None to hang.
    Headers may follow, as pairs. `send(wire, data)` writes the body.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.requests, server.closing = [], threading.Event()
        server.answer = lambda _: (404, {})
        server.send = lambda wire, data: wire.write(data)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()
