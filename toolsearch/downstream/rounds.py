"""Takes a client's request through as many rounds as the server needs, whatever their eras."""

import asyncio
import contextlib

from toolsearch.downstream.interfaces import Caller, ServerFailure
from toolsearch.downstream.server_requests import Call
from toolsearch.downstream.session import ServerSession
from toolsearch.protocol.eras import MAY_ASK, refuse_request_state
from toolsearch.protocol.messages import (
    INVALID_PARAMS,
    RESOURCE_NOT_FOUND,
    URL_ELICITATION_REQUIRED,
    Json,
    RpcError,
    object_at,
)

MAX_ROUNDS = 20
_RETRY_FIELDS = ("inputResponses", "requestState")
_VISIT_SECONDS = 30
_POLL_SECONDS = 0.25
"""A round with no server request means "not yet"."""


async def exchange(
    session: ServerSession, method: str, params: Json, call: Call, tool: Json
) -> Json:
    """`tool` is the definition for a tool call, and empty otherwise."""
    caller, schema = call.caller, tool.get("inputSchema")
    stateless = session.handshake.modern
    if stateless and caller.passes_input_required:
        return _signed(session, await session.forward(method, params, call, schema))
    refuse_request_state(params)
    first = params = {key: value for key, value in params.items() if key not in _RETRY_FIELDS}
    if method in MAY_ASK and not stateless:
        if session.server_requests.roots_missed:
            session.roots_changed()
            await session.request("ping")
        await session.server_requests.settle(call)
        if _needs_task(session, tool):
            return await _run_as_task(session, params, call)
    visits: list[asyncio.Event] = []
    for _ in range(MAX_ROUNDS):
        try:
            result = _signed(session, await session.forward(method, params, call, schema))
        except RpcError as error:
            # The modern code for this says less. A modern client gets it back from `error_for`.
            if stateless and (method, error.code) == ("resources/read", INVALID_PARAMS):
                raise RpcError(RESOURCE_NOT_FOUND, error.message, error.data) from None
            if error.code != URL_ELICITATION_REQUIRED:
                raise
            if visits:
                await _await_visits(visits, call)
                visits = []
            else:
                visits = await _visit_urls(session, error, call)
            continue
        if result.get("resultType") != "input_required":
            return result
        params = dict(first)
        if "requestState" in result:
            params["requestState"] = result["requestState"]
        if requests := object_at(result, "inputRequests"):
            call.leave_slot()
            with call.waiting_for_the_user():
                params["inputResponses"] = await _ask_all(caller, requests)
        else:
            await asyncio.sleep(_POLL_SECONDS)
    raise ServerFailure(
        f'Server "{session.server.name}" still asked for input after {MAX_ROUNDS} rounds.'
    )


def _signed(session: ServerSession, result: Json) -> Json:
    if result.get("resultType") == "input_required":
        for asked in object_at(result, "inputRequests").values():
            if params := object_at(asked, "params"):
                asked["params"] = session.server_requests.signed(asked.get("method"), params)
    return result


async def _ask_all(caller: Caller, requests: Json) -> Json:
    return {
        key: await caller.ask(
            str(object_at(requests, key).get("method")), object_at(asked, "params")
        )
        for key, asked in requests.items()
    }


async def _visit_urls(session: ServerSession, error: RpcError, call: Call) -> list[asyncio.Event]:
    """A legacy client handles this error itself. For a modern one it becomes elicitations.

    Returns what is set when the server reports each visit as complete.
    """
    listed = error.data.get("elicitations") if isinstance(error.data, dict) else None
    requests = [q for q in listed if isinstance(q, dict)] if isinstance(listed, list) else []
    for request in requests:
        request |= session.server_requests.signed("elicitation/create", request)
    visits = [session.server_requests.expect_completion(each, call.caller) for each in requests]
    if not call.caller.modern:
        raise error
    if not requests:
        said = "The server asked for a page, and named none"
        raise ServerFailure(f"{said}: {error.message}", recorded=said)
    call.leave_slot()
    with call.waiting_for_the_user():
        for request in requests:
            answer = await call.caller.ask("elicitation/create", request)
            if answer.get("action") != "accept":
                said = "The user did not open the page"
                raise ServerFailure(f"{said}: {error.message}", recorded=said)
    return visits


async def _await_visits(visits: list[asyncio.Event], call: Call) -> None:
    """Accepting means that the user has opened a page, not that they are through with it."""
    with call.waiting_for_the_user(), contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_VISIT_SECONDS):
            for visit in visits:
                await visit.wait()


def _needs_task(session: ServerSession, tool: Json) -> bool:
    required = object_at(tool, "execution").get("taskSupport") == "required"
    return required and "tasks" in session.handshake.capabilities


async def _run_as_task(session: ServerSession, params: Json, call: Call) -> Json:
    """Tasks are not offered to clients, so a tool that runs only as one is waited for here."""
    created = await session.forward("tools/call", {**params, "task": {}}, call, None)
    task = {"taskId": object_at(created, "task").get("taskId")}
    if task["taskId"] is None:
        return created
    try:
        return await session.forward("tasks/result", task, call, None)
    except asyncio.CancelledError:
        cancelling = session.request("tasks/cancel", task)
        session.tasks.start(asyncio.wait_for(cancelling, session.server.start_seconds))
        raise
