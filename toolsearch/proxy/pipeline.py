"""Every way of calling a tool. They all pass the same checks, in `_vet`."""

import asyncio
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from toolsearch.catalog.arguments import argument_faults
from toolsearch.catalog.names import CALL_READ_ONLY_TOOL, CALL_TOOL, RESERVED, SEARCH_TOOLS
from toolsearch.catalog.text import compact, cut, one_line, printable
from toolsearch.catalog.tool import Tool
from toolsearch.deferral.access import needs_confirmation
from toolsearch.deferral.answer import whole
from toolsearch.deferral.view import READER, SKILLS_TRANSPORT, View
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.eras import can_answer, refuse_request_state
from toolsearch.protocol.messages import Json, RpcError
from toolsearch.proxy.builtins.read_result import LargeResults
from toolsearch.proxy.builtins.search_tools import search_tools
from toolsearch.proxy.core import ProxyCore
from toolsearch.proxy.links import Links
from toolsearch.serve.client import Request
from toolsearch.serve.parking import Parkable
from toolsearch.skills.reading import read_skill

_SHOWN_ARGUMENT_BYTES = 4000


class Refusal(ToolsearchError):
    """The call was not sent on. The message lets the model put it right."""


@dataclass
class CallRecord:
    """For logs and metrics, so it holds neither arguments nor results."""

    identity: str
    server: str = ""
    tool: str = ""
    """Empty if the name was no tool's."""
    outcome: str = "cancelled"
    """Or `ok`, `error` (the tool's own), `refused`, `failed`, `input_required`."""
    seconds: float = 0


@dataclass(frozen=True)
class _Wish:
    name: str
    arguments: Json | None
    through: str | None
    """The call tool that was used, if any."""


class Calling:
    def __init__(self, core: ProxyCore, links: Links) -> None:
        self._core, self._links = core, links
        self._large = LargeResults(core.storage)
        self.observers: list[Callable[[CallRecord], None]] = []

    async def call(self, request: Request, caller: Request | Parkable) -> Json:
        record, started = CallRecord(request.client.identity), time.perf_counter()
        try:
            result = await self._dispatch(request, caller, record)
            record.outcome = _outcome(result)
        except ToolsearchError as error:
            record.outcome = "refused" if isinstance(error, Refusal) else "failed"
            result = {"content": [{"type": "text", "text": str(error)}], "isError": True}
        except Exception:
            record.outcome = "failed"
            raise
        finally:
            record.seconds = time.perf_counter() - started
            for observer in self.observers:
                observer(record)
        return result

    async def _dispatch(
        self, request: Request, caller: Request | Parkable, record: CallRecord
    ) -> Json:
        core, client = self._core, request.client
        wish = _Wish(request.text("name"), _object(request.params.get("arguments")), None)
        if wish.name in (CALL_TOOL, CALL_READ_ONLY_TOOL):
            wish = _unwrap(wish)
        if wish.name == SEARCH_TOOLS:
            record.tool = SEARCH_TOOLS
            return await search_tools(core, request, wish.arguments or {})

        view = client.view_in(core.snapshot)
        if not view.candidates(wish.name):
            # The tool may be in a listing that is on its way.
            await core.await_listings(
                s.name for s in view.servers_named(wish.name.partition("__")[0])
            )
            view = client.view_in(core.snapshot)
        tool = await self._resolve(view, wish, client.identity)
        record.server, record.tool = tool.server, tool.public
        _vet(view, tool, wish)
        if tool is READER:
            return await self._large.read(view, client.identity, wish.arguments or {})
        settings = view.servers[tool.server].settings
        if settings.transport == SKILLS_TRANSPORT:
            folder = core.snapshot.skills.folders[tool.name]
            result = await asyncio.to_thread(read_skill, folder, (wish.arguments or {}).get("file"))
        else:
            result = await self._forward(request, caller, tool, wish)
            result = self._links.in_result(view, client.identity, tool.server, result)
        if _outcome(result) == "ok":
            hidden = client.lasting and tool.public not in view.upfront
            core.called(tool, client.identity, client.key, hidden=hidden)
        if settings.max_result_tokens:
            return await self._large.shorten(view, client.identity, tool, result)
        return result

    async def _forward(
        self, request: Request, caller: Request | Parkable, tool: Tool, wish: _Wish
    ) -> Json:
        core, client = self._core, request.client
        connection = core.pool.connection(tool.server, client.identity, request.modern)
        confirmed = False

        def current() -> tuple[Tool, bool]:
            """Starting the server or asking the user takes time, in which a tool may change."""
            view = client.view_in(core.snapshot)
            now = view.tools.get(tool.public) or view.app_tools.get(tool.public)
            if now is None or (now.server, now.name) != (tool.server, tool.name):
                _refuse_if_held(view, tool.public)
                raise Refusal(f"{tool.public} is no longer offered. Search for another tool.")
            if now is not tool:
                _vet(view, now, wish)
            return now, needs_confirmation(now, view.servers[now.server].settings)

        def vet() -> Json:
            now, must_confirm = current()
            if must_confirm and not confirmed:
                raise Refusal(f"{tool.public} now needs the user's confirmation. Call it again.")
            return now.raw

        if current()[1]:
            await _confirm(request, caller, tool, wish.arguments)
            confirmed = True
        params = {
            key: value for key, value in request.params.items() if key not in ("task", "arguments")
        }
        params["name"] = tool.name
        if wish.arguments is not None:
            params["arguments"] = wish.arguments
        return await connection.request("tools/call", params, caller, vet)

    async def _resolve(self, view: View, wish: _Wish, identity: str) -> Tool:
        if wish.through is None and wish.name in view.app_tools:
            return view.app_tools[wish.name]
        found = view.candidates(wish.name)
        if len(found) == 1:
            return found[0]
        if found:
            names = ", ".join(tool.public for tool in found[:10])
            raise Refusal(
                f'Several servers have a tool "{one_line(wish.name)}". Use one of: {names}.'
            )
        _refuse_if_held(view, wish.name)
        lines = [f'There is no tool "{one_line(wish.name)}".']
        if near := await asyncio.to_thread(view.near_names, wish.name):
            lines.append(f"Did you mean: {', '.join(near)}?")
        if view.searchable:
            lines.append(f"Use {SEARCH_TOOLS} to find a tool and get its schema.")
        faults = self._core.pool.faults(identity)
        for shelf in view.servers_named(wish.name.partition("__")[0]):
            lines.append(faults.get(shelf.name, ""))
        raise Refusal(" ".join(lines).strip())


