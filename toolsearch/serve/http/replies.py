"""Plain ASGI replies and refusals."""

from collections.abc import Mapping

from starlette.types import Send

from toolsearch.protocol.messages import INVALID_REQUEST, Json, RpcError, encode


class Denial(Exception):
    """Refuses an HTTP request. Its cause is sent and logged, so it quotes no client's text."""

    def __init__(self, status: int, cause: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(cause)
        self.status, self.headers = status, headers or {}


async def reply(
    send: Send, status: int, message: Json | bytes = b"", headers: Mapping[str, str] | None = None
) -> None:
    body = message if isinstance(message, bytes) else encode(message)
    fields = {"content-length": str(len(body)), **(headers or {})}
    if body:
        fields["content-type"] = "application/json"
    encoded = [(name.encode(), value.encode()) for name, value in fields.items()]
    await send({"type": "http.response.start", "status": status, "headers": encoded})
    await send({"type": "http.response.body", "body": body})


async def refuse(
    send: Send, status: int, cause: str, headers: Mapping[str, str] | None = None
) -> None:
    """As a JSON-RPC error, which clients know how to show."""
    await reply(send, status, RpcError(INVALID_REQUEST, cause).answer(None), headers)
