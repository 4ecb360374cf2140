"""The servers that each user calls: counted for search, and in order for the resident text."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Mapping, MutableMapping

from cachetools import TTLCache

from toolsearch.config.settings import Settings
from toolsearch.downstream.tasks import Tasks
from toolsearch.history.use import calls_by_server, count_order, in_use, save_order, saved_order
from toolsearch.proxy.session import Session
from toolsearch.proxy.storage import Storage
from toolsearch.store.database import StoreError

_MAX_IDENTITIES = 1024
_KEEP_SECONDS = 3600
_COUNT_SECONDS = 0.25
"""A search waits this long for the counts, so a slow database costs little."""
_ORDER_SECONDS = 2
"""A session waits longer for the order, since a text without it would void the prompt cache."""


class UsedServers:
    """Reads the history, so it needs both `learn` and `history` to be on."""

    def __init__(self, storage: Storage, tasks: Tasks) -> None:
        self._storage, self._tasks = storage, tasks
        limits = (_MAX_IDENTITIES, _KEEP_SECONDS)
        self._calls: MutableMapping[str, asyncio.Task[Counter[str]]] = TTLCache(*limits)
        self._orders: MutableMapping[str, tuple[str, ...]] = TTLCache(*limits)

    async def calls(self, identity: str, settings: Settings) -> Mapping[str, int]:
        """By server, for those that are in use."""
        if not (settings.learn and settings.history):
            return {}
        if identity not in self._calls:
            counting = self._calls[identity] = self._tasks.start(self._count(identity))
            if not self._storage.problem:
                await asyncio.wait([counting], timeout=_COUNT_SECONDS)
        return in_use(self._counted(identity) or {})

    def count_call(self, identity: str, server: str) -> None:
        if (counted := self._counted(identity)) is not None:
            counted[server] += 1
        else:  # A count that is under way may miss this call.
            self._calls.pop(identity, None)

    async def order(self, session: Session, settings: Settings) -> tuple[str, ...]:
        """The servers that a new session's resident text names first.

        Every process gives the same for a day, since a change would void the client's prompt cache.
        """
        if not (settings.learn and settings.history):
            return ()
        identity = session.identity
        servers = self._orders.get(identity)
        if servers is None or session.stateful:  # Any other session is a single request.
            servers = servers or ()
            if not self._storage.problem:
                with contextlib.suppress(StoreError, TimeoutError):
                    servers = await asyncio.wait_for(self._read_order(identity), _ORDER_SECONDS)
            self._orders[identity] = servers
        return servers

    def reload(self) -> None:
        """A process has saved an order, or the user has cleared the history."""
        self._calls.clear()
        self._orders.clear()

    def _counted(self, identity: str) -> Counter[str] | None:
        task = self._calls.get(identity)
        return task.result() if task and task.done() and not task.cancelled() else None

    async def _count(self, identity: str) -> Counter[str]:
        await self._storage.flush()
        try:
            return await self._storage.run(lambda: calls_by_server(self._storage.store, identity))
        except StoreError:
            self._calls.pop(identity, None)
            return Counter()

    async def _read_order(self, identity: str) -> tuple[str, ...]:
        storage, store = self._storage, self._storage.store
        if saved := await storage.run(lambda: saved_order(store, identity)):
            return saved.servers
        order = await storage.run(lambda: count_order(store, identity))
        if order.servers:  # A new user need not wait a day for the first order.
            storage.save(("order", identity), lambda: save_order(store, identity, order))
        return order.servers
