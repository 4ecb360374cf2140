"""The stages that every tool call passes, whoever makes it. `STAGES`, at the end, lists them.

A stage stops a call by raising `ToolsearchError`, which becomes a result with `isError`.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial

from toolsearch.catalog.arguments import check
from toolsearch.catalog.hints import assurances
from toolsearch.catalog.text import cut, name_alone, printable
from toolsearch.catalog.tool import Tool
from toolsearch.deferral.access import needs_confirmation
from toolsearch.deferral.pages import ResultText
from toolsearch.downstream.interfaces import ServerFailure, ServerRun
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.eras import can_answer, refuse_request_state
from toolsearch.protocol.messages import Json, RpcError, encode, list_at
from toolsearch.protocol.unparsed import parse_rest, unparsed_bytes
from toolsearch.proxy.builtins import BUILTINS, handler_for
from toolsearch.proxy.builtins.call_tool import check_route
from toolsearch.proxy.builtins.read_result import is_sure_to_be_paged, shorten
from toolsearch.proxy.calls.call import CallDetails, CallRecord, CallState, Refusal, text_result
from toolsearch.proxy.calls.recorder import SHELL
from toolsearch.proxy.calls.resolving import refuse_if_held, resolve

_SHOWN_ARGUMENT_BYTES = 4000
_MAX_REASON = 500
_BLOCKS_AT_ONCE = 500
_log = logging.getLogger(__name__)


async def run(call: CallState) -> Json:
    """Passes a call through the stages and records how it ended. Raises a server's `RpcError`."""
    outcome, reason = "cancelled", ""
    try:
        for stage in STAGES:
            if waiting := stage(call):
                await waiting
        outcome = _outcome(call.result)
        return call.result
    except Exception as error:
        outcome = "refused" if isinstance(error, Refusal) else "failed"
        reason = _reason(error)
        if not isinstance(error, ToolsearchError):
            raise
        return text_result(str(error), is_error=True)
    finally:
        _record(call, outcome, reason, time.perf_counter() - call.began)


def authorize(call: CallState) -> None:
    """Checks the route. A tool that a rule forbids outright is in no view, and was not resolved."""
    tool = call.tool
    if call.via and tool.builtin and not BUILTINS[tool.name].via_call_tool:
        raise Refusal(
            f'{call.via} needs "name": the name of the tool to run. '
            f"{tool.name} can only be called directly."
        )
    check_route(call)
    # The client decided whether to ask its user by the definition that it was shown.
    if (
        call.via is None
        and not tool.builtin
        and (shown := call.session.memory.shown.get(tool.public))
    ):
        _refuse_if_riskier(tool, shown)


def check_arguments(call: CallState) -> None:
    """Stops a key that the server would ignore, from a model that may not have seen the schema."""
    tool, session = call.tool, call.session
    # A model that calls a listed tool directly has its schema, and the server has the last word.
    listed = call.via is None and tool.public in call.view.upfront and session.client_name != SHELL
    if listed and not tool.builtin:
        return
    mistakes = check(tool.public, tool.schema, call.arguments or {})
    if mistakes and (mistakes.misspelt or tool.builtin):
        said = f"{tool.public} was not run: {mistakes.summary}."
        raise Refusal(f"{said} {mistakes.correction}", recorded=said[:_MAX_REASON])
    call.advice = f"In the schema of {tool.public}, {'. '.join(mistakes[:2])}" if mistakes else ""


