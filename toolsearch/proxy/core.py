"""What all clients of one proxy share, and the one place where it is put together."""

import asyncio
import contextlib
import os
from typing import Self

from toolsearch.config.settings import Config
from toolsearch.deferral.view import ViewKey
from toolsearch.downstream.tasks import Tasks
from toolsearch.protocol.messages import Json
from toolsearch.proxy.builtins import call_tool, read_result, rerank, search_tools
from toolsearch.proxy.builtins.run_script import RunScript
from toolsearch.proxy.calls.call import Builtin
from toolsearch.proxy.calls.pipeline import Pipeline
from toolsearch.proxy.search.searcher import Searcher
from toolsearch.proxy.servers.maintenance import Maintenance
from toolsearch.proxy.servers.registry import Registry
from toolsearch.proxy.snapshot import Snapshot
from toolsearch.proxy.storage import Storage
from toolsearch.store.opening import open_store

_LAST_SAVE_SECONDS = 3


class ProxyCore:
    """A command that runs once calls `registry.load`. A proxy that serves clients calls `start`."""

    def __init__(
        self, config: Config, index: str | os.PathLike[str] | None = None, *, uses_host: bool = True
    ) -> None:
        """With `uses_host`, a shared server is the one that the user's other windows have."""
        self.tasks = Tasks()
        self.storage = Storage(open_store(os.fspath(index or ""), config.environment))
        self.builtins: dict[str, Builtin] = {}
        self.registry = Registry(
            config, self.storage, self.tasks, self.builtins.values(), uses_host=uses_host
        )
        self.pool = self.registry.pool
        self.searcher = Searcher(self.registry)
        self.pipeline = Pipeline(self.registry, self.searcher, self.builtins)
        self._scripts = RunScript(self.pipeline)
        # An entry here lists a tool, routes its calls and reserves its name.
        for builtin in (
            search_tools.builtin(self.registry, self.searcher, self.pipeline.shapes),
            *call_tool.BUILTINS,
            read_result.builtin(self.storage, self.searcher),
            self._scripts.builtin,
            rerank.builtin(self.registry, self.searcher),
        ):
            self.builtins[builtin.name] = builtin

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """For a process that lives on, so it also waits for the threads."""

        async def finish() -> None:
            await self.close()
            await asyncio.gather(
                self.searcher.indexer.wait_until_stopped(), self.storage.wait_closed()
            )

        await asyncio.shield(finish())

    @property
    def config(self) -> Config:
        return self.registry.config

    @property
    def snapshot(self) -> Snapshot:
        return self.registry.snapshot

    async def start(self, capabilities: Json, view_key: ViewKey, *, keep: bool = True) -> None:
        """Returns when clients can be served, and from then on keeps the snapshot current.

        It starts only servers that `view_key` can see. Without `keep`, which is for clients that
        have processes of their own, it stops each again once it is listed.
        """
        await self.registry.load(capabilities)
        reload_learned = self.searcher.learning.reload
        await Maintenance(self.registry, view_key, reload_learned, keep_started=keep).begin()

    async def close(self) -> None:
        """Stops the servers, and saves what is unsaved."""

        async def save() -> None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LAST_SAVE_SECONDS):
                    await self.searcher.learning.settle()
                    await self.tasks.cancel()
                    await self.storage.flush()
            await self.tasks.cancel()

        await self._scripts.close()
        await asyncio.gather(save(), self.pool.close())
        self.searcher.close()
        self.storage.close()
