"""Replays a recorded server on stdio: `replay.py FILE`. A call answers with what it was given.

FILE is JSON with `tools`, and perhaps `instructions`. On SIGUSR1, the server reads it again and
says that its tools have changed.
"""

import json
import signal
import sys
from pathlib import Path


def result_of(recorded, method, params):
    if method == "initialize":
        return {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {"listChanged": True}},
            "serverInfo": {"name": "replay", "version": "1"},
            "instructions": recorded.get("instructions") or "",
        }
    if method == "tools/list":
        return {"tools": recorded["tools"]}
    if method == "tools/call":
        called = {"tool": params["name"], "arguments": params.get("arguments")}
        return {"content": [{"type": "text", "text": json.dumps(called)}]}
    return {} if method == "ping" else None


def read_recording():
    return json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))


def send(message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def main():
    recorded = read_recording()

    def change(*_):
        recorded.update(read_recording())
        send({"method": "notifications/tools/list_changed"})

    if hasattr(signal, "SIGUSR1"):
        signal.signal(signal.SIGUSR1, change)
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if "id" in request and "method" in request:
            result = result_of(recorded, request["method"], request.get("params") or {})
            unknown = {"error": {"code": -32601, "message": "Method not found"}}
            body = unknown if result is None else {"result": result}
            send({"id": request["id"], **body})


if __name__ == "__main__":
    main()
