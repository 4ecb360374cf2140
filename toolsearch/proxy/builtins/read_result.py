"""`read_result`: reads on in a result that was paged."""

import asyncio
import secrets

from toolsearch.catalog.names import READ_RESULT, RUN_SCRIPT
from toolsearch.deferral import pages, result_limits
from toolsearch.deferral.result_limits import Limit
from toolsearch.deferral.view import View
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import Json, object_at
from toolsearch.protocol.unparsed import parse_rest
from toolsearch.proxy.calls.builtin import LOCAL_READ, Builtin
from toolsearch.proxy.calls.call import CallState
from toolsearch.proxy.calls.recorder import SHELL
from toolsearch.store.database import StoreError
from toolsearch.store.records import StoredResult
from toolsearch.store.store import RESULT_SECONDS

_SAVE_SECONDS = 5
_MAX_QUERY = 1000
_LONGEST_ESCAPE = len(r"\ud83d\ude00")
_PARAMETERS = {
    "handle": {"type": "string", "description": "From the result that was cut."},
    "offset": {"type": "integer", "description": "Where to go on, in bytes.", "default": 0},
    "query": {"type": "string", "description": "Text to find instead; case is ignored."},
}
_WHOLE = {"whole": {"type": "boolean", "description": "In a script: all of the result."}}


async def shorten(call: CallState) -> Json:
    """Stores a result that is too large, and returns its first page."""
    view, tool, storage = call.view, call.tool, call.session.core.storage
    limit = _limit(call)
    if limit is None or (text := pages.ResultText(call.result)).fits(limit):
        return call.result
    tokens, (body, rest) = await asyncio.to_thread(lambda: (text.tokens(), text.whole()))
    name = _script_of(view) if tool.builtin else tool.name
    handle, stored = secrets.token_hex(12), StoredResult(tool.server, name, body, rest)
    try:
        async with asyncio.timeout(_SAVE_SECONDS):
            saved = await storage.run(
                lambda: storage.store.save_result(handle, call.session.identity, stored)
            )
    except (StoreError, TimeoutError):
        saved = False
    if not saved:
        parse_rest(call.result)
        return call.result  # The tool has run, and too much is better than a lost result.
    call.uncut_tokens = tokens
    return await asyncio.to_thread(pages.shortened, call.result, body, _reader(view, handle, limit))


def is_sure_to_be_paged(call: CallState, json_bytes: int) -> bool:
    limit = None if call.request.from_script else _limit(call)
    return limit is not None and json_bytes > _LONGEST_ESCAPE * max(limit.whole, limit.characters)


def _limit(call: CallState) -> Limit | None:
    view, tool, session = call.view, call.tool, call.session
    if (max_tokens := _max_tokens(view, tool.server)) == 0:
        return None
    if session.client_name == SHELL and not session.core.storage.store.database.durable:
        return None  # The stored result would be gone when the command ends.
    # An App calls its server's other tools by their bare names.
    is_bare = view.limits.apps and call.name != tool.public
    if call.via is None and not tool.builtin and (is_bare or view.feeds_an_app(tool)):
        return None
    if max_tokens or tool.builtin:
        return result_limits.for_pages(max_tokens, view.limits, _meta(call))
    if call.via is None:
        return None
    return result_limits.for_call_tools(view.limits, _meta(call), tool.raw)


async def _read(call: CallState) -> Json:
    view, arguments, storage = call.view, call.arguments or {}, call.session.core.storage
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
    limit = result_limits.for_pages(_max_tokens(view, stored.server), view.limits, _meta(call))
    if query:
        return await asyncio.get_running_loop().run_in_executor(
            call.session.core.search_threads, pages.matches, stored.body, query, int(offset), limit
        )
    return pages.page(stored.body, int(offset), _reader(view, handle, limit))


def _reader(view: View, handle: str, limit: Limit) -> pages.Reader:
    through = "" if READ_RESULT in view.upfront else view.call_tool_for(BUILTIN.tool)
    return pages.Reader(handle, limit, through, has_scripts=view.settings.scripts is not None)


def _may_read(view: View, stored: StoredResult) -> bool:
    if not stored.server:
        return view.settings.scripts is not None and stored.tool == _script_of(view)
    return view.lookup.position(stored.server, stored.tool) is not None


def _script_of(view: View) -> str:
    """A script's result may hold anything that its profile can reach, so it stays with that."""
    return f"{RUN_SCRIPT} {view.profile.name}"


def _describe(view: View) -> Json:
    properties = _PARAMETERS | (_WHOLE if view.settings.scripts else {})
    return {
        "name": READ_RESULT,
        "description": "Read on in a large tool result that was cut, page by page, or search it.",
        "inputSchema": {"type": "object", "properties": properties, "required": ["handle"]},
        "annotations": LOCAL_READ,
    }


def _max_tokens(view: View, server: str) -> int | None:
    return (view.servers[server].settings if server else view.settings).max_result_tokens


def _meta(call: CallState) -> Json:
    return object_at(call.request.params, "_meta")


BUILTIN = Builtin(READ_RESULT, _describe, _read, read_only=True, deferred=True)
