"""`search_tools`: finds tools for a query, and lays out the answer."""

import asyncio
from collections.abc import Sequence, Set
from functools import partial
from itertools import islice

from msgspec.structs import replace

from toolsearch.catalog.blocks import NOT_ENGLISH
from toolsearch.catalog.chain import Picked
from toolsearch.catalog.names.public import SEARCH_TOOLS, SEPARATOR, is_valid_name
from toolsearch.catalog.text import compact, one_line
from toolsearch.deferral.answer import Answer, Found, names_in, trim
from toolsearch.deferral.name_list import split_names
from toolsearch.deferral.view import View
from toolsearch.downstream.caller_headers import header_faults
from toolsearch.downstream.interfaces import Headers
from toolsearch.history import events
from toolsearch.index.query import MAX_NAMES, Matches, Query
from toolsearch.protocol.messages import Json, encode
from toolsearch.proxy.builtins.search_arguments import (
    MAX_HITS,
    MAX_QUERIES,
    read_arguments,
    read_query,
)
from toolsearch.proxy.calls.call import LOCAL_READ, Builtin, CallState, Refusal, text_result
from toolsearch.proxy.calls.result_shapes import ResultShapes
from toolsearch.proxy.search.searcher import Searcher
from toolsearch.proxy.servers.registry import Registry
from toolsearch.proxy.session import Session

KEYWORD_NOTE = "Searched by keyword only, as the embedding model is not available or not ready."
UNEMBEDDED_NOTE = (
    "New and changed tools were searched by keyword only, as they are not embedded yet."
)
WEAK_NOTE = "Weak match: no tool fits this well. These are the nearest; try other words, or a name."
ENGLISH_NOTE = "Weak match: the tools are described in English, so search in English."
_MIXED_NOTE = "Most tools are described in English. If none of these fits, search in English."
_NONE, _NONE_IN_SCOPE = "No tool matches. Try other words.", "No tool's name and server match that."
_ASK_SECONDS = 5
"""The wait for a server that may have gained a tool which a query names."""
_MAX_SUGGESTED = 3
_MAX_SERVERS_NAMED = 50
_MAX_ABSENT_NAMED = 3

_DESCRIPTION = (
    "Find deferred tools, then run one with call_tool. A hit's schema or signature is enough to "
    'call it, and the copies in its "also". '
    "Search before saying that something cannot be done."
)
_IN_ENGLISH = " Search in English."
_FOREIGN_SHARE = 0.2
"""A view with more of its tools in other languages is not said to be English."""
_QUERY = (
    'What you want to do. "select:a,b" or "select:git__*" gets schemas by name. '
    '"+word" must be in the name.'
)
_MORE_NAMES = "\nThe list goes on in the description of query."


