"""HTTP for the scripted server. It prints its port.

`GET /forget` drops all sessions, and `GET /cut` every open stream. A call's `http` argument says
how it is answered:

    status, headers, body   with these, and without being run
    json      as a JSON body that has these bytes (in hex) before it and in its text
    resume    with an event id and no more. "later" keeps the answer for a GET; "never" exits
    replay    with `resume`: the GET has this message first
    late      over SSE: with this status, though it is run
    swap      with the answer of the next call that has `swap`, after this many seconds, and as
              a JSON body if `plain` is true
    stray     with an empty stream. Its answer goes out on the GET stream

In the spec, `sessionless` gives no session id, `get_first` is text that a GET stream begins with,
`lost_body` is the body for a forgotten session, and `unknown` lists methods that get 404 with it.
"""

import contextlib
import json
import os
import queue
import ssl
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CUT = object()


def serve_http(server):
    sessions, streams, resumable, swapped = {}, set(), {}, []
    both_calls = threading.Barrier(2)

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def handle(self):
            with contextlib.suppress(OSError):
                super().handle()

        def reply(self, status, headers=(), body=b""):
            self.send_response(status)
            for name, value in dict(headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def stream(self, messages, headers=(), first=b"", endless=False):
            """Until the answer has gone. Returns False if the stream was cut before that."""
            streams.add(messages)
            try:
                self.reply(200, {"content-type": "text/event-stream", **dict(headers)}, first)
                while True:
                    try:
                        message = messages.get(timeout=0.05)
                    except queue.Empty:
                        self.wfile.write(b": ping\n\n")
                        continue
                    if message is CUT:
                        return False
                    self.wfile.write(b"data: %b\n\n" % server.encoded(message))
                    if not endless and (isinstance(message, str) or "method" not in message):
                        return True
            except OSError:
                return False
            finally:
                streams.discard(messages)

        def do_GET(self):
            if self.path == "/forget":
                sessions.clear()
                return self.reply(204)
            if self.path == "/cut":
                for messages in list(streams):
                    messages.put(CUT)
                return self.reply(204)
            spec, messages = server.spec(), queue.SimpleQueue()
            first = spec.get("get_first", "").encode()
            if self.headers["mcp-session-id"] not in (None, *sessions):
                return self.reply(spec.get("lost_status", 404))
            if self.headers["last-event-id"] in resumable:
                return self.stream(*resumable.pop(self.headers["last-event-id"]))
            server.record({"method": "GET"})
            if "get_status" in spec:
                return self.reply(spec["get_status"])
            if spec.get("sse"):
                sessions[key := uuid.uuid4().hex] = messages
                first = b"event: endpoint\ndata: /post?%b\n\n" % key.encode()
            server.broadcasts.append(messages.put)
            self.stream(messages, first=first, endless=True)
            return server.broadcasts.remove(messages.put)

        def do_DELETE(self):
            self.reply(204)

        def do_POST(self):
            body = self.rfile.read(length := int(self.headers["content-length"]))
            if len(body) < length:
                return None
            message, spec = json.loads(body), server.spec()
            key = self.path.partition("?")[2] if spec.get("sse") else self.headers["mcp-session-id"]
            if "away" in spec:
                server.record({"method": "turned away"})
                return self.reply(spec["away"])
            if spec.get("token") and self.headers["authorization"] != f"Bearer {spec['token']}":
                return self.reply(401)
            if key not in (None, *sessions) or message.get("method") in spec.get("unknown", ()):
                return self.reply(
                    spec.get("lost_status", 404), (), spec.get("lost_body", "").encode()
                )
            if message.get("method") == "server/discover" and "probe_status" in spec:
                return self.reply(spec["probe_status"])
            if self.lacks_a_mirrored_header(message, spec):
                error = {"code": -32020, "message": "Header mismatch"}
                answer = {"jsonrpc": "2.0", "id": message["id"], "error": error}
                return self.reply(400, {"content-type": "application/json"}, server.encoded(answer))
            how = message.get("params", {}).get("arguments", {}).pop("http", {})
            if "status" in how:
                return self.reply(
                    how["status"], how.get("headers", ()), how.get("body", "").encode()
                )
            messages = sessions.get(key) or queue.SimpleQueue()
            headers = {name.lower(): value for name, value in self.headers.items()}
            request = server.take(message, messages.put, headers)
            if request is not None:
                threading.Thread(target=request.answer, daemon=True).start()
            if request is None or spec.get("sse"):
                return self.reply(how.get("late", 202))
            return self.answer(request, messages, how)

        def answer(self, request, messages, how):
            session = {}
            if request.method == "initialize" and not server.spec().get("sessionless"):
                session["mcp-session-id"] = uuid.uuid4().hex
                sessions[session["mcp-session-id"]] = None
            if "json" in how:
                before, inside = map(bytes.fromhex, how["json"])
                body = before + server.encoded(messages.get()).replace(b"HERE", inside)
                self.reply(200, {"content-type": "application/json"}, body)
            elif "swap" in how:
                swapped.append(own := messages.get())
                both_calls.wait()
                other = next(answer for answer in swapped[-2:] if answer is not own)
                time.sleep(how["swap"])
                if how.get("plain"):
                    self.reply(200, {"content-type": "application/json"}, server.encoded(other))
                else:
                    messages.put(other)
                    self.stream(messages)
            elif "stray" in how:
                self.reply(200, {"content-type": "text/event-stream"})
                threading.Timer(0.3, server.broadcasts[-1], [messages.get()]).start()
            elif "resume" in how:
                first = b"data: %b\n\n" % server.encoded(how["replay"]) if "replay" in how else b""
                resumable["first"] = (messages, (), first)
                self.reply(200, {"content-type": "text/event-stream"}, b"id: first\nretry: 50\n\n")
                if how["resume"] == "never":
                    os._exit(1)
            elif not self.stream(messages, session):
                server.record({"method": "notifications/cancelled" if request.modern else "closed"})
                request.cancelled.set()

        def lacks_a_mirrored_header(self, message, spec):
            params = message.get("params", {})
            return any(
                f"mcp-param-{schema['x-mcp-header']}" not in self.headers
                for tool in spec["tools"]
                if message.get("method") == "tools/call" and tool["name"] == params["name"]
                for name, schema in tool["inputSchema"].get("properties", {}).items()
                if "x-mcp-header" in schema and name in params["arguments"]
                if self.headers["mcp-method"]
            )

    ThreadingHTTPServer.request_queue_size = 128
    listener = ThreadingHTTPServer(("127.0.0.1", server.spec().get("port", 0)), Handler)
    if "tls" in server.spec():
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(server.spec()["tls"])
        listener.socket = context.wrap_socket(listener.socket, server_side=True)
    print(listener.server_port, flush=True)
    listener.serve_forever()
