"""Finds the one tool that a call's name stands for, or says why there is none."""

from typing import Any

from toolsearch.catalog.names.lookup import NameTable
from toolsearch.catalog.names.public import CALL_TOOLS, SEARCH_TOOLS, SEPARATOR, valid_prefix
from toolsearch.catalog.text import name_alone, one_line
from toolsearch.catalog.tool import Tool
from toolsearch.config.settings import ServerSettings
from toolsearch.deferral.access import covers
from toolsearch.deferral.view import View
from toolsearch.downstream.caller_headers import header_faults
from toolsearch.protocol.messages import LENIENT, Json
from toolsearch.proxy.calls.app_calls import refuse_if_led_astray, tool_of_an_app
from toolsearch.proxy.calls.call import CallState, Refusal
from toolsearch.proxy.search.searcher import Searcher
from toolsearch.proxy.servers.registry import Registry
from toolsearch.shell import shell_words

_MAX_PREFIX = 2000


async def resolve(registry: Registry, searcher: Searcher, call: CallState) -> None:
    """Looks only among the tools that this session may use."""
    _unwrap(call)
    session = call.session
    # First, since an App may poll, and needs no new listing.
    if await _resolve_for_an_app(registry, call):
        return
    if call.name == SEARCH_TOOLS or not call.view.candidates(call.name):
        await registry.pool.refresh(session.identity, "tools")
        call.view = registry.view_of(session)
    if (builtin := call.view.builtins.get(call.name)) and not builtin.deferred:
        call.tool = Tool.of_the_proxy(builtin.name, {})
        return
    if not call.view.candidates(call.name):
        await registry.ask_again_for(session, [call.name], "tools", call.request.caller)
        call.view = registry.view_of(session)
        if await _resolve_for_an_app(registry, call):
            return
    if len(found := call.view.candidates(call.name)) == 1:
        if call.name != found[0].public and call.name in (found[0].name, found[0].short_name):
            refuse_if_led_astray(registry, call, found[0])
            await _check_bare_name(registry, call, found[0])
        call.tool = found[0]
    elif found:
        names = ", ".join(tool.public for tool in found[:10])
        raise Refusal(f'Several servers have a tool "{one_line(call.name)}". Use one of: {names}.')
    else:
        reason = _note_what_was_meant(registry, call)
        refuse_if_held(call.view, call.name)
        refusal = _unknown(
            registry, call, await searcher.on_thread(call.view.near_names, call.name)
        )
        refusal.recorded = reason or refusal.recorded
        raise refusal


def _note_what_was_meant(registry: Registry, call: CallState) -> str:
    """Returns the true reason for the record, where the model is told only that there is none."""
    snapshot = registry.snapshot.of(call.session.identity)
    config, catalog = snapshot.config, snapshot.catalog
    table = NameTable([entry.tools for entry in catalog.values()])
    if len(found := table.exact(call.name)) == 1:
        tool = table.tools[found[0]]
        call.meant = tool.server, tool.public
        return why_hidden(call.view, tool, catalog[tool.server].settings)
    prefix, separator, _ = call.name[:_MAX_PREFIX].partition(SEPARATOR)
    absent = [name for name in snapshot.absent if prefix in (name, valid_prefix(name))]
    if separator and len(absent) == 1:
        call.meant = absent[0], ""
        if absent[0] in config.disabled:
            return f'Server "{absent[0]}" is disabled, or is for another client.'
    return ""


def why_hidden(view: View, tool: Tool, server: ServerSettings) -> str:
    profile = view.profile
    if covers(server.deny_tools, tool):
        return f"{tool.public} is denied by its server's denyTools."
    if not covers(server.allow_tools, tool):
        return f"{tool.public} is left out of its server's allowTools."
    if tool.public in view.held:
        return f"{tool.public} is held, since it is new or has changed."
    if tool.public in view.app_tools:
        return f"{tool.public} is only for its server's App."
    return f'{tool.public} is not in the profile "{profile.name}".'


def refuse_if_held(view: View, name: str) -> None:
    for tool in view.held.values():
        if name in (tool.public, tool.unaltered):
            raise Refusal(
                f"{tool.public} is held, since it is new or has changed. The user can review it "
                "with `toolsearch changes`, and run "
                f"`toolsearch approve {shell_words(tool.server)}`."
            )


def _unwrap(call: CallState) -> None:
    """Reads a call's arguments. A call to a call tool becomes the call that is inside it."""
    call.arguments = _as_object(call.request.arguments)
    if call.name not in CALL_TOOLS or call.name not in call.view.builtins:
        return
    given = call.arguments or {}
    if not isinstance(name := given.get("name"), str):
        raise Refusal(f'{call.name} needs "name": the name of the tool to run.')
    # Gemini CLI adds a key of its own to every tool's schema.
    if stray := [key for key in given if key not in ("name", "arguments", "wait_for_previous")]:
        said = 'Not run. The tool\'s own arguments go inside "arguments", not beside it: {}.'
        keys, names = (one_line(", ".join(each)) for each in (stray, map(name_alone, stray[:20])))
        raise Refusal(said.format(keys), recorded=said.format(names))
    call.via, call.name = call.name, name if call.view.settings.exact_names else name.strip()
    call.arguments = _as_object(given.get("arguments")) or {}


def _as_object(arguments: Any) -> Json | None:
    if isinstance(arguments, str):
        try:
            arguments = LENIENT.decode(arguments or "{}")
        except (ValueError, RecursionError) as error:
            raise Refusal(
                f'"arguments" must be a JSON object, and is not valid JSON: {error}.'
            ) from None
    if arguments is None or isinstance(arguments, dict):
        return arguments
    raise Refusal('"arguments" must be a JSON object.')


async def _resolve_for_an_app(registry: Registry, call: CallState) -> bool:
    if tool := await tool_of_an_app(registry, call):
        call.meant = tool.server, tool.public
        refuse_if_held(call.view, tool.public)
        call.tool = tool
    return tool is not None


async def _check_bare_name(registry: Registry, call: CallState, tool: Tool) -> None:
    """The caller may mean a server that is denied, down or switched off, and not this one."""
    catalog, name = registry.snapshot.of(call.session.identity).catalog, call.name
    others = (entry for server, entry in catalog.items() if server != tool.server)
    shared = any(entry.tools.has_bare(name) for entry in others)
    if shared or await registry.absent_server_may_have(call.session, name, if_never_listed=True):
        raise Refusal(
            f'Not run: another configured server may have a tool "{one_line(name)}" too, though '
            f"it cannot be used now. If you mean {tool.public}, write that name."
        )


def _unknown(registry: Registry, call: CallState, near: list[str]) -> Refusal:
    view, session = call.view, call.session
    lines = [f'There is no tool "{one_line(call.name)}".']
    if near:
        lines.append(f"Did you mean: {', '.join(near)}?")
    recorded = [f'There is no tool "{name_alone(call.name)}".', *lines[1:]]
    if view.searchable:
        lines.append(f"Use {SEARCH_TOOLS} to find a tool and get its schema.")
    servers = view.servers_for(call.name)
    faults = {**registry.pool.faults(session.identity)}
    faults |= header_faults(registry.config, servers, call.request.caller.headers)
    causes = [faults[server] for server in servers if server in faults]
    causes += registry.left_out(view, call.name[:_MAX_PREFIX].partition(SEPARATOR)[0])
    recorded += [f"{cause.recorded}." for cause in causes]
    return Refusal(" ".join([*lines, *map(str, causes)]), recorded=" ".join(recorded))
