"""`rerank`: answers Claude Code's `PostToolUse` hook on its own `ToolSearch` with our hits.

Only the hook calls it, so it is not listed and costs the model nothing. A hook's output is the
text of the result, and `{}` leaves the client's own hits as they are.
"""

import asyncio
import json
from functools import partial
from typing import Any

from toolsearch.catalog.names.public import name_in_client
from toolsearch.catalog.text import compact
from toolsearch.deferral.view import View, ViewKey
from toolsearch.errors import ToolsearchError
from toolsearch.index.query import parse_query
from toolsearch.protocol.messages import Json
from toolsearch.proxy.builtins.search_arguments import MAX_HITS, MAX_QUERY_CHARACTERS
from toolsearch.proxy.calls.call import Builtin, CallState, text_result
from toolsearch.proxy.search.searcher import Searcher
from toolsearch.proxy.servers.registry import Registry

RERANK = "rerank"
_ANSWER_SECONDS = 3
FIRST_ANSWER_SECONDS = 10
"""For a window's first search, which waits for the index and the model to load."""
_DEFAULT_HITS = 5
"""As in Claude Code."""


async def _rerank(registry: Registry, searcher: Searcher, call: CallState) -> Json:
    arguments = call.arguments or {}
    response = _read_response(arguments.get("response"))
    view, limit = registry.snapshot.view(ViewKey()), _read_limit(arguments.get("limit"))
    is_first = searcher.indexer.needs_only_loading(registry.snapshot)
    try:
        async with asyncio.timeout(FIRST_ANSWER_SECONDS if is_first else _ANSWER_SECONDS):
            matches = await _matches(searcher, view, response, limit)
    except TimeoutError:
        matches = None
    if matches is None:
        return text_result("{}")
    output = {"hookEventName": "PostToolUse", "updatedToolOutput": response | {"matches": matches}}
    return text_result(compact({"hookSpecificOutput": output}))


async def _matches(searcher: Searcher, view: View, response: Json, limit: int) -> list[str] | None:
    """Our hits, then those of the client's that we could not judge. None keeps the client's."""
    own = response["matches"]
    query = parse_query(response["query"][:MAX_QUERY_CHARACTERS])
    # The client is right about its own names. A `select:` query has no text.
    by_name = "mcp__" in query.text or query.text.lower() in map(str.lower, own)
    if by_name or not (query.text and view.tools):
        return None
    [found] = await searcher.find("", view, [query], limit)
    if not found.hits:
        return None
    hits = [
        name_in_client(tool.server, tool.name)
        for tool in (view.ordered[at] for at, _ in found.hits)
    ]
    # Where the client offers fewer tools than we rank, as to a subagent, it may drop our hits.
    offered = response.get("total_deferred_tools")
    judged_all = not isinstance(offered, int) or offered >= len(view.tools)
    kept = [name for name in own if not (judged_all and _is_ranked(view, name))]
    return list(dict.fromkeys([*hits, *kept]))


def _is_ranked(view: View, name: str) -> bool:
    """Whether the view has the tool that the client knows by this name."""
    groups = (g for g in view.tools.groups if name.startswith(name_in_client(g.server, "")))
    return any(name == name_in_client(group.server, own) for group in groups for own in group.names)


def _read_response(given: Any) -> Json:
    """Claude Code fills an object into a hook's input as JSON text."""
    try:
        response = json.loads(given) if isinstance(given, str) else given
    except (ValueError, RecursionError):
        response = None
    match response:
        case {"query": str(), "matches": list(own)} if all(isinstance(n, str) for n in own):
            return dict(response)
    raise ToolsearchError(f'{RERANK} needs "response": ToolSearch\'s, with "query" and "matches".')


def _read_limit(given: Any) -> int:
    """Where the model gave none, the hook's input has no number."""
    text = str(given)
    is_number = text.isascii() and text.isdigit() and len(text) < 10
    return min(int(text), MAX_HITS) if is_number and int(text) else _DEFAULT_HITS


def builtin(registry: Registry, searcher: Searcher) -> Builtin:
    return Builtin(
        name=RERANK,
        describe=lambda view: None,
        run=partial(_rerank, registry, searcher),
        read_only=True,
        via_call_tool=False,
        enabled=lambda settings: settings.role == "hook",
    )
