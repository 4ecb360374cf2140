"""A modern client's request: one POST, answered as JSON or, with more to say, as a stream."""

import asyncio
from typing import Any

from mcp.shared import inbound
from starlette.requests import Request as HttpRequest
from starlette.types import Send

from toolsearch.deferral.view import Audience
from toolsearch.protocol.eras import MODERN, check_envelope
from toolsearch.protocol.messages import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    PARSE_ERROR,
    Json,
    RpcError,
    Undelivered,
    encode,
    is_request_id,
    notification,
    object_at,
)
from toolsearch.protocol.peer import NO_ROUTE, Route, as_rpc_error
from toolsearch.proxy.session import Session
from toolsearch.serve.client import Client, Request
from toolsearch.serve.dispatcher import Dispatcher
from toolsearch.serve.http.replies import refuse, reply

_HEADER_MISMATCH = -32020
_KEEP_ALIVE_SECONDS = 15
_MAX_UNSENT = 1000
"""Notifications for a client that does not read. Later ones are dropped; the answer never is."""
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]


class _Response:
    """The `Channel` of one request."""

    def __init__(self) -> None:
        self.messages: asyncio.Queue[Json | None] = asyncio.Queue()
        """None means that the client has gone."""

    def notify(self, method: str, params: Json | None = None, route: Route = NO_ROUTE) -> None:
        if self.messages.qsize() < _MAX_UNSENT:
            self.messages.put_nowait(notification(method, params))

    async def request(
        self, method: str, params: Json | None = None, *, route: Route = NO_ROUTE
    ) -> Json:
        raise Undelivered("a modern client takes no requests", sent=False)


async def serve_modern(
    dispatcher: Dispatcher,
    http: HttpRequest,
    message: Any,
    send: Send,
    identity: str,
    audience: Audience,
) -> None:
    if http.method != "POST":
        return await refuse(send, 405, f"Revision {MODERN} uses only POST.", {"allow": "POST"})
    sound = isinstance(message, dict) and isinstance(message.get("method"), str)
    if sound and "id" not in message:
        return await reply(send, 202)
    if not sound or not is_request_id(message["id"]):
        return await refuse(send, 400, "The body must be one JSON-RPC request or notification.")
    response = _Response()
    client = Client(response, Session(dispatcher.core, identity, audience, lasting=False))
    request = Request(client, message["method"], object_at(message, "params"), message["id"])
    try:
        _check_headers(http, message, request)
    except RpcError as error:
        return await reply(send, 400, error.answer(request.id))

    async def answer() -> None:
        try:
            final = {"jsonrpc": "2.0", "id": request.id, "result": await dispatcher.handle(request)}
        except Exception as error:
            final = as_rpc_error(error).answer(request.id)
        response.messages.put_nowait(final)

    async def notice_departure() -> None:
        while (await http.receive())["type"] != "http.disconnect":
            pass
        response.messages.put_nowait(None)

    # Closing the response is how a modern client cancels.
    tasks = [asyncio.create_task(answer()), asyncio.create_task(notice_departure())]
    try:
        await _deliver(response.messages, send)
    finally:
        for task in tasks:
            task.cancel()


def _check_headers(http: HttpRequest, message: Json, request: Request) -> None:
    if repeated := inbound.find_duplicated_routing_header(http.headers.items()):
        raise RpcError(_HEADER_MISMATCH, f"The {repeated} header appears more than once.")
    verdict = inbound.classify_inbound_request(message, headers=http.headers)
    rejection = verdict if isinstance(verdict, inbound.InboundLadderRejection) else None
    if rejection is None and request.method == "tools/call":
        # Only for a listed tool: of any other, the client has no schema to mirror from.
        tool = request.session.view.upfront.get(str(request.params.get("name")))
        if tool is not None:
            arguments = object_at(request.params, "arguments")
            rejection = inbound.validate_mcp_param_headers(tool.schema, arguments, http.headers)
    if rejection is not None:
        raise RpcError(rejection.code, rejection.message, rejection.data)
    check_envelope(request.meta)


async def _deliver(messages: asyncio.Queue[Json | None], send: Send) -> None:
    streaming = False
    while True:
        try:
            async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
                message = await messages.get()
        except TimeoutError:
            message = {}
        if message is None:
            return await (send({"type": "http.response.body"}) if streaming else reply(send, 400))
        final = "id" in message
        if final and not streaming:
            return await reply(send, _status(message), message)
        if not streaming:
            streaming = True
            await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
        event = b"event: message\ndata: %b\n\n" % encode(message) if message else b": ping\n\n"
        await send({"type": "http.response.body", "body": event, "more_body": not final})
        if final:
            return None


def _status(answer: Json) -> int:
    code = object_at(answer, "error").get("code", 0)
    # Past the header checks, these three come from a handler and are no fault of the HTTP request.
    if code in (PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS):
        return 200
    return inbound.ERROR_CODE_HTTP_STATUS.get(code, 200)