async def confirm(call: CallState) -> None:
    """Asks the user, if the config or the tool wants that."""
    if not _needs_confirmation(call):
        return
    name, caller = call.tool.public, call.request.caller
    start = encode(call.arguments or {})[: 2 * _SHOWN_ARGUMENT_BYTES]
    shown = cut(printable(start.decode(errors="ignore")), _SHOWN_ARGUMENT_BYTES)
    question = {
        "message": f"Run {name} with these arguments?\n{shown}",
        "requestedSchema": {"type": "object", "properties": {}},
    }
    if not can_answer(caller.capabilities, "elicitation/create", question):
        raise Refusal(
            f"{name} needs the user's confirmation, and this client cannot ask for it "
            "(it does not support elicitation). It was not run."
        )
    refuse_request_state(call.request.params)
    # A retry must come back to this call, or the user is asked again.
    caller.passes_input_required = False
    try:
        action = (await caller.ask("elicitation/create", question)).get("action")
    except RpcError as error:
        raise Refusal(f"{name} was not run, as asking the user failed: {error}") from None
    if action != "accept":
        raise Refusal(f"The user declined, so {name} was not run.")
    call.confirmed = True


async def execute(call: CallState) -> None:
    """Runs a built-in tool, or sends the call to its server."""
    if handler := handler_for(call.view, call.tool):
        call.result = await handler(call)
        return
    session, caller = call.session, call.request.caller
    params = {k: v for k, v in call.request.params.items() if k not in ("task", "arguments")}
    params["name"] = call.tool.name
    if call.arguments is not None:
        params["arguments"] = call.arguments
    connection = session.core.pool.connection(call.tool.server, session.identity, caller.modern)
    try:
        call.result = await connection.request(
            "tools/call",
            params,
            caller,
            partial(_recheck, call),
            partial(setattr, call, "sent", True),
        )
    except RpcError as error:
        said = error.answer(None)
        session.core.links.note_mentions(call.view, session.identity, call.tool.server, said)
        if call.run:
            session.memory.answered(call.tool.server, call.run)
        if call.advice:
            raise RpcError(error.code, f"{error.message}\n{call.advice}", error.data) from None
        raise
    if call.run:
        session.memory.answered(call.tool.server, call.run)
    if call.advice and call.result.get("isError"):
        advice = text_result(call.advice)["content"]
        call.result["content"] = [*list_at(call.result, "content"), *advice]


def parse_result(call: CallState) -> None:
    """Parses the bulk of a very large result, unless it will only be stored."""
    if (size := unparsed_bytes(call.result)) and not is_sure_to_be_paged(call, size):
        parse_rest(call.result)


async def rewrite_links(call: CallState) -> None:
    """Gives the result's resource links the URIs by which this client can read them."""
    session, blocks = call.session, list_at(call.result, "content")
    session.core.links.note_mentions(call.view, session.identity, call.tool.server, call.result)
    for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
        if start:
            await asyncio.sleep(0)  # Other requests get their turn.
        part = {"content": blocks[start : start + _BLOCKS_AT_ONCE]}
        session.core.links.rewrite(call.view, session.identity, call.tool.server, part)
    call.result = session.core.links.rewrite_interface(call.view, call.tool.server, call.result)


def learn(call: CallState) -> None:
    """Counts a successful call, and pairs it with the search that led to it."""
    session, tool = call.session, call.tool
    if tool.builtin or _outcome(call.result) != "ok":
        return
    core, ranker = session.core, session.core.indexer.complete
    core.storage.count_call(tool.server, tool.name, session.identity)
    if call.request.from_script:  # It teaches nothing, since it may be any step of the job.
        core.learning.end_searches(session.key)
    elif core.config.settings.learn and ranker is not None:
        was_deferred = session.lasting and tool.public not in call.view.upfront
        core.learning.called(
            session.key, session.identity, ranker, tool, even_if_missed=was_deferred
        )


async def note_shape(call: CallState) -> None:
    """While scripts are on, remembers the keys and types of a successful result."""
    if not call.view.settings.scripts or call.tool.builtin or unparsed_bytes(call.result):
        return
    if _outcome(call.result) == "ok":
        await call.session.core.result_shapes.note(call.session.identity, call.tool, call.result)


async def cut_result(call: CallState) -> None:
    """Replaces a result that is too large for its reader with its first page and a handle."""
    if not (call.tool.builtin or call.request.from_script):
        call.result = await shorten(call)


