"""Finds the one tool that a call's name stands for, or says why there is none."""

import asyncio
from typing import NoReturn

from toolsearch.catalog.names import SEARCH_TOOLS, SEPARATOR
from toolsearch.catalog.text import name_alone, one_line
from toolsearch.catalog.tool import Tool
from toolsearch.deferral.view import View
from toolsearch.proxy.builtins import BUILTINS
from toolsearch.proxy.builtins.call_tool import unwrap
from toolsearch.proxy.calls.app_calls import refuse_if_led_astray, tool_of_an_app
from toolsearch.proxy.calls.call import CallState, Refusal
from toolsearch.store.database import StoreError

_MAX_PREFIX = 2000


async def resolve(call: CallState) -> None:
    """Looks only among the tools that this session may use."""
    unwrap(call)
    session = call.session
    if await _resolve_for_an_app(call):  # First, since an App may poll, and needs no new listing.
        return
    if call.name == SEARCH_TOOLS or not call.view.candidates(call.name):
        await session.core.pool.refresh(session.identity, "tools")
        call.view = session.view
    builtin = BUILTINS.get(call.name)
    if builtin and not builtin.deferred and builtin.name in call.view.builtins:
        call.tool = builtin.tool
        return
    if not call.view.candidates(call.name):
        await session.ask_again_for([call.name], "tools", modern=call.request.caller.modern)
        call.view = session.view
        if await _resolve_for_an_app(call):
            return
    if len(found := call.view.candidates(call.name)) == 1:
        if call.name != found[0].public and call.name in (found[0].name, found[0].short_name):
            refuse_if_led_astray(call, found[0])
            await _check_bare_name(call, found[0])
        call.tool = found[0]
    elif found:
        names = ", ".join(tool.public for tool in found[:10])
        raise Refusal(f'Several servers have a tool "{one_line(call.name)}". Use one of: {names}.')
    else:
        await _refuse_unknown(call)


def refuse_if_held(view: View, name: str) -> None:
    for tool in view.held.values():
        if name in (tool.public, tool.unaltered):
            raise Refusal(
                f"{tool.public} is held, since it is new or has changed. The user can review it "
                f"with `toolsearch changes`, and run `toolsearch approve {tool.server}`."
            )


async def _resolve_for_an_app(call: CallState) -> bool:
    if tool := await tool_of_an_app(call):
        refuse_if_held(call.view, tool.public)
        call.tool = tool
    return tool is not None


async def _check_bare_name(call: CallState, tool: Tool) -> None:
    """The caller may mean a server that is denied, down or switched off, and not this one."""
    snapshot, storage, name = call.session.snapshot, call.session.core.storage, call.name
    others = (entry for server, entry in snapshot.catalog.items() if server != tool.server)
    unique = not any(entry.tools.has_bare(name) for entry in others)
    absent = [*snapshot.unlisted, *snapshot.config.problems, *snapshot.config.disabled]
    if unique and absent:
        try:
            saved = await storage.run(lambda: storage.store.saved_tool_names(absent))
        except StoreError:
            saved = {}
        unique = all(server in saved and name not in saved[server] for server in absent)
    if not unique:
        raise Refusal(
            f'Not run: another configured server may have a tool "{one_line(name)}" too, though '
            f"it cannot be used now. If you mean {tool.public}, write that name."
        )


async def _refuse_unknown(call: CallState) -> NoReturn:
    view, session = call.view, call.session
    refuse_if_held(view, call.name)
    lines = [f'There is no tool "{one_line(call.name)}".']
    loop, threads = asyncio.get_running_loop(), session.core.search_threads
    if near := await loop.run_in_executor(threads, view.near_names, call.name):
        lines.append(f"Did you mean: {', '.join(near)}?")
    recorded = [f'There is no tool "{name_alone(call.name)}".', *lines[1:]]
    if view.searchable:
        lines.append(f"Use {SEARCH_TOOLS} to find a tool and get its schema.")
    faults = session.core.pool.faults(session.identity)
    causes = [faults[server] for server in view.servers_for(call.name) if server in faults]
    causes += session.core.left_out(view, call.name[:_MAX_PREFIX].partition(SEPARATOR)[0])
    recorded += [f"{cause.partition(': ')[0]}." for cause in causes]
    raise Refusal(" ".join([*lines, *causes]), recorded=" ".join(recorded))
