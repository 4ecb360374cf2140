"""How much the proxy's peak memory grows while it pages one large result. Linux only.

python -m bench.paging [MEGABYTES]
"""

import contextlib
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_SERVER = """
import http.server, json, sys

def answer(line):
    request = json.loads(line)
    if "id" not in request:
        return b""
    result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
    if request["method"] == "tools/list":
        result = {"tools": [{"name": "read", "inputSchema": {"type": "object"}}]}
    if request["method"] == "tools/call":
        result = json.load(open(request["params"]["arguments"]["file"], encoding="utf-8"))
    message = {"jsonrpc": "2.0", "id": request["id"], "result": result}
    return json.dumps(message, ensure_ascii=False).encode() + b"\\n"

class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = answer(self.rfile.read(int(self.headers["content-length"])))
        streams = sys.argv[1] == "event stream"
        self.send_response(200 if body else 202)
        self.send_header("content-type", "text/event-stream" if streams else "application/json")
        self.end_headers()
        self.wfile.write(b"data: %b\\n" % body if body and streams else body)

    def log_message(self, *_):
        pass

if sys.argv[1] != "stdio":
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
for line in sys.stdin:
    sys.stdout.buffer.write(answer(line))
    sys.stdout.buffer.flush()
"""
TRANSPORTS = ("stdio", "remote JSON", "event stream")
KINDS = ("log", "log with emoji", "JSON text", "structured rows")


def result_of(kind: str, size: int) -> dict[str, Any]:
    row = {"id": 1234567, "city": "Reykjavik", "note": "paid in full on delivery"}
    rows = {"rows": [row] * (size // (len(json.dumps(row)) + 2))}
    if kind == "structured rows":
        return {"content": [], "structuredContent": rows}
    line = f"12:00:00 INFO the request was served {'🙂' if 'emoji' in kind else 'well'}\n"
    text = json.dumps(rows) if kind == "JSON text" else line * (size // len(line.encode()))
    return {"content": [{"type": "text", "text": text}]}


@contextlib.contextmanager
def server_entry(transport: str) -> Iterator[dict[str, Any]]:
    arguments = ["-c", _SERVER, transport]
    if transport == "stdio":
        yield {"command": sys.executable, "args": arguments}
        return
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            yield {"url": f"http://127.0.0.1:{int(server.stdout.readline())}/mcp"}
        finally:
            server.kill()


def growth(kind: str, size: int, folder: Path, server: dict[str, Any]) -> int:
    """In bytes, from just before the call to the peak."""
    # With nothing deferred, no model is loaded meanwhile. `call_tool` answers all the same.
    config = {"mcpServers": {"files": server}, "toolSearch": {"mode": False}}
    files = {"config": config, "small": result_of(kind, 200_000), "large": result_of(kind, size)}
    for name, value in files.items():
        (folder / name).write_text(json.dumps(value), encoding="utf-8")
    places = ["--config", folder / "config", "--index", folder / "index"]
    command = [sys.executable, "-m", "toolsearch", "serve", *map(str, places)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as proxy:

        def ask(method: str, **params: Any) -> bytes:
            assert proxy.stdin and proxy.stdout
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            proxy.stdin.write(json.dumps(request).encode() + b"\n")
            proxy.stdin.flush()
            return next(line for line in proxy.stdout if "id" in json.loads(line))

        def read(name: str) -> None:
            inner = {"name": "files__read", "arguments": {"file": str(folder / name)}}
            if b"Result cut" not in (
                answer := ask("tools/call", name="call_tool", arguments=inner)
            ):
                raise RuntimeError(f"The result was not paged: {answer[:300]!r}")

        def memory(field: str) -> int:
            status = Path(f"/proc/{proxy.pid}/status").read_text(encoding="utf-8")
            return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024

        ask("initialize", protocolVersion="2025-11-25", capabilities={})
        read("small")
        before = memory("VmRSS")
        read("large")
        return memory("VmHWM") - before


def main(megabytes: str = "50") -> None:
    size = int(megabytes) * 10**6
    for transport in TRANSPORTS:
        for kind in KINDS:
            with tempfile.TemporaryDirectory() as folder, server_entry(transport) as server:
                grown = growth(kind, size, Path(folder), server)
            times = f"{grown / size:.1f} times its size"
            print(f"{transport:13} {kind:16} {grown / 10**6:4.0f} MB, {times}")


if __name__ == "__main__":
    main(*sys.argv[1:])
