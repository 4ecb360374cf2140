"""`read_result`: reads on in a result that was cut at `maxResultTokens`."""

import asyncio
import secrets

from toolsearch.catalog.names import READ_RESULT, RUN_SCRIPT
from toolsearch.deferral import pages
from toolsearch.deferral.view import View
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import Json
from toolsearch.proxy.builtins.builtin import LOCAL_READ, Builtin
from toolsearch.proxy.call import CallState
from toolsearch.store.database import StoreError
from toolsearch.store.records import StoredResult
from toolsearch.store.store import RESULT_SECONDS

_DEFAULT_PAGE_TOKENS = 10_000
_SAVE_SECONDS = 5
_MAX_QUERY = 1000
_DEFINITION: Json = {
    "name": READ_RESULT,
    "description": "Read on in a large tool result that was cut, page by page, or search it.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "handle": {"type": "string", "description": "From the result that was cut."},
            "offset": {"type": "integer", "description": "Where to go on, in bytes.", "default": 0},
            "query": {"type": "string", "description": "Text to find instead; case is ignored."},
        },
        "required": ["handle"],
    },
    "annotations": LOCAL_READ,
}


async def shorten(call: CallState) -> Json:
    """Stores the text of a result that is too large, and returns its first page."""
    view, tool, storage = call.view, call.tool, call.session.core.storage
    limit = _page_tokens(view, tool.server)
    text = pages.ResultText(call.result)
    if text.fits(limit):
        return call.result
    body, tokens = await asyncio.to_thread(lambda: (text.whole(), text.tokens()))
    name = _script_of(view) if tool.builtin else tool.name
    handle, stored = secrets.token_hex(12), StoredResult(tool.server, name, body)
    try:
        async with asyncio.timeout(_SAVE_SECONDS):
            await storage.run(
                lambda: storage.store.save_result(handle, call.session.identity, stored)
            )
    except (StoreError, TimeoutError):
        return call.result  # The tool has run, and too much is better than a lost result.
    call.uncut_tokens = tokens
    return pages.shortened(call.result, body, handle, limit, listed=READ_RESULT in view.upfront)


async def _read(call: CallState) -> Json:
    view, arguments, storage = call.view, call.arguments or {}, call.session.core.storage
    handle, query = str(arguments["handle"]), arguments.get("query")
    offset = str(arguments.get("offset") or 0).removesuffix(".0")
    if not (offset.isascii() and offset.isdigit() and len(offset) < 16):
        raise ToolsearchError('"offset" must be a whole number of bytes, from 0.')
    if not isinstance(query, str | None) or len(query or "") > _MAX_QUERY:
        raise ToolsearchError(f'"query" must be a string of at most {_MAX_QUERY} characters.')
    stored = await storage.run(lambda: storage.store.result(handle, call.session.identity))
    # Several profiles of one user share an identity, and must not read each other's results.
    if stored is None or not _may_read(view, stored):
        raise ToolsearchError(
            f"There is no result with that handle. One expires after {RESULT_SECONDS // 60} "
            "minutes at most; run the tool again."
        )
    limit = _page_tokens(view, stored.server)
    if query:
        return await asyncio.get_running_loop().run_in_executor(
            call.session.core.search_threads, pages.matches, stored.body, query, int(offset), limit
        )
    return pages.page(stored.body, handle, int(offset), limit, listed=READ_RESULT in view.upfront)


def _may_read(view: View, stored: StoredResult) -> bool:
    if not stored.server:
        return view.settings.scripts is not None and stored.tool == _script_of(view)
    return view.lookup.position(stored.server, stored.tool) is not None


def _script_of(view: View) -> str:
    """A script's result may hold anything that its profile can reach, so it stays with that."""
    return f"{RUN_SCRIPT} {view.profile.name}"


def _describe(view: View) -> Json | None:
    may_cut = any(server.settings.max_result_tokens for server in view.servers.values())
    return _DEFINITION if may_cut or view.settings.scripts else None


def _page_tokens(view: View, server: str) -> int:
    settings = view.servers[server].settings if server else view.settings
    return settings.max_result_tokens or _DEFAULT_PAGE_TOKENS


BUILTIN = Builtin(READ_RESULT, _describe, _read, read_only=True, deferred=True)
