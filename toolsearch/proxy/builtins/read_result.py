"""`read_result`: reads on in a result that was paged."""

import asyncio
from functools import partial

from toolsearch.catalog.names.public import READ_RESULT, RUN_SCRIPT
from toolsearch.deferral import client_limits, pages
from toolsearch.deferral.view import View
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import Json
from toolsearch.proxy.calls.call import LOCAL_READ, Builtin, CallState
from toolsearch.proxy.calls.paging import max_tokens_of, reader_of, script_owner
from toolsearch.proxy.search.searcher import Searcher
from toolsearch.proxy.storage import Storage
from toolsearch.store.records import StoredResult
from toolsearch.store.store import RESULT_SECONDS

_MAX_QUERY = 1000
_PARAMETERS = {
    "handle": {"type": "string", "description": "From the result that was cut."},
    "offset": {"type": "integer", "description": "Where to go on, in bytes.", "default": 0},
    "query": {"type": "string", "description": "Text to find instead; case is ignored."},
}
_WHOLE = {"whole": {"type": "boolean", "description": "In a script: all of the result."}}


async def _read(storage: Storage, searcher: Searcher, call: CallState) -> Json:
    view, arguments = call.view, call.arguments or {}
    handle, query = str(arguments["handle"]), arguments.get("query")
    offset = str(arguments.get("offset") or 0).removesuffix(".0")
    if not (offset.isascii() and offset.isdigit() and len(offset) < 16):
        raise ToolsearchError('"offset" must be a whole number of bytes, from 0.')
    if not isinstance(query, str | None) or len(query or "") > _MAX_QUERY:
        raise ToolsearchError(f'"query" must be a string of at most {_MAX_QUERY} characters.')
    if not isinstance(whole := arguments.get("whole"), bool | None):
        raise ToolsearchError('"whole" must be true or false.')
    if whole and (query or int(offset) or not call.request.from_script):
        raise ToolsearchError(f'"whole" works only in {RUN_SCRIPT}, with no "offset" or "query".')
    stored = await storage.run(lambda: storage.store.result(handle, call.session.identity))
    # Several profiles of one user share an identity, and must not read each other's results.
    if stored is None or not _may_read(view, stored):
        raise ToolsearchError(
            f"There is no result with that handle. One expires after {RESULT_SECONDS // 60} "
            "minutes; run the tool again."
        )
    if whole:
        result = await asyncio.to_thread(pages.restored, stored.body, stored.rest)
        result.pop("isError", None)  # The reading has succeeded, and a script must not raise.
        return result
    limit = client_limits.for_pages(
        max_tokens_of(view, stored.server), view.limits, call.request.meta
    )
    if query:
        return await searcher.on_thread(pages.matches, stored.body, query, int(offset), limit)
    return pages.page(stored.body, int(offset), reader_of(view, handle, limit))


def _may_read(view: View, stored: StoredResult) -> bool:
    if not stored.server:
        return view.settings.scripts is not None and stored.tool == script_owner(view)
    return view.lookup.position(stored.server, stored.tool) is not None


def _describe(view: View) -> Json:
    properties = _PARAMETERS | (_WHOLE if view.settings.scripts else {})
    return {
        "name": READ_RESULT,
        "description": "Read on in a large tool result that was cut, page by page, or search it.",
        "inputSchema": {"type": "object", "properties": properties, "required": ["handle"]},
        "annotations": LOCAL_READ,
    }


def builtin(storage: Storage, searcher: Searcher) -> Builtin:
    run = partial(_read, storage, searcher)
    return Builtin(name=READ_RESULT, describe=_describe, run=run, read_only=True, deferred=True)
