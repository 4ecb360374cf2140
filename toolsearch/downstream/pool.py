"""One connection for each server and identity."""

from __future__ import annotations

import asyncio
import time
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from toolsearch.config.settings import Config, ServerSettings
from toolsearch.downstream.caller_headers import check_values, header_values
from toolsearch.downstream.interfaces import (
    Caller,
    Headers,
    ProxyCallbacks,
    ServerFailure,
    no_headers,
)
from toolsearch.downstream.tasks import Tasks

if TYPE_CHECKING:
    from toolsearch.downstream.connection import Connection
    from toolsearch.downstream.secret_commands import SecretValues
    from toolsearch.downstream.supervisor import Supervisor

_REFRESH_SECONDS = 1
_REST_SECONDS = 300
"""Meanwhile a new start waits for the old process to end, and crashes in a row are counted."""
_FAULT_SECONDS = 3600
"""How long a fault is kept for an identity that no longer calls the server."""
_ERAS = (None, False, True)


class _Key(NamedTuple):
    """What decides whether two requests share a connection."""

    server: str
    identity: str
    modern: bool | None
    """A remote server gets a session in each era that clients use, since that costs no process."""


class Pool:
    """All of a proxy's connections, each made when it is first needed.

    A connection is *active* while its server is in use or has a fault to report. Then it *rests*,
    which costs requests nothing, and in the end it is forgotten.
    """

    def __init__(self, config: Config, proxy: ProxyCallbacks) -> None:
        self._config, self._proxy = config, proxy
        self._by_server: dict[str, dict[_Key, Connection]] = {}
        self._active: dict[str, dict[_Key, Connection]] = {}
        """By identity."""
        self._resting: OrderedDict[_Key, float] = OrderedDict()
        """Since when, the earliest first."""
        self._leaving: dict[Connection, _Key] = {}
        """No longer in the config, or made with an earlier key. Closed when their calls end."""
        self._tasks = Tasks()
        self._closed = False

    def connection(
        self, server: str, identity: str = "", modern: bool = False, headers: Headers = no_headers
    ) -> Connection:
        """Whatever is sent on it carries what these `headers` give for the entry's templates."""
        if self._closed:
            raise ServerFailure(f'The proxy has closed, so server "{server}" was not called.')
        settings = self._config.servers.get(server)
        if settings is None:
            raise ServerFailure(f'Server "{server}" was removed from the config.')
        key, values = self._key(settings, identity, modern), header_values(settings, headers)
        connection = self._by_server.get(server, {}).get(key)
        if connection is None or connection.supervisor.headers != values:
            return self._connect(key, settings, values)
        if key in self._resting:
            self._activate(key)
        return connection

    def connection_for(self, server: str, caller: Caller) -> Connection:
        return self.connection(server, caller.identity, caller.modern, caller.headers)

    def key_for(self, server: str, caller: Caller) -> Hashable:
        """Equal for requests that may share one answer of this server."""
        named = settings.caller_headers if (settings := self._config.servers.get(server)) else ()
        return server, caller.identity, *(tuple(caller.headers(name)) for name in named)

    def start_afresh(self, server: str, identity: str) -> None:
        """An identity's next call to the server gets a new session, at once."""
        every = [(c, key) for key, c in self._by_server.get(server, {}).items()]
        for connection, key in (*every, *self._leaving.items()):
            if key[:2] == (server, identity):
                connection.supervisor.start_afresh()

    def supervisors(
        self, server: str | None = None, identity: str | None = None
    ) -> list[Supervisor]:
        """The active ones: of one server, of one identity with the shared ones, or of both."""
        if server is not None:
            connections = self._by_server.get(server, {})
            keys: Iterable[_Key] = connections
            if identity is not None:
                keys = [
                    _Key(server, who, era) for who in _with_anonymous(identity) for era in _ERAS
                ]
            found = [connections[k] for k in keys if k in connections and k not in self._resting]
        else:
            owners = self._active if identity is None else _with_anonymous(identity)
            found = [c for owner in owners for c in self._active.get(owner, {}).values()]
        return [
            connection.supervisor
            for connection in found
            if identity in (None, connection.supervisor.identity)
            or connection.supervisor.server.serves_everyone
        ]

    def faults(self, identity: str = "") -> Mapping[str, ServerFailure]:
        """Why each server is down. Other identities' faults may quote output, and are left out."""
        found: dict[str, ServerFailure | None] = {}
        for supervisor in self.supervisors(identity=identity):
            name = supervisor.server.name
            found[name] = found.get(name, supervisor.fault) and supervisor.fault
        return {name: fault for name, fault in found.items() if fault}

    @property
    def processes(self) -> int:
        every = [*self.supervisors(), *(connection.supervisor for connection in self._leaving)]
        return sum(s.running and s.server.transport == "stdio" for s in every)

    async def refresh(self, identity: str, capability: str) -> None:
        """Reads again the lists whose `ttlMs` has run out, and waits a moment for them."""
        expired = (s.relist_expired(capability) for s in self.supervisors(identity=identity))
        if reading := [task for task in expired if task]:
            await asyncio.wait(reading, timeout=_REFRESH_SECONDS)

    def reconfigure(self, config: Config) -> None:
        """Only servers whose launch settings changed are restarted, after their calls."""
        self._config = config
        for key, connection in _entries(self._by_server):
            settings = config.servers.get(key.server)
            if settings and self._key(settings, key.identity, bool(key.modern)) == key:
                connection.supervisor.reconfigure(settings)
            else:
                connection.supervisor.watchers.clear()
                self._leaving[self._remove(key)] = key
        self.reap_idle()

    def reap_idle(self) -> None:
        """Stops what is idle, restarts what clients still watch, and forgets what has stopped."""
        now = time.monotonic()
        for connection in [each for each in self._leaving if each.idle_seconds]:
            del self._leaving[connection]
            self._tasks.start(connection.supervisor.stop())
        while self._resting and now - next(iter(self._resting.values())) > _REST_SECONDS:
            self._tasks.start(self._remove(next(iter(self._resting))).supervisor.stop())
        for key, connection in _entries(self._active):
            supervisor, idle = connection.supervisor, connection.idle_seconds
            limit = supervisor.server.stop_after_idle_seconds
            if limit is not None and idle > limit:
                supervisor.retire()
            if supervisor.running or supervisor.renewing:
                continue
            if supervisor.watchers and not supervisor.pause():
                supervisor.tasks.start(supervisor.ready(bool(key.modern)))
            elif idle and (not self._has_fault(key) or (key.identity and idle > _FAULT_SECONDS)):
                _discard(self._active, key.identity, key)
                self._resting[key] = now

    async def close(self) -> None:
        self._closed = True
        connections = [*(connection for _, connection in _entries(self._by_server)), *self._leaving]
        await asyncio.gather(*(c.supervisor.stop() for c in connections), self._tasks.wait())

    @cached_property
    def _secrets(self) -> SecretValues:
        from toolsearch.downstream.secret_commands import SecretValues

        return SecretValues()

    def _connect(self, key: _Key, server: ServerSettings, values: Mapping[str, str]) -> Connection:
        """The connection for these values, in place of one that the identity has for others."""
        # Not before: a proxy with a saved index opens without any server.
        from toolsearch.downstream.connection import Connection
        from toolsearch.downstream.supervisor import Supervisor

        check_values(server, values)
        # Two clients of one identity may each have a key, and call at the same time.
        leaving = (c for c, its_key in self._leaving.items() if its_key == key)
        if connection := next((c for c in leaving if c.supervisor.headers == values), None):
            del self._leaving[connection]
            connection.supervisor.is_replaced = False
            connection.supervisor.reconfigure(server)
        else:
            admit = partial(self._admit, key)
            supervisor = Supervisor(server, key.identity, self._proxy, admit, values, self._secrets)
            connection = Connection(supervisor)
        if key in self._by_server.get(key.server, ()):
            if (old := self._remove(key)).idle_seconds:
                connection.supervisor.succeed(old.supervisor)
            else:
                self._leaving[old], old.supervisor.is_replaced = key, True
        self._by_server.setdefault(key.server, {})[key] = connection
        self._activate(key)
        return connection

    def _has_fault(self, key: _Key) -> bool:
        """In either era, since a sound connection is what shows that the other's fault is over."""
        active = self._active.get(key.identity, {})
        eras = (active.get(key._replace(modern=era)) for era in _ERAS)
        return any(connection.supervisor.fault for connection in eras if connection)

    def _activate(self, key: _Key) -> None:
        self._resting.pop(key, None)
        self._active.setdefault(key.identity, {})[key] = self._by_server[key.server][key]

    def _remove(self, key: _Key) -> Connection:
        connection = self._by_server[key.server][key]
        self._resting.pop(key, None)
        _discard(self._active, key.identity, key)
        _discard(self._by_server, key.server, key)
        return connection

    @staticmethod
    def _key(server: ServerSettings, identity: str, modern: bool) -> _Key:
        by_era = server.transport == "http" and server.protocol == "auto"
        return _Key(
            server.name, "" if server.serves_everyone else identity, modern if by_era else None
        )

    def _admit(self, key: _Key) -> None:
        """Runs before each start, and caps the processes that identities start.

        A single user's are bounded by the config.
        """
        if key in self._resting:
            self._activate(key)
        limit = self._config.settings.max_processes
        server = self._config.servers.get(key.server)
        if key.identity and server and server.transport == "stdio" and self.processes >= limit:
            raise ServerFailure(
                f'Server "{key.server}" was not started: {limit} server processes are running, '
                "which is the limit (toolSearch.maxProcesses). Servers that have "
                "stopAfterIdleSeconds make room when they are idle."
            )


def _with_anonymous(identity: str) -> tuple[str, ...]:
    """Connections to shared servers are kept under the empty identity."""
    return (identity, "") if identity else ("",)


def _entries(groups: dict[str, dict[_Key, Connection]]) -> list[tuple[_Key, Connection]]:
    return [entry for group in groups.values() for entry in group.items()]


def _discard(groups: dict[str, dict[_Key, Connection]], name: str, key: _Key) -> None:
    if groups.get(name, {}).pop(key, None) and not groups[name]:
        del groups[name]
