"""Replays a recorded server on stdio: `replay.py FILE`. A call answers with what it was given.

FILE is JSON with `tools`, and perhaps `instructions`.
"""

import json
import sys
from pathlib import Path


def result_of(recorded, method, params):
    if method == "initialize":
        return {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "replay", "version": "1"},
            "instructions": recorded.get("instructions") or "",
        }
    if method == "tools/list":
        return {"tools": recorded["tools"]}
    if method == "tools/call":
        called = {"tool": params["name"], "arguments": params.get("arguments")}
        return {"content": [{"type": "text", "text": json.dumps(called)}]}
    return {} if method == "ping" else None


def main():
    recorded = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if "id" in request and "method" in request:
            result = result_of(recorded, request["method"], request.get("params") or {})
            unknown = {"error": {"code": -32601, "message": "Method not found"}}
            body = unknown if result is None else {"result": result}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)


if __name__ == "__main__":
    main()
