"""Asks a modern client a question in mid-call.

Such a client cannot be sent a request. So the call is *suspended*: it keeps running here, the
client gets `input_required`, and its retry brings the answers and picks the call up again.
"""

import asyncio
import itertools
import secrets
from collections.abc import Callable, Coroutine
from typing import Any

from toolsearch.downstream.interfaces import AskElsewhere, Headers, Unanswered
from toolsearch.downstream.server_requests import ANSWER_SECONDS
from toolsearch.protocol.messages import INTERNAL_ERROR, INVALID_PARAMS, Json, RpcError, object_at
from toolsearch.serve.client import Request

MAX_SUSPENDED = 100
"""For each identity."""
_SIBLING_SECONDS = 0.02
"""Questions that a server asks together should reach the user together."""


class SuspendableCall:
    """The `Caller` of a modern client's call. It follows the call from request to request."""

    modern = True

    def __init__(self, request: Request) -> None:
        self.request, self.client, self.identity = request, request.client, request.identity
        self.passes_input_required = True
        self.questions: dict[str, tuple[Json, asyncio.Future[Json]]] = {}
        self.changed = asyncio.Event()
        self.unable: RpcError | None = None
        """The server asked for something that the client did not declare."""
        self._numbers = itertools.count(1)

    @property
    def capabilities(self) -> Json:
        return self.request.capabilities

    @property
    def headers(self) -> Headers:
        return self.request.headers

    @property
    def log_level(self) -> str | None:
        return self.request.log_level

    def notify(self, method: str, params: Json) -> None:
        self.request.notify(method, params)

    def finished(self, task: asyncio.Task[Json]) -> None:
        if not task.cancelled():
            task.exception()  # Marks it as seen, in case the client never comes back for it.
        self.changed.set()

    async def ask(self, method: str, params: Json) -> Json:
        try:
            question = {"method": method, "params": self.request.translate_question(method, params)}
        except RpcError as error:
            self.unable = error
            raise
        key = f"question-{next(self._numbers)}"
        answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self.questions[key] = (question, answer)
        self.changed.set()
        try:
            return await answer
        finally:
            self.questions.pop(key, None)


class SuspendedCalls:
    """The calls that wait for a modern client to come back with its answers."""

    def __init__(self) -> None:
        self._mark = f"toolsearch.{secrets.token_urlsafe(6)}."
        """Tells our states from those of a server, or of another proxy."""
        self._suspended: dict[
            str, tuple[SuspendableCall, asyncio.Task[Json], asyncio.TimerHandle]
        ] = {}

    async def run(
        self,
        request: Request,
        handler: Callable[[Request, SuspendableCall], Coroutine[Any, Any, Json]],
    ) -> Json:
        state = request.params.get("requestState")
        if isinstance(state, str) and state.startswith(self._mark):
            call, task = self._resume(state, request)
        else:
            call = SuspendableCall(request)
            task = asyncio.create_task(handler(request, call))
            task.add_done_callback(call.finished)
        try:
            while not task.done() and not call.questions:
                call.changed.clear()
                await call.changed.wait()
                if call.questions:
                    await asyncio.sleep(_SIBLING_SECONDS)
        except asyncio.CancelledError:
            _abandon(call, task)
            raise
        if not task.done():
            return self._suspend(call, task)
        for _, answer in call.questions.values():
            if not answer.done():
                answer.set_exception(AskElsewhere())
        if call.unable and (task.exception() or task.result().get("isError")):
            raise call.unable
        return task.result()

    def close(self) -> None:
        for state in list(self._suspended):
            self._expire(state)

    def _suspend(self, call: SuspendableCall, task: asyncio.Task[Json]) -> Json:
        own = [state for state, (c, _, _) in self._suspended.items() if c.identity == call.identity]
        if len(own) >= MAX_SUSPENDED:
            self._expire(own[0])
        state = self._mark + secrets.token_urlsafe(24)
        timer = asyncio.get_running_loop().call_later(ANSWER_SECONDS, self._expire, state)
        self._suspended[state] = (call, task, timer)
        asked = {key: question for key, (question, _) in call.questions.items()}
        return {"resultType": "input_required", "inputRequests": asked, "requestState": state}

    def _resume(self, state: str, request: Request) -> tuple[SuspendableCall, asyncio.Task[Json]]:
        suspended = self._suspended.get(state)
        if suspended is None or _subject(suspended[0].request) != _subject(request):
            raise RpcError(INVALID_PARAMS, "This requestState has expired, or is not this call's.")
        call, task, timer = self._suspended.pop(state)
        timer.cancel()
        call.request = request
        for key, answer in object_at(request.params, "inputResponses").items():
            if key in call.questions and isinstance(answer, dict):
                waiting = call.questions.pop(key)[1]
                if not waiting.done():
                    waiting.set_result(answer)
        return call, task

    def _expire(self, state: str) -> None:
        call, task, timer = self._suspended.pop(state)
        timer.cancel()
        _abandon(call, task)


def _subject(request: Request) -> tuple[object, ...]:
    named = (request.params.get(key) or None for key in ("name", "uri", "arguments"))
    return (request.session.identity, request.method, *named)


def _abandon(call: SuspendableCall, task: asyncio.Task[Json]) -> None:
    task.cancel()
    for _, answer in call.questions.values():
        if not answer.done():
            answer.set_exception(Unanswered(INTERNAL_ERROR, "The client gave no answer."))
