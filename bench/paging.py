"""How much the proxy's peak memory grows while it pages one large result. Linux only.

python -m bench.paging [MEGABYTES]
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

_SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
    if request["method"] == "tools/list":
        result = {"tools": [{"name": "read", "inputSchema": {"type": "object"}}]}
    if request["method"] == "tools/call":
        result = json.load(open(request["params"]["arguments"]["file"], encoding="utf-8"))
    answer = {"jsonrpc": "2.0", "id": request["id"], "result": result}
    sys.stdout.buffer.write(json.dumps(answer, ensure_ascii=False).encode() + b"\\n")
    sys.stdout.buffer.flush()
"""
KINDS = ("log", "log with emoji", "JSON text", "structured rows")


def result_of(kind: str, size: int) -> dict[str, Any]:
    row = {"id": 1234567, "city": "Reykjavik", "note": "paid in full on delivery"}
    rows = {"rows": [row] * (size // (len(json.dumps(row)) + 2))}
    if kind == "structured rows":
        return {"content": [], "structuredContent": rows}
    line = f"12:00:00 INFO the request was served {'🙂' if 'emoji' in kind else 'well'}\n"
    text = json.dumps(rows) if kind == "JSON text" else line * (size // len(line.encode()))
    return {"content": [{"type": "text", "text": text}]}


def growth(kind: str, size: int, folder: Path) -> int:
    """In bytes, from just before the call to the peak."""
    server = {"command": sys.executable, "args": ["-c", _SERVER]}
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
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as folder:
            grown = growth(kind, size, Path(folder))
        print(f"{kind:16} {grown / 10**6:4.0f} MB, {grown / size:.1f} times its size")


if __name__ == "__main__":
    main(*sys.argv[1:])
