"""Streamable HTTP for the scripted server. It prints its port, and `/forget` drops all sessions."""

import json
import queue
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def serve_http(server):
    sessions = set()

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def reply(self, status, headers=()):
            self.send_response(status)
            for name, value in dict(headers).items():
                self.send_header(name, value)
            self.end_headers()

        def stream(self, messages, headers=()):
            """Until the answer has gone. Returns False if the other side left before that."""
            self.reply(200, {"content-type": "text/event-stream", **dict(headers)})
            while True:
                try:
                    message = messages.get(timeout=0.05)
                    event = b"data: %b\n\n" % server.encoded(message)
                except queue.Empty:
                    message, event = {"method": None}, b": ping\n\n"
                try:
                    self.wfile.write(event)
                except OSError:
                    return False
                if isinstance(message, str) or "method" not in message:
                    return True

        def do_GET(self):
            if self.path == "/forget":
                sessions.clear()
                return self.reply(204)
            messages = queue.SimpleQueue()
            server.broadcasts.append(messages.put)
            server.record({"method": "GET"})
            return self.stream(messages)

        def do_DELETE(self):
            self.reply(204)

        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["content-length"])))
            token = server.spec().get("token")
            if token and self.headers["authorization"] != f"Bearer {token}":
                return self.reply(401)
            if self.headers["mcp-session-id"] not in (None, *sessions):
                return self.reply(server.spec().get("lost_status", 404))
            if message.get("method") == "server/discover" and "probe_status" in server.spec():
                return self.reply(server.spec()["probe_status"])
            messages = queue.SimpleQueue()
            headers = {name.lower(): value for name, value in self.headers.items()}
            request = server.take(message, messages.put, headers)
            if request is None:
                return self.reply(202)
            session = {}
            if request.method == "initialize":
                session["mcp-session-id"] = uuid.uuid4().hex
                sessions.update(session.values())
            threading.Thread(target=request.answer, daemon=True).start()
            if not self.stream(messages, session):
                server.record({"method": "notifications/cancelled" if request.modern else "closed"})
                request.cancelled.set()
            return None

    ThreadingHTTPServer.request_queue_size = 128
    listener = ThreadingHTTPServer(("127.0.0.1", server.spec().get("port", 0)), Handler)
    print(listener.server_port, flush=True)
    listener.serve_forever()
