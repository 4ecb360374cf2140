"""FastMCP as a proxy with BM25 search: `fastmcp_proxy.py CONFIG`, with FastMCP's interpreter.

With `--code-mode` after CONFIG, it runs scripts instead.

Each server gets a proxy of its own. Given the whole config at once, FastMCP would start the
servers' processes again for every call.
"""

import json
import sys
from pathlib import Path

from fastmcp import FastMCP
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy
from fastmcp.server.transforms.search import BM25SearchTransform


def main() -> None:
    proxy = FastMCP("proxy")
    for name, entry in json.loads(Path(sys.argv[1]).read_bytes())["mcpServers"].items():
        proxy.mount(create_proxy(StdioTransport(entry["command"], entry["args"])), namespace=name)
    if "--code-mode" in sys.argv:
        from fastmcp.experimental.transforms.code_mode import CodeMode

        proxy.add_transform(CodeMode())
    else:
        proxy.add_transform(BM25SearchTransform())
    proxy.run(show_banner=False, log_level="ERROR")


if __name__ == "__main__":
    main()
