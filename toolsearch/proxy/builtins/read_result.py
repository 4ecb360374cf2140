"""Keeps the rest of a result that is past `maxResultTokens`, and serves the `read_result` tool."""

import asyncio
import secrets

from toolsearch.catalog.names import READ_RESULT
from toolsearch.catalog.tool import Tool
from toolsearch.deferral import pages
from toolsearch.deferral.view import View
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import Json
from toolsearch.proxy.storage import Storage
from toolsearch.store.database import StoreError
from toolsearch.store.records import StoredResult
from toolsearch.store.store import RESULT_SECONDS

_DEFAULT_PAGE_TOKENS = 10_000
_SAVE_SECONDS = 5
_MAX_QUERY = 1000


class LargeResults:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    async def shorten(self, view: View, identity: str, tool: Tool, result: Json) -> Json:
        limit = _limit(view, tool.server)
        body = pages.text_of(result, limit)
        if body is None:
            return result
        handle, stored = secrets.token_hex(12), StoredResult(tool.server, tool.name, body)
        store = self._storage.store
        try:
            saving = self._storage.run(lambda: store.save_result(handle, identity, stored))
            await asyncio.wait_for(saving, _SAVE_SECONDS)
        except (StoreError, TimeoutError):
            return result  # The tool has run, and too much is better than a lost result.
        return pages.shortened(result, body, handle, limit, listed=READ_RESULT in view.upfront)

    async def read(self, view: View, identity: str, arguments: Json) -> Json:
        handle, query = str(arguments["handle"]), arguments.get("query")
        offset = str(arguments.get("offset") or 0).removesuffix(".0")
        if not (offset.isascii() and offset.isdigit() and len(offset) < 16):
            raise ToolsearchError('"offset" must be a whole number of bytes, from 0.')
        if not isinstance(query, str | None) or len(query or "") > _MAX_QUERY:
            raise ToolsearchError(f'"query" must be a string of at most {_MAX_QUERY} characters.')
        store = self._storage.store
        stored = await self._storage.run(lambda: store.result(handle, identity))
        # Several profiles of one user share an identity, and must not read each other's results.
        if stored is None or not any(
            t.server == stored.server and t.name == stored.tool for t in view.tools.values()
        ):
            raise ToolsearchError(
                f"There is no result with that handle. One expires after {RESULT_SECONDS // 60} "
                "minutes at most; run the tool again."
            )
        limit = _limit(view, stored.server)
        if query:
            return await asyncio.to_thread(pages.matches, stored.body, query, int(offset), limit)
        return pages.page(
            stored.body, handle, int(offset), limit, listed=READ_RESULT in view.upfront
        )


def _limit(view: View, server: str) -> int:
    return view.servers[server].settings.max_result_tokens or _DEFAULT_PAGE_TOKENS
