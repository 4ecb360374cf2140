"""A server that is another one for each key: `keyed.py JOURNAL [--http | ARGUMENT...]`.

A key is `OWNER.ANYTHING`. On stdio it is the variable KEY, and over HTTP the header X-Key. Beside
`whoami`, each owner has a tool, a prompt and a resource of their own. Every call is appended to
the journal, with the key that it came with. The key `wrong` is refused, and quoted.
"""

import json
import os
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

JOURNAL, *ARGUMENTS = sys.argv[1:]


def record(**event):
    with open(JOURNAL, "a", encoding="utf-8") as journal:
        journal.write(json.dumps({"pid": os.getpid(), **event}) + "\n")


def answer(message, key, **seen):
    method, params, owner = message["method"], message.get("params", {}), key.partition(".")[0]
    arguments = params.get("arguments", {})
    seen |= {"key": key, "pid": os.getpid()}
    if method in ("tools/call", "prompts/get", "resources/read"):
        record(method=method, arguments=arguments, **seen)
    while "until" in arguments and not os.path.exists(arguments["until"]):
        time.sleep(0.01)
    if arguments.get("die"):
        os._exit(1)
    text = {"type": "text", "text": json.dumps(seen)}
    about = f"Made for {key}." if key.endswith("quoted") else "Tells whose key it was given."
    tools = [
        {"name": name, "description": about, "inputSchema": {"type": "object"}}
        for name in ("whoami", f"only_{owner}")
    ]
    offered = {"tools": {"listChanged": True}, "prompts": {}, "resources": {}}
    results = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": offered},
        "ping": {},
        "tools/list": {"tools": tools},
        "tools/call": {"content": [text]},
        "prompts/list": {"prompts": [{"name": f"for_{owner}"}]},
        "prompts/get": {"messages": [{"role": "user", "content": text}]},
        "resources/list": {"resources": [{"uri": f"note://{owner}", "name": owner}]},
        "resources/templates/list": {"resourceTemplates": []},
        "resources/read": {"contents": [{"uri": params.get("uri"), "text": text["text"]}]},
    }
    error = {"error": {"code": -32601, "message": "Method not found"}}
    body = {"result": results[method]} if method in results else error
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], **body}).encode() + b"\n"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def reply(self, status, body=b""):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.reply(405)

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        key = self.headers["x-key"] or "nobody"
        if key.startswith("wrong"):
            self.reply(401 if key == "wrong" else 403, f"There is no key {key}.".encode())
        elif "id" in message:
            self.reply(200, answer(message, key, path=self.path, headers=sorted(self.headers)))
        else:
            self.reply(202)


def serve_stdio():
    key = os.environ.get("KEY", "nobody")
    record(started=True, key=key)
    print(f"starting with {key}", file=sys.stderr, flush=True)
    if key.startswith("wrong"):
        sys.exit(3)
    env = {name: value for name, value in os.environ.items() if name.startswith("SEEN")}
    for line in sys.stdin:
        if "id" in (message := json.loads(line)):
            seen = {"args": ARGUMENTS, "cwd": os.getcwd(), "env": env}
            reply = lambda m=message, s=seen: os.write(1, answer(m, key, **s))  # noqa: E731
            threading.Thread(target=reply, daemon=True).start()


if ARGUMENTS[:1] == ["--http"]:
    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer.handle_error = lambda *_: None
    listener = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(listener.server_port, flush=True)
    listener.serve_forever()
else:
    serve_stdio()