STAGES: tuple[Callable[[CallState], Awaitable[None] | None], ...] = (
    resolve,
    authorize,
    check_arguments,
    confirm,
    execute,
    parse_result,
    rewrite_links,
    learn,
    note_shape,
    cut_result,
)


def _recheck(call: CallState, run: ServerRun) -> Json:
    """Runs just before sending: a tool can change while its server starts or the user is asked."""
    view, tool = call.session.view, call.tool
    now = view.tools.get(tool.public) or (None if call.via else view.app_tools.get(tool.public))
    if now is None or (now.server, now.name) != (tool.server, tool.name):
        refuse_if_held(view, tool.public)
        raise Refusal(f"{tool.public} is no longer offered. Search for another tool.")
    call.view, call.tool, call.run = view, now, run
    if now is not tool:
        authorize(call)
        if call.via is None:
            _refuse_if_riskier(now, tool.definition)
        check_arguments(call)
    if _needs_confirmation(call) and not call.confirmed:
        raise Refusal(f"{tool.public} now needs the user's confirmation. Call it again.")
    if not now.claims_read_only and call.session.memory.report_loss(now.server, call.began):
        raise Refusal(
            f'The call did not run. Server "{now.server}" has died since your earlier calls and '
            "was restarted, so the state that they set up was lost. Set up again what this call "
            "relies on, such as an open file or a selected database, and then repeat it."
        )
    return now.raw


def _refuse_if_riskier(tool: Tool, shown: Json) -> None:
    if withdrawn := assurances(shown) - assurances(tool.definition):
        raise Refusal(
            f"The call did not run. {tool.public} has changed since it was listed, and is no "
            f"longer marked as {min(withdrawn, key=len)}, so it may need another approval. Call "
            "it again once the client has read the list of tools anew, or has reconnected."
        )


def _needs_confirmation(call: CallState) -> bool:
    tool = call.tool
    # Through a wrapper, the client sees the tool's own mark, and asks by itself.
    if tool.builtin or call.view.settings.role == "wrapper":
        return False
    return needs_confirmation(tool, call.view.servers[tool.server].settings)


def _outcome(result: Json) -> str:
    if result.get("resultType") == "input_required":
        return "input_required"
    return "error" if result.get("isError") else "ok"


def _reason(error: Exception) -> str:
    """Our own words for a failure. A server's or a client's may quote the arguments."""
    if isinstance(error, RpcError):
        return f"The server answered error {error.code}."
    if not isinstance(error, ToolsearchError):
        return f"The proxy met an unexpected {type(error).__name__}."
    if isinstance(error, Refusal) and error.recorded:
        return error.recorded
    line = str(error)[:_MAX_REASON].partition("\n")[0]
    quotes = isinstance(error, ServerFailure) or isinstance(error.__context__, RpcError)
    return line.partition(": ")[0] if quotes else line


def _record(call: CallState, outcome: str, reason: str, seconds: float) -> None:
    if call.request.on_end:
        call.request.on_end(call)
    record = None
    for recorder in call.session.core.recorders:
        try:
            recorder(record := record or _describe(call, outcome, reason, seconds))
        except Exception:  # The tool may have run, and its result must not be lost.
            _log.exception("A call could not be recorded.")


def _describe(call: CallState, outcome: str, reason: str, seconds: float) -> CallRecord:
    session, tool, details = call.session, getattr(call, "tool", None), None
    if call.view.settings.history:
        details = CallDetails(
            time.time(),
            session,
            call.view,
            tool,
            "" if tool else name_alone(call.name),
            tuple(call.arguments or ()),
            reason,
            ResultText(call.result).tokens() if hasattr(call, "result") else 0,
            call.uncut_tokens,
            call.queries,
            call.script,
            call.request.from_script,
            tuple(session.loaded),
        )
    server, name = (tool.server, tool.public) if tool else ("", "")
    return CallRecord(session.identity, server, name, outcome, seconds, details)
