"""One connection for each server and identity."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from toolsearch.config.settings import Config, ServerSettings
from toolsearch.downstream.roles import Host, ServerFailure
from toolsearch.downstream.tasks import Tasks

if TYPE_CHECKING:
    from toolsearch.downstream.connection import Connection
    from toolsearch.downstream.supervisor import Supervisor

_REFRESH_SECONDS = 1


class _Key(NamedTuple):
    """What decides whether two requests share a connection."""

    server: str
    identity: str
    modern: bool | None
    """A remote server gets a session in each era that clients use, since that costs no process."""


class Pool:
    """All of a proxy's connections, each made when it is first needed."""

    def __init__(self, config: Config, host: Host) -> None:
        self._config, self._host = config, host
        self._connections: dict[_Key, Connection] = {}
        self._leaving: list[Connection] = []
        """No longer in the config, and closed when their calls have ended."""
        self._tasks = Tasks()
        self._closed = False

    def connection(self, server: str, identity: str = "", modern: bool = False) -> Connection:
        if self._closed:
            raise ServerFailure(f'The proxy has closed, so server "{server}" was not called.')
        settings = self._config.servers.get(server)
        if settings is None:
            raise ServerFailure(f'Server "{server}" was removed from the config.')
        key = self._key(settings, identity, modern)
        if key not in self._connections:
            # Not before: a proxy with a saved index opens without any server.
            from toolsearch.downstream.connection import Connection
            from toolsearch.downstream.supervisor import Supervisor

            supervisor = Supervisor(settings, key.identity, self._host, lambda: self._admit(key))
            self._connections[key] = Connection(supervisor)
        return self._connections[key]

    def supervisors(
        self, server: str | None = None, identity: str | None = None
    ) -> list[Supervisor]:
        """Those of one server, or of one identity together with the shared ones."""
        return [
            connection.supervisor
            for key, connection in self._connections.items()
            if server in (None, key.server)
            and (identity in (None, key.identity) or connection.supervisor.server.shared)
        ]

    def faults(self, identity: str = "") -> Mapping[str, str]:
        """Why each server is down. Other identities' faults may quote output, and are left out."""
        found: dict[str, str | None] = {}
        for supervisor in self.supervisors(identity=identity):
            name = supervisor.server.name
            found[name] = found.get(name, supervisor.fault) and supervisor.fault
        return {name: fault for name, fault in found.items() if fault}

    @property
    def processes(self) -> int:
        return sum(s.running and s.server.transport == "stdio" for s in self.supervisors())

    async def refresh(self, identity: str, capability: str) -> None:
        """Reads again the lists whose `ttlMs` has run out, and waits a moment for them."""
        expired = (s.relist_expired(capability) for s in self.supervisors(identity=identity))
        if reading := [task for task in expired if task]:
            await asyncio.wait(reading, timeout=_REFRESH_SECONDS)

    def reconfigure(self, config: Config) -> None:
        """Only servers whose launch settings changed are restarted, after their calls."""
        self._config = config
        for key, connection in list(self._connections.items()):
            settings = config.servers.get(key.server)
            if settings and self._key(settings, key.identity, bool(key.modern)) == key:
                connection.supervisor.reconfigure(settings)
            else:
                connection.supervisor.watchers.clear()
                self._leaving.append(self._connections.pop(key))
        self.tend()

    def tend(self) -> None:
        """Stops what has been idle too long, and restarts what clients still watch."""
        for connection in [leaving for leaving in self._leaving if leaving.idle_seconds]:
            self._leaving.remove(connection)
            self._tasks.start(connection.supervisor.stop())
        for key, connection in self._connections.items():
            supervisor = connection.supervisor
            limit = supervisor.server.stop_after_idle_seconds
            if limit is not None and connection.idle_seconds > limit:
                supervisor.retire()
            elif supervisor.watchers and not (
                supervisor.running or supervisor.renewing or supervisor.pause()
            ):
                supervisor.tasks.start(supervisor.ready(bool(key.modern)))

    async def close(self) -> None:
        self._closed = True
        connections = [*self._connections.values(), *self._leaving]
        await asyncio.gather(*(c.supervisor.stop() for c in connections), self._tasks.wait())

    @staticmethod
    def _key(server: ServerSettings, identity: str, modern: bool) -> _Key:
        by_era = server.transport == "http" and server.protocol == "auto"
        return _Key(server.name, "" if server.shared else identity, modern if by_era else None)

    def _admit(self, key: _Key) -> None:
        """Caps the processes that identities start. A single user's are bounded by the config."""
        limit = self._config.settings.max_processes
        server = self._config.servers.get(key.server)
        if key.identity and server and server.transport == "stdio" and self.processes >= limit:
            raise ServerFailure(
                f'Server "{key.server}" was not started: {limit} server processes are running, '
                "which is the limit (toolSearch.maxProcesses). Servers that have "
                "stopAfterIdleSeconds make room when they are idle."
            )