def _vet(view: View, tool: Tool, wish: _Wish) -> None:
    if wish.through == CALL_READ_ONLY_TOOL and not view.is_read_only(tool):
        raise Refusal(f"{tool.public} is not trusted to be read-only. Run it with {CALL_TOOL}.")
    # A model that calls a listed tool directly has its schema, and the server has the last word.
    if wish.through is None and tool is not READER and tool.public in view.upfront:
        return
    if faults := argument_faults(tool.schema, wish.arguments or {}):
        schema = compact(whole(view, tool)["inputSchema"])
        raise Refusal(f"{tool.public} was not run: {'; '.join(faults)}. Its inputSchema: {schema}")


def _refuse_if_held(view: View, name: str) -> None:
    for tool in view.held.values():
        if name in (tool.public, tool.unaltered):
            raise Refusal(
                f"{tool.public} is held, since it is new or has changed. The user can review it "
                f"with `toolsearch changes`, and run `toolsearch approve {tool.server}`."
            )


async def _confirm(
    request: Request, caller: Request | Parkable, tool: Tool, arguments: Json | None
) -> None:
    shown = cut(printable(compact(arguments or {})), _SHOWN_ARGUMENT_BYTES)
    question = {
        "message": f"Run {tool.public} with these arguments?\n{shown}",
        "requestedSchema": {"type": "object", "properties": {}},
    }
    if not can_answer(caller.capabilities, "elicitation/create", question):
        raise Refusal(
            f"{tool.public} needs the user's confirmation, and this client cannot ask for it "
            "(it does not support elicitation). It was not run."
        )
    refuse_request_state(request.params)
    caller.relays = False  # A retry must come back to this call, or the user is asked again.
    try:
        action = (await caller.ask("elicitation/create", question)).get("action")
    except RpcError as error:
        raise Refusal(f"{tool.public} was not run, as asking the user failed: {error}") from None
    if action != "accept":
        raise Refusal(f"The user declined, so {tool.public} was not run.")


def _unwrap(outer: _Wish) -> _Wish:
    given = outer.arguments or {}
    name = given.get("name")
    if not isinstance(name, str) or name in RESERVED - {SEARCH_TOOLS, READER.name}:
        raise Refusal(f'{outer.name} needs "name": the name of the tool to run.')
    # Gemini CLI adds a key of its own to every tool's schema.
    if stray := [key for key in given if key not in ("name", "arguments", "wait_for_previous")]:
        keys = one_line(", ".join(stray))
        raise Refusal(
            f'Not run. The tool\'s own arguments go inside "arguments", not beside it: {keys}.'
        )
    return _Wish(name.strip(), _object(given.get("arguments")) or {}, outer.name)


def _object(arguments: Any) -> Json | None:
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments or "{}")
        except (ValueError, RecursionError) as error:
            raise Refusal(
                f'"arguments" must be a JSON object, and is not valid JSON: {error}.'
            ) from None
    if arguments is None or isinstance(arguments, dict):
        return arguments
    raise Refusal('"arguments" must be a JSON object.')


def _outcome(result: Json) -> str:
    if result.get("resultType") == "input_required":
        return "input_required"
    return "error" if result.get("isError") else "ok"
