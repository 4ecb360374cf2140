"""A connected client, and one request of it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from toolsearch.downstream.interfaces import Headers, Unanswered, no_headers
from toolsearch.downstream.server_requests import ANSWER_SECONDS
from toolsearch.downstream.timing import Deadline
from toolsearch.protocol.eras import (
    CAPABILITIES_KEY,
    LOG_LEVEL_KEY,
    LOG_LEVELS,
    SERVER_REQUESTS,
    VERSION_KEY,
    can_answer,
    is_wanted,
    server_request_for,
)
from toolsearch.protocol.messages import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    MISSING_CAPABILITY,
    Json,
    RequestId,
    RpcError,
    Undelivered,
    object_at,
)
from toolsearch.protocol.peer import Route
from toolsearch.proxy.session import Session


class Channel(Protocol):
    """The way back to a client. A `Peer` is one."""

    def notify(self, method: str, params: Json | None = None, route: Route = ...) -> None: ...

    async def request(
        self, method: str, params: Json | None = None, *, route: Route = ...
    ) -> Json: ...


@dataclass(eq=False)
class Client:
    """The wire's side of a session: a stdio connection, a legacy HTTP session or a modern POST."""

    channel: Channel
    session: Session
    # The rest is set by a legacy client's handshake and requests.
    version: str | None = None
    log_level: str | None = None
    initialized: asyncio.Event = field(default_factory=asyncio.Event)
    subscriptions: dict[str, Callable[[], None]] = field(default_factory=dict)
    """By URI, what ends each."""


class Request:
    """One request of a client. Servers see it as their `Caller`, unless it can be suspended."""

    passes_input_required = False

    def __init__(
        self,
        client: Client,
        method: str,
        params: Json,
        request_id: RequestId | None,
        headers: Headers = no_headers,
    ) -> None:
        self.headers = headers
        self.client, self.method, self.params, self.id = client, method, params, request_id
        self.session, self.identity = client.session, client.session.identity
        self.meta = object_at(params, "_meta")
        self.modern = VERSION_KEY in self.meta
        self.answered = request_id is None

    @property
    def capabilities(self) -> Json:
        return object_at(self.meta, CAPABILITIES_KEY) if self.modern else self.session.capabilities

    @property
    def log_level(self) -> str | None:
        return self.meta.get(LOG_LEVEL_KEY) if self.modern else self.client.log_level

    def text(self, key: str) -> str:
        value = self.params.get(key)
        if not isinstance(value, str):
            raise RpcError(INVALID_PARAMS, f'{self.method} needs "{key}", a string.')
        return value

    def set_log_level(self) -> str:
        """Applies a `logging/setLevel` to its client, and returns the level."""
        if (level := self.text("level")) not in LOG_LEVELS:
            raise RpcError(INVALID_PARAMS, f'"level" must be one of {", ".join(LOG_LEVELS)}.')
        self.client.log_level = level
        return level

    def notify(self, method: str, params: Json) -> None:
        if method == "notifications/progress":
            if self.answered or self.meta.get("progressToken") is None:
                return
            params = {**params, "progressToken": self.meta["progressToken"]}
        elif method == "notifications/message":
            # A modern client gets logs only during a request that asks for them.
            level = self.log_level or (None if self.modern else "debug")
            if (
                not level
                or not is_wanted(params.get("level"), level)
                or (self.modern and self.answered)
            ):
                return
        elif self.modern:
            return
        self.client.channel.notify(method, params, self._route())

    def translate_question(self, method: str, params: Json) -> Json:
        """The question in this client's era. Raises if it did not say that it can answer."""
        if can_answer(self.capabilities, method, params):
            return server_request_for(self.modern, method, params)
        needed = SERVER_REQUESTS.get(method, method)
        message = f"The client does not support this kind of {needed}."
        if not self.modern:
            raise RpcError(METHOD_NOT_FOUND, message)
        detail: Json = {"tools": {}} if params.get("tools") else {}
        if needed == "elicitation" and (params.get("mode") == "url" or needed in self.capabilities):
            detail = {str(params.get("mode", "form")): {}}
        raise RpcError(MISSING_CAPABILITY, message, {"requiredCapabilities": {needed: detail}})

    async def ask(self, method: str, params: Json) -> Json:
        if self.modern:
            raise RpcError(
                INTERNAL_ERROR, f"A client cannot be asked anything during {self.method}."
            )
        if self.id is None:
            await self.client.initialized.wait()
        question = self.translate_question(method, params)
        try:
            async with Deadline(ANSWER_SECONDS):
                channel = self.client.channel
                return await channel.request(method, question or None, route=self._route())
        except (Undelivered, TimeoutError) as error:
            cause = str(error) or "the question has expired"
            raise Unanswered(INTERNAL_ERROR, f"The client gave no answer: {cause}.") from None

    def _route(self) -> Route:
        return Route(related=None if self.answered else self.id)
