"""Asks servers for their lists where a saved or an earlier listing could give a wrong answer."""

import asyncio
import contextlib
import time
from collections.abc import Container, Hashable, Iterable
from weakref import WeakKeyDictionary

from toolsearch.downstream.interfaces import Caller, ServerFailure
from toolsearch.downstream.pool import Pool
from toolsearch.downstream.tasks import Tasks
from toolsearch.protocol.messages import object_at

_RUNNING_SECONDS = 1
"""The wait for a running server's list. A busy one must not hold up the lists of the others."""
_NAME_SECONDS = 10
"""The same, where a name would be refused without it."""
_LATE_ANSWER_SECONDS = 10
_BURST, _PAUSE_SECONDS = 2, 2
"""Unknown names have a server listed this often at once, and then once in each pause."""


class Relisting:
    """A server that is started for a request is listed by that start, and is left running."""

    def __init__(self, pool: Pool, tasks: Tasks) -> None:
        self._pool, self._tasks = pool, tasks
        self._rested_at: WeakKeyDictionary[object, float] = WeakKeyDictionary()
        """By supervisor, when it will have its whole burst again."""
        self._asked: dict[Hashable, asyncio.Task[bool]] = {}
        """By server, identity and key, the request for its resources that callers share."""
        self._late: set[Hashable] = set()

    async def for_a_name(self, servers: Iterable[str], capability: str, caller: Caller) -> None:
        """Returns when these servers have said whether they have gained something."""

        async def ask(server: str) -> None:
            with contextlib.suppress(ServerFailure):
                supervisor, modern = (
                    self._pool.connection_for(server, caller).supervisor,
                    caller.modern,
                )
                if not (supervisor.session and supervisor.session.alive):
                    await supervisor.ready(modern)
                    return
                rested_at = max(self._rested_at.get(supervisor, 0), now := time.monotonic())
                if rested_at - now <= (_BURST - 1) * _PAUSE_SECONDS:
                    self._rested_at[supervisor] = rested_at + _PAUSE_SECONDS
                    supervisor.relist([capability])
                if under_way := supervisor.listing:
                    await asyncio.wait(under_way, timeout=_NAME_SECONDS)
                    await supervisor.ready(modern)  # The word of its death may have come only now.

        await asyncio.gather(*map(ask, servers))

    async def running(self, identity: str, capability: str, but: Container[str] = ()) -> None:
        """For a client's request for a list. It starts no server.

        Tools are many, so a server that promises to announce their changes is believed.
        """
        await self._pool.refresh(identity, capability)
        asking = []
        for supervisor in self._pool.supervisors(None, identity):
            if (session := supervisor.session) is None or supervisor.server.name in but:
                continue
            declared = session.handshake.capabilities
            if capability == "tools":
                told = session.handshake.modern or object_at(declared, "tools").get("listChanged")
                due = session.used and not told
            else:
                due = capability in declared
            if due:
                asking.append(supervisor.relist([capability]))
        if asking:
            await asyncio.wait(asking, timeout=_RUNNING_SECONDS)

    def resources(self, server: str, caller: Caller) -> asyncio.Task[bool]:
        """Starts a server or lists it again. The task says whether its resources are current."""

        async def ask(may_restart: bool = True) -> bool:
            try:
                supervisor = self._pool.connection_for(server, caller).supervisor
                running = supervisor.session
                session = await supervisor.ready(caller.modern)
            except ServerFailure:
                return False
            if session is running or not session.has_listed_resources:
                await asyncio.wait([supervisor.relist(["resources"])])
            if may_restart and session is running and not session.alive:
                return await ask(may_restart=False)  # It had died, and the word came only now.
            return session.has_listed_resources

        if (key := self._pool.key_for(server, caller)) not in self._asked:
            self._asked[key] = asking = self._tasks.start(ask())
            asking.add_done_callback(lambda _: self._forget(key))
        return self._asked[key]

    def note_late(self, server: str, caller: Caller) -> None:
        """Its answer will serve the client's next request, which would otherwise be late too."""
        self._late.add(self._pool.key_for(server, caller))

    def _forget(self, key: Hashable) -> None:
        if key in self._late:
            self._late.remove(key)
            asyncio.get_running_loop().call_later(_LATE_ANSWER_SECONDS, self._asked.pop, key)
        else:
            del self._asked[key]
