"""Stores a result that is too large for its reader, who gets its first page and a handle."""

import asyncio
import secrets

from toolsearch.catalog.names.public import READ_RESULT, RUN_SCRIPT
from toolsearch.catalog.tool import Tool
from toolsearch.deferral import client_limits, pages
from toolsearch.deferral.client_limits import Limit
from toolsearch.deferral.view import View
from toolsearch.protocol.unparsed import parse_rest, unparsed_bytes
from toolsearch.proxy.calls.call import CallState
from toolsearch.proxy.session import SHELL
from toolsearch.proxy.storage import Storage
from toolsearch.store.database import StoreError
from toolsearch.store.records import StoredResult

_SAVE_SECONDS = 5
_LONGEST_ESCAPE = len(r"\ud83d\ude00")


def parse_unless_paged(storage: Storage, call: CallState) -> None:
    """Parses the bulk of a very large result, unless it is sure to be only stored."""
    if size := unparsed_bytes(call.result):
        limit = _limit(storage, call)
        if limit is None or size <= _LONGEST_ESCAPE * max(limit.whole, limit.characters):
            parse_rest(call.result)


async def page_result(storage: Storage, call: CallState) -> None:
    """Replaces a result that is too large with its first page."""
    view, tool, limit = call.view, call.tool, _limit(storage, call)
    if limit is None or (text := pages.ResultText(call.result)).fits(limit):
        return
    tokens, (body, rest) = await asyncio.to_thread(lambda: (text.tokens(), text.whole()))
    name = script_owner(view) if tool.builtin else tool.name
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
        return  # The tool has run, and too much is better than a lost result.
    call.uncut_tokens = tokens
    call.result = await asyncio.to_thread(
        pages.shortened, call.result, body, reader_of(view, handle, limit)
    )


def _limit(storage: Storage, call: CallState) -> Limit | None:
    view, tool, session = call.view, call.tool, call.session
    if call.request.from_script or (tool.builtin and tool.name != RUN_SCRIPT):
        return None
    if (max_tokens := max_tokens_of(view, tool.server)) == 0:
        return None
    if session.client_name == SHELL and not storage.store.database.durable:
        return None  # The stored result would be gone when the command ends.
    # An App calls its server's other tools by their bare names.
    is_bare = view.limits.apps and call.name != tool.public
    if call.via is None and not tool.builtin and (is_bare or view.feeds_an_app(tool)):
        return None
    if max_tokens or tool.builtin:
        return client_limits.for_pages(max_tokens, view.limits, call.request.meta)
    if call.via is None:
        return None
    return client_limits.for_call_tools(view.limits, call.request.meta, tool.raw)


def reader_of(view: View, handle: str, limit: Limit) -> pages.Reader:
    through = (
        ""
        if READ_RESULT in view.upfront
        else view.call_tool_for(Tool.of_the_proxy(READ_RESULT, {}))
    )
    return pages.Reader(handle, limit, through, has_scripts=view.settings.scripts is not None)


def script_owner(view: View) -> str:
    """A script's result may hold anything that its profile can reach, so it stays with that."""
    return f"{RUN_SCRIPT} {view.profile.name}"


def max_tokens_of(view: View, server: str) -> int | None:
    return (view.servers[server].settings if server else view.settings).max_result_tokens
