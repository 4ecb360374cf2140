"""An OpenAI-compatible embedding endpoint on loopback that counts what it is asked."""

import contextlib
import json
import threading
import zlib
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def embedding_endpoint():
    """Yields the server, with `url` and `texts`. It answers anything but a POST with 503."""

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.texts.update(request["input"])
            word, released = server.held
            if word and any(word in text for text in request["input"]):
                released.wait()
            width = 16 + len(request.get("model", ""))
            rows = [
                {"index": n, "embedding": bag(text, width)}
                for n, text in enumerate(request["input"])
            ]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"data": rows}).encode())

        def do_GET(self):
            server.other_requests += 1
            self.send_error(503)

        do_HEAD = do_GET

    @contextlib.contextmanager
    def holding(word):
        """Meanwhile, a request that has this word in a text gets no answer."""
        server.held = (word, released := threading.Event())
        try:
            yield
        finally:
            released.set()

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.texts, server.other_requests = Counter(), 0
    server.held, server.holding = ("", None), holding
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def bag(text, width):
    vector = [0.01] * width
    for word in text.lower().split():
        vector[zlib.crc32(word.encode()) % width] += 1
    return vector
