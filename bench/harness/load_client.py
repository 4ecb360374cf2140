"""An HTTP client so thin that the cores are left to the service. httpx takes more than a call."""

import asyncio
import json
import secrets
from typing import Any
from urllib.parse import urlsplit

from toolsearch.protocol.eras import CAPABILITIES_KEY, MODERN, VERSION_KEY
from toolsearch.protocol.messages import Json

PATIENCE_SECONDS = 60
FAULTS = (OSError, EOFError, ValueError, LookupError)
"""What a request that went wrong raises."""
_META = {VERSION_KEY: MODERN, CAPABILITIES_KEY: {}}


class Crossed(Exception):
    """An answer is not the one for its request."""


class Client:
    """One token on one connection, with one request at a time."""

    def __init__(self, url: str, token: str, header: str = "") -> None:
        """`header` is one more line for each request, as in `name: value`."""
        self._url = urlsplit(url)
        self._headers = (
            f"host: {self._url.netloc}\r\n"
            "accept: application/json, text/event-stream\r\n"
            f"authorization: Bearer {token}\r\n"
            "content-type: application/json\r\n"
            f"mcp-protocol-version: {MODERN}\r\n"
            "mcp-method: tools/call\r\n"
        ) + (header and f"{header}\r\n")
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def ask(self, tool: str, **arguments: Any) -> Any:
        """Return the JSON in the text of a tool's result."""
        params = {"name": tool, "arguments": arguments, "_meta": _META}
        # All clients use one id, so a proxy that matched answers by id alone would cross them.
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        more = f"mcp-name: {tool}\r\ncontent-length: {len(body)}\r\n"
        text = await self._send(f"POST /mcp HTTP/1.1\r\n{self._headers}{more}\r\n{body}")
        answer = json.loads(text.rpartition("\ndata: ")[2])  # A slow answer comes as a stream.
        if "error" in answer or answer["result"].get("isError"):
            raise ValueError(text[:300])
        return json.loads(answer["result"]["content"][0]["text"])

    async def search(self, query: str, expected: Json | None) -> None:
        answer = await self.ask("search_tools", query=query)
        if expected is not None and answer != expected:
            raise Crossed

    async def call(self, name: str, tool: Json) -> None:
        keys = [*(tool["inputSchema"].get("required") or ()), "load_run_mark"]
        arguments = dict.fromkeys(keys, secrets.token_hex(8))
        echo = await self.ask("call_tool", name=name, arguments=arguments)
        if echo != {"tool": tool["name"], "arguments": arguments}:
            raise Crossed

    async def metric(self, name: str) -> float:
        """0 for one that is absent, as those of the process are except on Linux."""
        page = await self._send(f"GET /metrics HTTP/1.1\r\nhost: {self._url.netloc}\r\n\r\n")
        lines = page.splitlines()
        return sum(float(line.split()[1]) for line in lines if line.startswith(f"{name} "))

    def close(self) -> None:
        if self._streams is not None:
            self._streams[1].close()
            self._streams = None

    async def _send(self, request: str) -> str:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                if self._streams is None or self._streams[0].at_eof():
                    self.close()
                    self._streams = await asyncio.open_connection(
                        self._url.hostname, self._url.port
                    )
                reader, writer = self._streams
                writer.write(request.encode())
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                text = (await _read_body(reader, head)).decode()
        except BaseException:
            self.close()  # The rest of this answer would be taken for the next one.
            raise
        if not head.startswith(b"http/1.1 200"):
            raise ValueError(f"status {head.split()[1].decode()}: {text[:300]}")
        return text


async def _read_body(reader: asyncio.StreamReader, head: bytes) -> bytes:
    if length := head.partition(b"\r\ncontent-length:")[2]:
        return await reader.readexactly(int(length.partition(b"\r\n")[0]))
    body = b""
    while size := int(await reader.readline(), 16):
        body += (await reader.readexactly(size + 2))[:-2]
    await reader.readline()
    return body
