"""What the page reads and what it can change. It knows nothing of HTTP."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from cachetools import LRUCache

from toolsearch.catalog.names.public import SEARCH_TOOLS
from toolsearch.catalog.text import counted
from toolsearch.catalog.tool import fingerprint
from toolsearch.config.load import reload_config
from toolsearch.config.settings import ServerSettings
from toolsearch.deferral.view import View, ViewKey
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.protocol.messages import Json
from toolsearch.proxy.core import ProxyCore
from toolsearch.proxy.local_caller import LocalCaller
from toolsearch.proxy.servers.approvals import Change, approve, changes, note_shown
from toolsearch.proxy.session import Session
from toolsearch.proxy.status import ServerReport, pending_changes, server_reports
from toolsearch.proxy.switches import set_enabled
from toolsearch.store.database import StoreError
from toolsearch.store.listings import LISTINGS
from toolsearch.store.store import APPROVALS, Store

_T = TypeVar("_T")
_COMPARE_SECONDS = 0.5
"""How long a screen waits for the count of changed definitions. After that it shows the last."""
_MAX_OFFERS = 100


def _digest(shown: list[Change]) -> str:
    return fingerprint(sorted(fingerprint([c.server, c.tool, c.after]) for c in shown))


def _are_approved(store: Store, server: str, shown: list[Change]) -> bool:
    marks, tools = store.approved_fingerprints(server), store.approved_definitions(server)
    return all(
        c.tool not in tools if c.after is None else fingerprint(c.after) in marks for c in shown
    )


class Dashboard:
    """A proxy with no client. It follows the config and the index as the others do."""

    def __init__(self, core: ProxyCore) -> None:
        self.core = core
        core.pipeline.recorders.clear()  # The record is of what models did.
        self.changes: dict[str, list[Change]] = {}
        self.config_error = ""
        self._offers: LRUCache[str, list[Change]] = LRUCache(_MAX_OFFERS)
        self._changes_read_at: object = None
        self._comparing: asyncio.Task[None] | None = None
        self._refreshing = asyncio.Lock()

    @property
    def view(self) -> View:
        return self.core.snapshot.view(ViewKey())

    @property
    def only_wrapped(self) -> set[str]:
        """The servers that no client gets through the proxy, but some through a wrapper."""
        entries = self.core.config.setup.servers
        proxied = {entry.name for entry in entries if entry.kind == "proxied"}
        return {entry.name for entry in entries if entry.kind == "wrapped"} - proxied

    async def begin(self) -> None:
        core = self.core
        await core.registry.load({})  # The page shows what is saved while servers are listed.
        core.tasks.start(core.start({}, ViewKey(), keep=False))
        core.searcher.keep_indexed(lambda: [ViewKey()])

    async def refresh(self) -> None:
        """Takes in edits at once, where a proxy would wait for them to come to rest."""
        core = self.core
        async with self._refreshing:
            try:
                config, self.config_error = await asyncio.to_thread(reload_config, core.config), ""
            except ConfigError as error:
                config, self.config_error = core.config, str(error)
            if config != core.config:
                await core.registry.apply(config)
        if self._comparing is None or self._comparing.done():
            self._comparing = core.tasks.start(self._compare())
        await asyncio.wait([self._comparing], timeout=_COMPARE_SECONDS)

    async def await_changes(self) -> None:
        """Returns when `changes` is current, however long a large catalog takes."""
        if self._comparing is not None:
            await asyncio.wait([self._comparing])
        await self._compare()

    async def _compare(self) -> None:
        with contextlib.suppress(StoreError):  # The page shows `Storage.problem`.
            launches = {name: server.launch for name, server in self.core.config.servers.items()}
            revisions = await self.read(Store.revisions)
            now = (launches, revisions.get(LISTINGS), revisions.get(APPROVALS))
            if now != self._changes_read_at:
                self.changes, self._changes_read_at = await pending_changes(self.core), now

    def offer(self, shown: list[Change]) -> str:
        """The value of an Approve button, which ties it to the definitions that are on the page."""
        self._offers[digest := _digest(shown)] = shown
        return digest

    async def read(self, query: Callable[[Store], _T]) -> _T:
        return await self.core.storage.run(partial(query, self.core.storage.store))

    async def servers(self) -> list[ServerReport]:
        return await server_reports(self.core, self.view, (), self.changes)

    async def search(self, query: str) -> Json:
        """A search teaches only through the call that follows it, and this session makes none."""
        return await LocalCaller(self.core, Session()).call(SEARCH_TOOLS, {"query": query})

    # What the buttons do. Each returns lines for the user, or raises `ToolsearchError`.

    async def enable(self, name: str, on: bool) -> list[str]:
        return await asyncio.to_thread(set_enabled, self.core.config.setup, name, on)

    async def check(self, name: str) -> list[str]:
        core, server = self.core, self._server(name)
        await core.registry.list_server(name, keep=False)
        await core.storage.flush()
        if fault := core.pool.faults().get(name):
            raise ToolsearchError(str(fault).partition("\n")[0])
        listing = core.registry.listings.listing_of(server)
        return [f"{name} works, and lists {counted(len(listing.tools) if listing else 0, 'tool')}."]

    async def approve(self, name: str, offer: str) -> list[str]:
        server, shown = self._server(name), self._offers.get(offer)

        def accept(store: Store) -> list[str]:
            found = changes(store, server)
            if found and _digest(found) == offer:
                note_shown(store, name, found)
                accepted, rest = approve(store, server), []
            elif shown and shown[0].server == name and _are_approved(store, name, shown):
                accepted, rest = shown, found  # By an earlier click, another tab or the command.
            else:
                raise ToolsearchError(
                    f'Server "{name}" has changed again since the page was shown, so nothing was '
                    "approved. Look once more."
                )
            self.core.registry.approvals.reload()
            said = [f"Approved {counted(len(accepted), 'change')} of {name}."]
            return said + ["Its later changes are still to review."] * bool(rest)

        said = await self.read(accept)
        await self.core.registry.publish()
        return said

    async def switch_tool(self, edit: Callable[..., list[str]], name: str, on: bool) -> list[str]:
        config, view = self.core.config, self.view
        for server in view.servers.values():
            for tool in server.tools:
                if tool.public == name and not view.is_skill(tool):
                    return await asyncio.to_thread(edit, config.setup, server, tool, on)
        raise ToolsearchError(f'There is no tool "{name}" any more.')

    def _server(self, name: str) -> ServerSettings:
        if name not in self.core.config.servers:
            raise ToolsearchError(f'There is no enabled server "{name}".')
        return self.core.config.servers[name]
