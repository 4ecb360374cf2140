"""What a serving proxy does between requests."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable

from toolsearch.config.settings import Config
from toolsearch.downstream.roles import ServerFailure
from toolsearch.exposure.view import Audience
from toolsearch.runtime.opening import list_the_unknown
from toolsearch.runtime.reload import ConfigWatch
from toolsearch.runtime.runtime import Runtime
from toolsearch.store.database import StoreError
from toolsearch.store.store import APPROVALS, LEARNED, LISTINGS

_TICK_SECONDS = 0.4
_SYNC_SECONDS = 1
_REFRESH_SECONDS = 2
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 10, 3600
_log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, runtime: Runtime, audience: Audience, *, keep_started: bool = True) -> None:
        """Only servers that `audience` can see are ever started from here.

        `keep_started` is false where clients have identities, and so processes, of their own.
        """
        self._runtime, self._audience, self._keep = runtime, audience, keep_started
        self._watch = ConfigWatch(runtime.config)
        self._revisions: dict[str, int] = {}
        self._retries: dict[str, tuple[float, float]] = {}
        """By server, when it may be listed again, and the pause that led there."""
        self._swept = 0.0

    async def begin(self) -> None:
        """Returns when a client can be told what there is."""
        runtime = self._runtime
        # A client may start the proxy long before it speaks.
        if (edited := await asyncio.to_thread(self._watch.edited)) and edited != runtime.config:
            await runtime.apply(edited)
        for line in filter(
            None, [runtime.storage.store.database.notice, *runtime.config.problems.values()]
        ):
            _log.warning("%s", line)
        unknown = self._unlisted()
        await list_the_unknown(runtime, unknown, keep=self._keep)
        faults = runtime.pool.faults()
        for name in unknown:
            self._tried(name)
            if name in faults:
                _log.warning("%s", faults[name])
        self._start_pinned()
        runtime.tasks.start(self._every(_TICK_SECONDS, self._tick))
        runtime.tasks.start(self._every(_SYNC_SECONDS, self._sync))
        runtime.tasks.start(self._every(_REFRESH_SECONDS, self._refresh))

    async def _every(self, seconds: float, job: Callable[[], Awaitable[None]]) -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                await job()
            except StoreError:
                continue  # `Storage` has reported it.
            except Exception:
                _log.exception("Upkeep failed unexpectedly, and will be tried again.")

    async def _tick(self) -> None:
        self._runtime.pool.tend()
        await self._runtime.drop_private_listings()
        if config := await asyncio.to_thread(self._watch.edited):
            await self._apply(config)

    async def _apply(self, config: Config) -> None:
        runtime, old = self._runtime, self._runtime.config.servers
        running = {s.server.name for s in runtime.pool.supervisors() if s.running}
        await runtime.apply(config)
        _log.info("The edited config was applied.")
        unlisted = self._unlisted()
        for name, server in config.servers.items():
            changed = name not in old or old[name].launch != server.launch
            if changed and (name in unlisted or name in running):
                self._retries.pop(name, None)
                self._tried(name)
                runtime.tasks.start(runtime.list_server(name, keep=self._keep and name in running))
        self._start_pinned()

    async def _sync(self) -> None:
        """Saves what is unsaved, and takes in what other processes have saved."""
        runtime, storage = self._runtime, self._runtime.storage
        revisions = await storage.run(storage.store.revisions)
        if await storage.flush():
            storage.recovered()
        if runtime.approvals.unread:
            await runtime.publish()
        for topic, number in revisions.items():
            if self._revisions.get(topic) == number:
                continue
            if topic == LISTINGS:
                await self._adopt_listings()
            elif topic == APPROVALS and await storage.run(runtime.approvals.reload):
                await runtime.publish()
            elif topic.startswith(LEARNED):
                await runtime.learning.reload(topic.removeprefix(LEARNED))
            self._revisions[topic] = number
        if time.monotonic() - self._swept > 60:
            self._swept = time.monotonic()
            await storage.run(storage.store.drop_expired_results)

    async def _adopt_listings(self) -> None:
        runtime, changed = self._runtime, False
        await runtime.listings.read_slow_starts()
        for known in await runtime.listings.newer(runtime.config.servers.values()):
            server = runtime.config.servers.get(known.key.server)
            if server is None or runtime.listings.key(server) != known.key:
                continue
            own = runtime.listings.of(server)
            if own is not None and own.saved_at >= known.saved.saved_at:
                continue
            # Another proxy's process may be in another state than ours, so ours has the last word.
            if live := [s for s in runtime.pool.supervisors(server.name, "") if s.session]:
                live[0].relist()
            else:
                changed |= runtime.listings.adopt(known)
        if changed:
            await runtime.publish()

    async def _refresh(self) -> None:
        """One server at a time: those with a listing a day old, or with none."""
        runtime = self._runtime
        for name in self._visible():
            supervisors = runtime.pool.supervisors(name)
            if any(supervisor.starting for supervisor in supervisors):
                continue
            server = runtime.config.servers.get(name)
            due = server and (runtime.listings.is_stale(name) or not runtime.listings.of(server))
            if not due:
                self._retries.pop(name, None)
            elif time.monotonic() >= self._retries.get(name, (0, 0))[0] or any(
                supervisor.logged_in_since() for supervisor in supervisors
            ):
                await runtime.list_server(name, keep=False)
                self._tried(name)

    def _tried(self, name: str) -> None:
        pause = min(
            self._retries.get(name, (0, 0))[1] * 2 or _FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS
        )
        self._retries[name] = (time.monotonic() + pause, pause)

    def _visible(self) -> list[str]:
        shelves = self._runtime.snapshot.view(self._audience).shelves
        return [name for name in self._runtime.config.servers if name in shelves]

    def _unlisted(self) -> list[str]:
        servers, listings = self._runtime.config.servers, self._runtime.listings
        return [name for name in self._visible() if listings.of(servers[name]) is None]

    def _start_pinned(self) -> None:
        runtime = self._runtime
        for name in {tool.server for tool in runtime.snapshot.view(self._audience).pinned}:
            server = runtime.config.servers.get(name)
            if server is not None and (self._keep or server.shared):
                with contextlib.suppress(ServerFailure):
                    supervisor = runtime.pool.connection(name, modern=runtime.modern).supervisor
                    runtime.tasks.start(supervisor.ready(runtime.modern))
