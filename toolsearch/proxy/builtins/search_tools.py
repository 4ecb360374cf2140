"""`search_tools`: finds tools for a query, and lays out the answer."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from msgspec.structs import replace

from toolsearch.catalog.chain import Picked
from toolsearch.catalog.names import SEARCH_TOOLS, SEPARATOR, is_valid_name
from toolsearch.catalog.text import compact, one_line
from toolsearch.deferral.answer import Answer, Found
from toolsearch.deferral.name_list import split_names
from toolsearch.deferral.view import View
from toolsearch.history import events
from toolsearch.index.query import MAX_NAMES, Matches, Query, run_query
from toolsearch.protocol.messages import Json, encode
from toolsearch.proxy.builtins.search_arguments import (
    MAX_HITS,
    MAX_QUERIES,
    read_arguments,
    read_query,
)
from toolsearch.proxy.calls.builtin import LOCAL_READ, Builtin
from toolsearch.proxy.calls.call import CallState, Refusal, text_result

if TYPE_CHECKING:
    from toolsearch.proxy.session import Session

KEYWORD_NOTE = "Searched by keyword only, as the embedding model is not available or not ready."
UNEMBEDDED_NOTE = (
    "New and changed tools were searched by keyword only, as they are not embedded yet."
)
WEAK_NOTE = "Weak match: no tool fits this well. These are the nearest; try other words, or a name."
_ASK_SECONDS = 5
"""The wait for a server that may have gained a tool which a query names."""
_MAX_SUGGESTED = 3
_MAX_SERVERS_NAMED = 50
_MAX_ABSENT_NAMED = 3

_DESCRIPTION = (
    "Find deferred tools, then run one with call_tool. The best hit comes with its schema; the "
    "next have a signature, which is enough to call them. "
    "Search before saying that something cannot be done."
)
_QUERY = (
    'What you want to do. "select:a,b" or "select:git__*" gets schemas by name. '
    '"+word" must be in the name.'
)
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
                "queries": {
                    "type": "array",
                    "items": {"type": "string"},
                    "description": f"For a job of several steps: one each, up to {MAX_QUERIES}.",
                },
                "limit": {"type": "integer", "description": "Hits. Best left out."},
                "server": {
                    "type": "string",
                    "description": "Only this server. With an empty query, lists its tools.",
                },
            },
        },
        "annotations": LOCAL_READ,
    }


async def _search(call: CallState) -> Json:
    session = call.session
    texts, limit, server = read_arguments(call.arguments or {})
    queries = [read_query(text) for text in texts]
    if unknown := _unknown_names(session.view, queries):
        asking = session.ask_again_for(unknown, "tools", modern=call.request.caller.modern)
        await asyncio.wait([session.core.tasks.start(asking)], timeout=_ASK_SECONDS)
    view = session.view
    servers = _servers_named(session, view, server) if server else []
    if not servers and not any(query.text or query.selected for query in queries):
        note = f"Give a query, or a server to list. {_server_list(view)}"
        return text_result(compact({"tools": [], "more": [], "note": note}))

    absent = [] if servers else _not_searched(session, view)
    results = await _find(session, queries, limit, servers)
    if absent and any(found.form == "ranked" for found in results):
        notes = [*results[-1].notes, "Not searched:", *absent[:_MAX_ABSENT_NAMED]]
        results[-1] = replace(results[-1], notes=notes)
    answer = _answer_for(session, view).lay_out(results, servers, limited=bool(limit))
    if view.settings.scripts:
        hits_whole = {view.tools[hit["name"]]: hit for hit in answer["tools"]}
        await session.core.result_shapes.add_to(hits_whole, session.identity)

    shown = {hit["name"] for hit in (*answer["tools"], *answer["more"])}
    for text, query, found in zip(texts, queries, results, strict=True):
        publics = (tool.public for tool in found.hits)
        hits = tuple(islice(filter(shown.__contains__, publics), len(shown)))
        call.queries += (events.Query(text, hits, found.miss),)
        if view.settings.learn and not call.request.from_script and found.form == "ranked":
            session.core.learning.searched(session.key, query.text, hits)
    # The modern era forbids a list that changes as a side effect of a request.
    if view.settings.load == "list" and not call.request.caller.modern:
        names = [hit["name"] for hit in answer["tools"]]
        if fresh := [n for n in names if n not in session.loaded and n not in view.upfront]:
            session.loaded.update(dict.fromkeys(fresh, False))
            call.request.caller.notify("notifications/tools/list_changed", {})
    return text_result(encode(answer).decode())


def _unknown_names(view: View, queries: Sequence[Query]) -> list[str]:
    """The full names that no listing has, from queries that are made of names."""
    lists = (query.selected or query.text.split()[:MAX_NAMES] for query in queries)
    words = (w for names in lists if all(SEPARATOR in name for name in names) for w in names)
    return [word for word in words if is_valid_name(word) and not view.lookup.find(word)]


def _servers_named(session: Session, view: View, name: str) -> list[str]:
    if servers := view.servers_named(name):
        return [server.name for server in servers]
    causes = session.core.left_out(view, name) or [f'There is no server "{one_line(name)}".']
    said = " ".join([*causes, _server_list(view)])
    raise Refusal(said, recorded='Its "server" is not one that can be searched.')


def _not_searched(session: Session, view: View) -> list[str]:
    """Why each server of the config that has no tools in the view has none."""
    unlisted = [name for name in session.snapshot.unlisted if name in view.servers]
    faults = session.core.faults(session.identity, unlisted) if unlisted else {}
    said = (faults.get(n, f'Server "{n}" has not listed its tools yet.') for n in unlisted)
    return [*map(one_line, said), *session.core.left_out(view)]


def _answer_for(session: Session, view: View) -> Answer:
    instructed = view.resident_instructions if session.instructed is None else session.instructed
    # A client that searches though nothing is deferred holds an old list, without these tools.
    listed = {
        *(view.upfront if view.searchable else ()),
        *(name for name, read in session.loaded.items() if read),
    }
    return Answer(view, partial(session.core.faults, session.identity), instructed, listed)


async def _find(
    session: Session, queries: Sequence[Query], limit: int | None, servers: Sequence[str]
) -> list[Found]:
    core, snapshot, view = session.core, session.snapshot, session.view
    ranker = memory = None
    if any(query.text for query in queries):
        ranker = await core.indexer.build(core.snapshot, session.identity).best()
        if view.settings.learn:
            memory = await core.learning.memory(session.identity, ranker)

    def find(query: Query) -> Found:
        positions = snapshot.positions(view) if ranker else None
        matches = run_query(
            query,
            view.lookup,
            ranker,
            limit or MAX_HITS,
            servers=servers,
            positions=positions,
            memory=memory,
        )
        notes = _notes(view, matches, narrowed=bool(servers or query.required))
        if len(queries) > 1 and matches.form == "ranked":
            notes = [f'"{one_line(query.text, 60)}": {note}' for note in notes]
        if matches.by_keyword:
            notes.append(KEYWORD_NOTE)
        elif matches.unembedded:
            notes.append(UNEMBEDDED_NOTE)
        hits = Picked(view.ordered, [position for position, _ in matches.hits])
        scores = [score for _, score in matches.hits]
        return Found(matches.form, hits, scores, matches.best, notes, _miss(matches))

    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(core.search_threads, lambda: [find(q) for q in queries])


def _miss(matches: Matches) -> str:
    if matches.missing:
        return events.UNKNOWN_NAME
    return events.NO_HITS if not matches.hits else events.WEAK if matches.weak else ""


def _notes(view: View, matches: Matches, *, narrowed: bool) -> list[str]:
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


def _server_list(view: View) -> str:
    labels = [view.label(name) for name in view.servers]
    rest = len(labels) - _MAX_SERVERS_NAMED
    more = f" and {rest} more" if rest > 0 else ""
    return f"Servers: {', '.join(labels[:_MAX_SERVERS_NAMED]) or 'none'}{more}."


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


BUILTIN = Builtin(SEARCH_TOOLS, _describe, _search, read_only=True)
