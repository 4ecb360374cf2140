"""One end of a JSON-RPC conversation: matches answers to requests, and carries cancellation."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct

from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    TOO_DEEP,
    Json,
    RequestId,
    RpcError,
    Undelivered,
    is_request_id,
    notification,
)

CANCELLED = "notifications/cancelled"
_log = logging.getLogger(__name__)


class Incoming(Struct, frozen=True):
    """A request or a notification from the other side."""

    method: str
    params: Json
    id: RequestId | None = None
    related: RequestId | None = None
    """Our own request on whose stream this arrived, where the transport can tell."""


class Delivery(Struct, eq=False):
    """Whether one request has reached the other side. Every outcome that we report rests on it.

    A transport clears `sent` while it holds the request back, or once it knows that the request
    was turned away. One that cannot tell leaves it set.
    """

    sent: bool = True
    withdraw: Callable[[], None] | None = None
    """Set by the transport, and called if the wait ends with no answer. A request that is unsent
    after that must never be sent."""


class Route(Struct, frozen=True):
    """What a transport may need beside a message."""

    headers: dict[str, str] | None = None
    related: RequestId | None = None
    delivery: Delivery | None = None
    """Every request has one, and no other message."""


NO_ROUTE = Route()


def as_rpc_error(error: Exception) -> RpcError:
    """The answer for whatever a handler raised."""
    if isinstance(error, RpcError):
        return error
    if isinstance(error, ToolsearchError | Undelivered):
        return RpcError(INTERNAL_ERROR, str(error))
    if isinstance(error, RecursionError):
        return RpcError(INTERNAL_ERROR, f"Refused: {TOO_DEEP}.")
    _log.error("A request failed unexpectedly.", exc_info=error)
    return RpcError(INTERNAL_ERROR, f"toolsearch failed unexpectedly: {type(error).__name__}.")


class Peer:
    """One end of a conversation. `send` must not block, and must keep messages in order."""

    def __init__(
        self,
        send: Callable[[Json, Route], None],
        on_request: Callable[[Incoming], Awaitable[Json]],
        on_notification: Callable[[Incoming], None],
    ) -> None:
        self._send, self._on_request, self._on_notification = send, on_request, on_notification
        self._ids = itertools.count(1)
        self._waiting: dict[RequestId, tuple[str, asyncio.Future[Json]]] = {}
        self.heard = 0
        """How many messages have come."""
        self.handling: dict[RequestId, asyncio.Task[None]] = {}
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[str] = self._loop.create_future()
        """Gets the cause when the conversation is over."""
        self._recorded = ""

    @property
    def ending(self) -> Undelivered:
        """What a request raises once the conversation is over."""
        return Undelivered(self.ended.result(), sent=False, recorded=self._recorded)

    def new_id(self) -> int:
        return next(self._ids)

    async def request(
        self,
        method: str,
        params: Json | None = None,
        *,
        route: Route = NO_ROUTE,
        request_id: RequestId | None = None,
        cancellable: bool = True,
    ) -> Json:
        """Raises `RpcError` or `Undelivered`. Cancelling the wait tells the other side."""
        if self.ended.done():
            raise self.ending
        request_id = request_id or self.new_id()
        answer: asyncio.Future[Json] = self._loop.create_future()
        self._waiting[request_id] = (method, answer)
        delivery = route.delivery or Delivery()
        delivery.sent = True
        try:
            message = {**notification(method, params), "id": request_id}
            self._send(message, Route(route.headers, route.related, delivery))
            return await answer
        except (asyncio.CancelledError, Undelivered) as error:
            if delivery.withdraw is not None:
                delivery.withdraw()
            if isinstance(error, Undelivered):
                sent = delivery.sent and error.sent
                raise Undelivered(str(error), sent=sent, recorded=error.recorded) from None
            if cancellable and delivery.sent and answer.cancelled():
                self.notify(CANCELLED, {"requestId": request_id}, Route(related=route.related))
            raise
        finally:
            del self._waiting[request_id]
            delivery.withdraw = None

    def notify(self, method: str, params: Json | None = None, route: Route = NO_ROUTE) -> None:
        if not self.ended.done():
            self._send(notification(method, params), route)

    def feed(self, message: Any, *, whole: bool = True, related: RequestId | None = None) -> None:
        """Takes one decoded message. `whole` is false if its deepest parts are missing."""
        if self.ended.done():
            return
        self.heard += 1
        if isinstance(message, list) and message:
            for part in message:
                self.feed(part if isinstance(part, dict) else None, whole=whole, related=related)
        elif not isinstance(message, dict):
            self.refuse(None, RpcError(INVALID_REQUEST, "A message must be a JSON object."))
        elif "method" not in message and ("result" in message or "error" in message):
            self._take_answer(message, whole)
        else:
            self._take_request(message, whole, related)

    def refuse(self, request_id: RequestId | None, error: RpcError) -> None:
        self._send(error.answer(request_id), NO_ROUTE)

    def fail(self, request_id: RequestId | None, error: Exception) -> None:
        """Ends the wait for one request, or for all of them where it is not known which."""
        for key in list(self._waiting) if request_id is None else [request_id]:
            if key in self._waiting and not self._waiting[key][1].done():
                self._waiting[key][1].set_exception(error)

    def close(self, cause: str, *, recorded: str = "") -> None:
        if self.ended.done():
            return
        self.ended.set_result(cause)
        self._recorded = recorded
        self.fail(None, Undelivered(cause, recorded=recorded))
        for task in self.handling.values():
            task.cancel()

    def _take_answer(self, message: Json, whole: bool) -> None:
        key = message.get("id")
        if key is None and "error" in message and len(self._waiting) == 1:
            (key,) = self._waiting  # It could not read our request, and so neither its id.
        if isinstance(key, str) and key.isascii() and key.isdigit() and len(key) < 19:
            key = int(key)  # Some servers echo a number as a string.
        if not isinstance(key, RequestId) or key not in self._waiting:
            return
        method, answer = self._waiting[key]
        if message.get("error") is not None:
            self.fail(key, RpcError.from_json(message["error"]))
        elif not whole and not method.endswith("/list"):
            # A listing can lose its too-deep entries one by one; a result is all or nothing.
            self.fail(key, Undelivered(TOO_DEEP))
        elif not isinstance(message.get("result"), dict):
            self.fail(key, Undelivered("its answer's result is not a JSON object"))
        elif not answer.done():
            answer.set_result(message["result"])

    def _take_request(self, message: Json, whole: bool, related: RequestId | None) -> None:
        method, params, key = message.get("method"), message.get("params"), message.get("id")
        params = {} if params is None else params
        if "id" not in message and isinstance(method, str):
            if isinstance(params, dict) and whole:
                self._take_notification(Incoming(method, params, related=related))
        elif key is None or not is_request_id(key) or not isinstance(method, str):
            error = RpcError(INVALID_REQUEST, "A request needs a method, and an id.")
            self.refuse(key if is_request_id(key) else None, error)
        elif key in self.handling:
            self.refuse(key, RpcError(INVALID_REQUEST, f"The id {key!r} is already in use."))
        elif not isinstance(params, dict) or not whole:
            cause = "params must be an object" if whole else TOO_DEEP
            self.refuse(key, RpcError(INVALID_PARAMS, f"Refused: {cause}."))
        else:
            task = self._loop.create_task(self._answer(Incoming(method, params, key, related)))
            self.handling[key] = task
            task.add_done_callback(lambda _: self._forget(key, task))

    def _take_notification(self, incoming: Incoming) -> None:
        if incoming.method != CANCELLED:
            self._on_notification(incoming)
        elif is_request_id(key := incoming.params.get("requestId", "")) and key in self.handling:
            self.handling[key].cancel()

    async def _answer(self, incoming: Incoming) -> None:
        try:
            result = await self._on_request(incoming)
            self._send({"jsonrpc": "2.0", "id": incoming.id, "result": result}, NO_ROUTE)
        except Exception as error:
            self.refuse(incoming.id, as_rpc_error(error))
        self._forget(incoming.id, asyncio.current_task())

    def _forget(self, key: RequestId | None, task: object) -> None:
        if key is not None and self.handling.get(key) is task:
            del self.handling[key]