def _describe(view: View) -> Json | None:
    if not view.searchable:
        return None
    names, overflow = view.names, ""
    description = _DESCRIPTION + (_IN_ENGLISH if _is_english(view) else "")
    if view.limits.description is not None:
        room = view.limits.description - len(description) - len(_MORE_NAMES) - 2
        names, overflow = split_names(names, room)
    return {
        "name": SEARCH_TOOLS,
        "description": _paragraphs(description, names) + (_MORE_NAMES if overflow else ""),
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


def _is_english(view: View) -> bool:
    foreign = 0
    for part in view.parts.values():
        if marked := part.tools.definitions.marked(NOT_ENGLISH):
            foreign += len(marked.intersection(part.tools.positions))
    return foreign <= _FOREIGN_SHARE * len(view.tools)


async def _search(
    registry: Registry, searcher: Searcher, shapes: ResultShapes, call: CallState
) -> Json:
    session, caller = call.session, call.request.caller

    # Read the queries. A server may have gained a tool that one of them names.
    texts, limit, server = read_arguments(call.arguments or {})
    queries = [read_query(text) for text in texts]
    if unknown := _unknown_names(registry.view_of(session), queries):
        asking = registry.ask_again_for(session, unknown, "tools", caller)
        await asyncio.wait([registry.tasks.start(asking)], timeout=_ASK_SECONDS)
    view = registry.view_of(session)
    servers = _servers_named(registry, view, server) if server else []
    if not servers and not any(query.text or query.selected for query in queries):
        note = f"Give a query, or a server to list. {_server_list(view)}"
        return text_result(compact({"tools": [], "more": [], "note": note}))

    # Rank, and say what was not found or not searched.
    absent = [] if servers else _not_searched(registry, session, view, caller.headers)
    matches = await searcher.find(session.identity, view, queries, MAX_HITS, servers)
    results = [
        await _with_notes(
            searcher, view, query, each, narrowed=bool(servers), alone=len(texts) == 1
        )
        for query, each in zip(queries, matches, strict=True)
    ]
    if absent and any(found.form == "ranked" for found in results):
        notes = [*results[-1].notes, "Not searched:", *absent[:_MAX_ABSENT_NAMED]]
        results[-1] = replace(results[-1], notes=notes)

    # Lay out the answer.
    answer = _answer_for(registry, session, view).lay_out(results, servers, limit)
    if view.settings.scripts:
        hits_whole = {view.tools[hit["name"]]: hit for hit in answer["tools"]}
        await shapes.add_to(hits_whole, session.identity)
    if view.settings.result_budget is None and [found.form for found in results] == ["ranked"]:
        trim(answer, keep_rows=bool(limit))

    # Note what the client was shown: for the history, for learning, and for its list of tools.
    shown = set(names_in(answer))
    call.queries += tuple(map(partial(_for_the_history, shown), texts, results))
    if view.settings.learn and not call.request.from_script:
        ranked = [
            (query.text, _scores(shown, found))
            for query, each, found in zip(queries, matches, results, strict=True)
            # The hits of a query that must be put into English are chance, and teach nothing.
            if each.form == "ranked" and not (each.weak and each.needs_english)
        ]
        searcher.learning.searched(session, ranked)
    # The modern era forbids a list that changes as a side effect of a request.
    if view.settings.load == "list" and not caller.modern:
        names = _to_load(answer, results)
        if fresh := [n for n in names if n not in session.loaded and n not in view.upfront]:
            session.loaded.update(dict.fromkeys(fresh, False))
            caller.notify("notifications/tools/list_changed", {})
    return text_result(encode(answer).decode())


def _for_the_history(shown: Set[str], text: str, found: Found) -> events.Query:
    hits = (tool.public for tool in found.hits if tool.public in shown)
    return events.Query(text, tuple(islice(hits, len(shown))), found.miss)


def _scores(shown: Set[str], found: Found) -> dict[str, float]:
    scored = zip(found.hits, found.scores, strict=True)
    return {tool.public: score for tool, score in scored if tool.public in shown}


def _to_load(answer: Json, results: Sequence[Found]) -> list[str]:
    """The hits that are whole in an answer, and each best hit whose long schema was left out."""
    fitting = (found for found in results if found.form == "ranked" and not found.weak)
    best = (tool.public for found in fitting for tool in found.hits[: found.best])
    return [*(hit["name"] for hit in answer["tools"]), *best]


def _unknown_names(view: View, queries: Sequence[Query]) -> list[str]:
    """The full names that no listing has, from queries that are made of names."""
    lists = (query.selected or query.text.split()[:MAX_NAMES] for query in queries)
    words = (w for names in lists if all(SEPARATOR in name for name in names) for w in names)
    return [word for word in words if is_valid_name(word) and not view.lookup.find(word)]


def _servers_named(registry: Registry, view: View, name: str) -> list[str]:
    if servers := view.servers_named(name):
        return [server.name for server in servers]
    causes = " ".join(map(str, registry.left_out(view, name)))
    said = (causes or f'There is no server "{one_line(name)}".') + f" {_server_list(view)}"
    raise Refusal(said, recorded='Its "server" is not one that can be searched.')


def _not_searched(registry: Registry, session: Session, view: View, headers: Headers) -> list[str]:
    """Why each server of the config that has no tools in the view has none."""
    unlisted = [
        name for name in registry.snapshot.of(session.identity).unlisted if name in view.servers
    ]
    faults = registry.faults(session.identity, unlisted) if unlisted else {}
    faults |= {n: str(f) for n, f in header_faults(registry.config, unlisted, headers).items()}
    said = (faults.get(n, f'Server "{n}" has not listed its tools yet.') for n in unlisted)
    return [*map(one_line, said), *map(str, registry.left_out(view))]


def _answer_for(registry: Registry, session: Session, view: View) -> Answer:
    instructed = view.resident_instructions if session.instructed is None else session.instructed
    # A client that searches though nothing is deferred holds an old list, without these tools.
    listed = {
        *(view.upfront if view.searchable else ()),
        *(name for name, read in session.loaded.items() if read),
    }
    return Answer(view, partial(registry.faults, session.identity), instructed, listed)


async def _with_notes(
    searcher: Searcher, view: View, query: Query, matches: Matches, *, narrowed: bool, alone: bool
) -> Found:
    notes = [WEAK_NOTE] if matches.weak else []
    for name in matches.missing:
        near = (
            await searcher.on_thread(view.near_names, name) if len(notes) < _MAX_SUGGESTED else []
        )
        hint = f" Near: {', '.join(near)}." if near else ""
        notes.append(f'No tool "{one_line(name)}".{hint}')
    if matches.form == "ranked" and not matches.hits:
        notes = [_NONE_IN_SCOPE if narrowed or query.required else _NONE]
    if matches.needs_english:
        notes = [ENGLISH_NOTE if matches.weak else _MIXED_NOTE]
    if matches.form == "ranked" and not alone:
        notes = [f'"{one_line(query.text, 60)}": {note}' for note in notes]
    if matches.by_keyword:
        notes.append(KEYWORD_NOTE)
    elif matches.unembedded:
        notes.append(UNEMBEDDED_NOTE)
    hits = Picked(view.ordered, [position for position, _ in matches.hits])
    scores = [score for _, score in matches.hits]
    miss = _miss(matches)
    return Found(matches.form, hits, scores, matches.best, notes, miss, matches.weak, matches.lead)


def _miss(matches: Matches) -> str:
    if matches.missing:
        return events.UNKNOWN_NAME
    return events.NO_HITS if not matches.hits else events.WEAK if matches.weak else ""


def _server_list(view: View) -> str:
    labels = [view.label(name) for name in view.servers]
    rest = len(labels) - _MAX_SERVERS_NAMED
    more = f" and {rest} more" if rest > 0 else ""
    return f"Servers: {', '.join(labels[:_MAX_SERVERS_NAMED]) or 'none'}{more}."


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def builtin(registry: Registry, searcher: Searcher, shapes: ResultShapes) -> Builtin:
    run = partial(_search, registry, searcher, shapes)
    return Builtin(name=SEARCH_TOOLS, describe=_describe, run=run, read_only=True)
