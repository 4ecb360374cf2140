"""A modern client's request: one POST, answered as JSON or, with more to say, as a stream."""

import asyncio
from typing import Any

from mcp.shared import inbound
from starlette.requests import Request as HttpRequest
from starlette.types import Send

from toolsearch.deferral.view import View, ViewKey
from toolsearch.protocol.eras import CAPABILITIES_KEY, CLIENT_KEY, MODERN, check_envelope
from toolsearch.protocol.messages import (
    HEADER_MISMATCH,
    INVALID_PARAMS,
    INVALID_REQUEST,
    PARSE_ERROR,
    Json,
    RpcError,
    Undelivered,
    is_request_id,
    notification,
    object_at,
)
from toolsearch.protocol.peer import NO_ROUTE, Route, as_rpc_error
from toolsearch.proxy.session import Session
from toolsearch.serve.client import Client, Request
from toolsearch.serve.dispatcher import Dispatcher
from toolsearch.serve.http.event_stream import EventStream
from toolsearch.serve.http.replies import refuse, reply


class _Response(EventStream):
    """The `Channel` of one request."""

    notified = False

    def notify(self, method: str, params: Json | None = None, route: Route = NO_ROUTE) -> None:
        self.notified = True
        self.put(notification(method, params))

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
    view_key: ViewKey,
) -> None:
    if http.method != "POST":
        return await refuse(send, 405, f"Revision {MODERN} uses only POST.", {"allow": "POST"})
    sound = isinstance(message, dict) and isinstance(message.get("method"), str)
    if sound and "id" not in message:
        return await reply(send, 202)
    if not sound or not is_request_id(message["id"]):
        return await refuse(send, 400, "The body must be one JSON-RPC request or notification.")
    response, params = _Response(), object_at(message, "params")
    meta = object_at(params, "_meta")
    name = object_at(meta, CLIENT_KEY).get("name")
    view_key = view_key.for_client(name, object_at(meta, CAPABILITIES_KEY))
    client = Client(response, Session(identity, view_key, stateful=False))
    request = Request(client, message["method"], params, message["id"], http.headers.getlist)
    try:
        _check_headers(http, message, request, dispatcher.core.registry.view_of(client.session))
    except RpcError as error:
        return await reply(send, 400, error.answer(request.id))

    async def answer() -> int:
        try:
            final = {"jsonrpc": "2.0", "id": request.id, "result": await dispatcher.handle(request)}
            response.put(final)
        except Exception as error:
            response.put(final := as_rpc_error(error).answer(request.id))
        response.end()
        return _status(final)

    answering = asyncio.create_task(answer())
    try:
        with response.while_connected(http.receive):
            await response.wait()
            if response.notified or not response.ended:
                return await response.deliver(send)
            status = answering.result() if answering.done() else 400
            return await reply(send, status, b"".join(response.outbox.take_all()))
    finally:
        answering.cancel()  # Closing the response is how a modern client cancels.


def _check_headers(http: HttpRequest, message: Json, request: Request, view: View) -> None:
    if repeated := inbound.find_duplicated_routing_header(http.headers.items()):
        raise RpcError(HEADER_MISMATCH, f"The {repeated} header appears more than once.")
    verdict = inbound.classify_inbound_request(message, headers=http.headers)
    rejection = verdict if isinstance(verdict, inbound.InboundLadderRejection) else None
    if rejection is None and request.method == "tools/call":
        # Only for a listed tool: of any other, the client has no schema to mirror from.
        tool = view.upfront.get(str(request.params.get("name")))
        if tool is not None:
            arguments = object_at(request.params, "arguments")
            rejection = inbound.validate_mcp_param_headers(tool.schema, arguments, http.headers)
    if rejection is not None:
        raise RpcError(rejection.code, rejection.message, rejection.data)
    check_envelope(request.meta)


def _status(answer: Json) -> int:
    code = object_at(answer, "error").get("code", 0)
    # Past the header checks, these three come from a handler and are no fault of the HTTP request.
    if code in (PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS):
        return 200
    return inbound.ERROR_CODE_HTTP_STATUS.get(code, 200)
