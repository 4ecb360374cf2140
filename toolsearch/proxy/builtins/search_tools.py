"""The `search_tools` tool."""

from typing import Any

from toolsearch.catalog.text import compact, one_line
from toolsearch.deferral.answer import lay_out
from toolsearch.deferral.own_tools import DEFAULT_HITS
from toolsearch.deferral.view import View
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import Json
from toolsearch.proxy.core import ProxyCore
from toolsearch.serve.client import Request

_MAX_ABSENT_NAMED = 3
_KEYS = ("query", "limit", "server")


async def search_tools(core: ProxyCore, request: Request, arguments: Json) -> Json:
    client = request.client
    snapshot = core.snapshot.of(client.identity)
    view = snapshot.view(client.audience)
    query, limit, server = _read(arguments)
    found = await core.searcher.find(
        snapshot, view, query, limit, server, identity=client.identity, client=client.key
    )
    involved = {*found.servers, *snapshot.unlisted, *(tool.server for tool in found.hits)}
    faults = core.faults(client.identity, involved)
    instructed = view.resident_instructions if client.instructed is None else client.instructed
    answer = lay_out(view, found, faults, instructed)
    absent = [
        one_line(faults.get(name, f'Server "{name}" has not listed its tools yet.'), 200)
        for name in snapshot.unlisted
        if name in view.servers and not found.servers
    ]
    if absent and found.form == "ranked":
        lines = [answer.get("note"), "Not searched:", *absent[:_MAX_ABSENT_NAMED]]
        answer["note"] = "\n".join(filter(None, lines))
    if view.settings.load == "list" and not request.modern:
        _load(request, view, [hit["name"] for hit in answer["tools"]])
    return {"content": [{"type": "text", "text": compact(answer)}]}


def _read(arguments: Json) -> tuple[str, int, str | None]:
    query, limit, server = (arguments.get(key) for key in _KEYS)
    if query is None and not server:
        raise ToolsearchError('search_tools needs "query": what you want to do, or a tool name.')
    for key, value in (("query", query), ("server", server)):
        if not isinstance(value, str | None):
            raise ToolsearchError(f'"{key}" must be a string.')
    return query or "", DEFAULT_HITS if limit is None else _count(limit), server or None


def _count(limit: Any) -> int:
    # Models write 5, 5.0 and "5".
    text = str(limit).strip().removesuffix(".0")
    if not (text.isascii() and text.isdigit() and text.strip("0")):
        raise ToolsearchError('"limit" must be a whole number of at least 1.')
    return int(text[:9].lstrip("0") or 1)


def _load(request: Request, view: View, names: list[str]) -> None:
    fresh = [n for n in names if n not in request.client.loaded and n not in view.upfront]
    if fresh:
        request.client.loaded.update(dict.fromkeys(fresh))
        request.notify("notifications/tools/list_changed", {})
