"""`search_tools`: finds tools for a query, and lays out the answer."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from toolsearch.catalog.names import SEARCH_TOOLS
from toolsearch.catalog.text import compact, one_line
from toolsearch.deferral.answer import Found, lay_out
from toolsearch.deferral.name_list import split_names
from toolsearch.deferral.view import View
from toolsearch.errors import ToolsearchError
from toolsearch.index.query import Matches, parse_query, run_query
from toolsearch.protocol.messages import Json
from toolsearch.proxy.builtins.builtin import LOCAL_READ, Builtin
from toolsearch.proxy.call import CallState, text_result

DEFAULT_HITS = 5
MAX_QUERY_CHARACTERS = 10_000
MAX_HITS = 50
MAX_SELECTED = 100
WEAK_NOTE = "Weak match: no tool fits this well. These are the nearest; try other words, or a name."
_MAX_SUGGESTED = 3
_MAX_SERVERS_NAMED = 50
_MAX_ABSENT_NAMED = 3

_DESCRIPTION = (
    "Find deferred tools and get their schemas, then run one with call_tool. "
    "Search before saying that something cannot be done."
)
_QUERY = 'What you want to do, a tool name, or "select:a,b". "+word" must be in the name.'
_MORE_NAMES = "\nThe list goes on in the description of query."


def _describe(view: View) -> Json | None:
    if not view.searchable:
        return None
    names, overflow = view.names, ""
    if view.limits.description is not None:
        room = view.limits.description - len(_DESCRIPTION) - len(_MORE_NAMES) - 2
        names, overflow = split_names(names, room)
    return {
        "name": SEARCH_TOOLS,
        "description": _paragraphs(_DESCRIPTION, names) + (_MORE_NAMES if overflow else ""),
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": _paragraphs(_QUERY, overflow)},
                "limit": {"type": "integer", "default": DEFAULT_HITS},
                "server": {
                    "type": "string",
                    "description": "Only this server. With an empty query, lists its tools.",
                },
            },
            "required": ["query"],
        },
        "annotations": LOCAL_READ,
    }


async def _search(call: CallState) -> Json:
    session, caller = call.session, call.request.caller
    snapshot, view = session.snapshot, session.view
    found = await _find(call, *_read_arguments(call.arguments or {}))
    involved = {*found.servers, *snapshot.unlisted, *(tool.server for tool in found.hits)}
    faults = session.core.faults(session.identity, involved)
    absent = [
        one_line(faults.get(name, f'Server "{name}" has not listed its tools yet.'), 200)
        for name in snapshot.unlisted
        if name in view.servers and not found.servers
    ]
    absent += [] if found.servers else session.core.left_out(view)
    if absent and found.form == "ranked":
        found = replace(found, notes=[*found.notes, "Not searched:", *absent[:_MAX_ABSENT_NAMED]])
    instructed = view.resident_instructions if session.instructed is None else session.instructed
    answer = lay_out(view, found, faults, instructed)
    # The modern era forbids a list that changes as a side effect of a request.
    if view.settings.load == "list" and not caller.modern:
        names = [hit["name"] for hit in answer["tools"]]
        if fresh := [n for n in names if n not in session.loaded and n not in view.upfront]:
            session.loaded.update(dict.fromkeys(fresh))
            caller.notify("notifications/tools/list_changed", {})
    return text_result(compact(answer))


async def _find(call: CallState, text: str, limit: int, server: str | None) -> Found:
    session, core = call.session, call.session.core
    snapshot, view, query = session.snapshot, session.view, parse_query(text)
    servers = [named.name for named in view.servers_named(server)] if server else []
    if server and not servers:
        causes = core.left_out(view, server) or [f'There is no server "{one_line(server)}".']
        raise ToolsearchError(" ".join([*causes, _server_list(view)]))
    if query.selected is not None and not 0 < len(query.selected) <= MAX_SELECTED:
        raise ToolsearchError(f"select: takes 1 to {MAX_SELECTED} names, as in select:a,b.")
    if query.selected is None and not (query.text or servers):
        return Found("ranked", notes=[f"Give a query, or a server to list. {_server_list(view)}"])
    ranker = await core.indexer.build(snapshot).best() if query.text else None
    learns = ranker is not None and view.settings.learn
    memory = (
        await core.learning.memory(session.identity, ranker.model) if learns and ranker else None
    )

    def find() -> Found:
        positions = snapshot.positions(view) if ranker else None
        matches = run_query(
            query, view.lookup, ranker, limit, servers=servers, positions=positions, memory=memory
        )
        hits = [view.ordered[position] for position, _ in matches.hits]
        notes = _notes(view, matches, narrowed=bool(servers or query.required))
        return Found(matches.form, hits, notes, servers)

    found = await asyncio.get_running_loop().run_in_executor(core.search_threads, find)
    if learns and found.form == "ranked" and not call.request.from_script:
        core.learning.searched(session.key, query.text, found.hits)
    return found


def _notes(view: View, matches: Matches, *, narrowed: bool) -> Sequence[str]:
    if matches.form == "ranked" and not matches.hits:
        if narrowed:
            return ["No tool's name and server match that."]
        return ["No tool matches. Try other words."]
    notes = [WEAK_NOTE] if matches.weak else []
    for name in matches.missing:
        near = view.near_names(name) if len(notes) < _MAX_SUGGESTED else []
        hint = f" Near: {', '.join(near)}." if near else ""
        notes.append(f'No tool "{one_line(name)}".{hint}')
    return notes


def _read_arguments(arguments: Json) -> tuple[str, int, str | None]:
    query, limit, server = (arguments.get(key) for key in ("query", "limit", "server"))
    if query is None and not server:
        raise ToolsearchError('search_tools needs "query": what you want to do, or a tool name.')
    for key, value in (("query", query), ("server", server)):
        if not isinstance(value, str | None):
            raise ToolsearchError(f'"{key}" must be a string.')
    if len(query or "") > MAX_QUERY_CHARACTERS:
        raise ToolsearchError(
            f"The query is longer than the limit of {MAX_QUERY_CHARACTERS:,} characters. "
            "Say in one sentence what you want to do."
        )
    return query or "", DEFAULT_HITS if limit is None else _read_limit(limit), server or None


def _read_limit(limit: Any) -> int:
    # Models write 5, 5.0 and "5".
    text = str(limit).strip().removesuffix(".0")
    if not (text.isascii() and text.isdigit() and text.strip("0")):
        raise ToolsearchError('"limit" must be a whole number of at least 1.')
    return min(int(text.lstrip("0")[:9]), MAX_HITS)


def _server_list(view: View) -> str:
    labels = [view.label(name) for name in view.servers]
    rest = len(labels) - _MAX_SERVERS_NAMED
    more = f" and {rest} more" if rest > 0 else ""
    return f"Servers: {', '.join(labels[:_MAX_SERVERS_NAMED]) or 'none'}{more}."


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


BUILTIN = Builtin(SEARCH_TOOLS, _describe, _search, read_only=True)
