"""Answers a query of any form from one snapshot."""

import asyncio
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor

from toolsearch.catalog.text import one_line
from toolsearch.catalog.tool import Tool
from toolsearch.deferral.answer import Found
from toolsearch.deferral.view import View
from toolsearch.errors import ToolsearchError
from toolsearch.index.query import Query, parse_query
from toolsearch.proxy.indexer import Indexer
from toolsearch.proxy.learning import Learning
from toolsearch.proxy.snapshot import Snapshot

MAX_QUERY_CHARACTERS = 10_000
MAX_HITS = 50
MAX_SELECTED = 100
WEAK_NOTE = "Weak match: no tool fits this well. These are the nearest; try other words, or a name."
_MAX_SUGGESTED = 3
_MAX_SERVERS_NAMED = 50


class Searcher:
    def __init__(self, indexer: Indexer, learning: Learning) -> None:
        self._indexer, self._learning = indexer, learning
        # Its own threads, so that a search never queues behind a listing or a log.
        self._threads = ThreadPoolExecutor(2, "search")

    async def find(
        self,
        snapshot: Snapshot,
        view: View,
        text: str,
        limit: int,
        server: str | None,
        *,
        identity: str,
        client: Hashable,
    ) -> Found:
        """`snapshot` must be the current one. Raises `ToolsearchError` for a bad query."""
        if len(text) > MAX_QUERY_CHARACTERS:
            raise ToolsearchError(
                f"The query is longer than the limit of {MAX_QUERY_CHARACTERS:,} characters. "
                "Say in one sentence what you want to do."
            )
        query, limit = parse_query(text), min(limit, MAX_HITS)
        servers = [shelf.name for shelf in view.servers_named(server)] if server else []
        if server and not servers:
            raise ToolsearchError(f'There is no server "{one_line(server)}". {_servers(view)}')
        if query.selected is not None:
            return await asyncio.to_thread(_select, view, query.selected, servers)
        if not query.text:
            if not servers:
                return Found(
                    "ranked", notes=[f"Give a query, or a server to list. {_servers(view)}"]
                )
            return Found(
                "listing", [t for t in view.tools.values() if t.server in servers], (), servers
            )

        ranker = await self._indexer.build(snapshot).best()
        learns = view.settings.learn
        memory = await self._learning.memory(identity, ranker.model) if learns else None

        def rank() -> Found:
            among = _among(snapshot, view, query, servers)
            if among == []:
                return Found(
                    "ranked", notes=["No tool's name and server match that."], servers=servers
                )
            ranking = ranker.search(query.text, limit, among=among, memory=memory)
            named = [t for t in view.candidates(query.text) if _admits(t, query, servers)]
            ranked = [snapshot.indexed[position] for position, _ in ranking.hits]
            named.sort(key=lambda tool: ranked.index(tool) if tool in ranked else limit)
            hits = list(dict.fromkeys([*named, *ranked]))[:limit]
            if named or ranking.exact:
                return Found("exact", hits, (), servers)
            notes = [WEAK_NOTE if hits else "No tool matches. Try other words."]
            return Found("ranked", hits, notes if ranking.weak or not hits else (), servers)

        found = await asyncio.get_running_loop().run_in_executor(self._threads, rank)
        if learns and found.form == "ranked":
            self._learning.searched(client, query.text, found.hits)
        return found

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


def _among(
    snapshot: Snapshot, view: View, query: Query, servers: Sequence[str]
) -> list[int] | None:
    positions = snapshot.positions(view)
    if not servers and not query.required:
        return positions
    every = range(len(snapshot.indexed)) if positions is None else positions
    return [at for at in every if _admits(snapshot.indexed[at], query, servers)]


def _admits(tool: Tool, query: Query, servers: Sequence[str]) -> bool:
    return (not servers or tool.server in servers) and query.admits(f"{tool.public} {tool.name}")


def _select(view: View, names: Sequence[str], servers: Sequence[str]) -> Found:
    if not 0 < len(names) <= MAX_SELECTED:
        raise ToolsearchError(f"select: takes 1 to {MAX_SELECTED} names, as in select:a,b.")
    hits: list[Tool] = []
    notes: list[str] = []
    for name in names:
        found = [tool for tool in view.candidates(name) if not servers or tool.server in servers]
        hits += found
        if not found:
            near = view.near_names(name) if len(notes) < _MAX_SUGGESTED else []
            notes.append(
                f'No tool "{one_line(name)}".' + (f" Near: {', '.join(near)}." if near else "")
            )
    return Found("selected", list(dict.fromkeys(hits)), notes, servers)


def _servers(view: View) -> str:
    labels = [view.label(name) for name in view.servers]
    rest = len(labels) - _MAX_SERVERS_NAMED
    more = f" and {rest} more" if rest > 0 else ""
    return f"Servers: {', '.join(labels[:_MAX_SERVERS_NAMED]) or 'none'}{more}."
