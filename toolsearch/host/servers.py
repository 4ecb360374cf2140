"""The shared servers: which windows get the same process, and how long that runs."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path

from toolsearch.child.program import find_program
from toolsearch.config.environment import Environment
from toolsearch.config.inheritance import names_in
from toolsearch.config.loops import ANCESTORS
from toolsearch.config.settings import ServerSettings
from toolsearch.config.system_variables import is_system_variable, merged
from toolsearch.downstream.connection import Connection
from toolsearch.downstream.interfaces import ProxyCallbacks, ServerFailure
from toolsearch.downstream.liveness import FINISH_SECONDS
from toolsearch.downstream.session import ServerSession
from toolsearch.downstream.supervisor import HANDOVER_SECONDS, Supervisor
from toolsearch.downstream.tasks import Tasks
from toolsearch.host.links import Link
from toolsearch.host.window import Window
from toolsearch.protocol.eras import EVERY_QUESTION
from toolsearch.protocol.messages import Json, object_at
from toolsearch.serve.client import Request
from toolsearch.serve.notifications import Notifications

LINGER_SECONDS = 45
"""After its last window, for the next command or a window that restarts."""
_NO_LIMIT = 7 * 24 * 3600
"""Each window applies its own limits to its calls."""
_START_SECONDS = 600
_CHOOSE_THE_CODE = (
    "HOME",
    "USERPROFILE",
    "PYTHONPATH",
    "NODE_PATH",
    "JAVA_HOME",
    "LD_LIBRARY_PATH",
)
"""The system's variables under which one command can be another program."""


class SharedServer:
    """One run of one server. If it dies, its windows see that as if it had been their child."""

    def __init__(self, server: ServerSettings, after: asyncio.Task[None] | None) -> None:
        """`after` ends an earlier run, which may hold a port or a lock."""
        self.settings, self._after = server, after
        self.windows: set[Window] = set()
        self.notifications = Notifications(self._subscribe)
        self.has_served = False
        """It has done more than list, so it may hold state."""
        self.ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._callbacks = ProxyCallbacks(
            known=lambda server, identity: None,
            listed=None,
            failed=lambda server: None,
            ancestors=server.environment.variables.get(ANCESTORS, ""),
            names_servers=False,
            has_sessions=True,
            announced=lambda kind: self.notifications.announce(lambda client: [kind]),
        )
        self._supervisor = Supervisor(server, "", self._callbacks, self._refuse_a_second_run)
        self.connection = Connection(self._supervisor)
        self._starting: asyncio.Task[ServerSession] | None = None

    async def ready(self, request: Request, declared: Json) -> ServerSession:
        """The first window to speak decides the era, and the extensions that are declared."""
        if self._starting is None:
            extensions = {"extensions": told} if (told := object_at(declared, "extensions")) else {}
            self._callbacks.capabilities = {**EVERY_QUESTION, **extensions}
            self._starting = self._supervisor.tasks.start(self._start(request.modern))
        return await asyncio.shield(self._starting)

    def _end(self, cause: str, recorded: str) -> None:
        if not self.ended.done():
            self.ended.set_result(cause)
        for window in list(self.windows):
            window.lose_server(cause, recorded)

    async def stop(self) -> None:
        """A call that its window has left is not cut off half-way."""
        if self.has_served and (finishing := self._supervisor.finishing):
            await asyncio.wait(finishing, timeout=FINISH_SECONDS)
        await self.kill()

    async def kill(self) -> None:
        await self._supervisor.stop()

    def status(self) -> Json:
        session = self._supervisor.session
        return {
            "name": self.settings.name,
            "folder": self.settings.cwd,
            "pid": getattr(session.transport, "pid", None) if session else None,
            "windows": len(self.windows),
        }

    async def _start(self, modern: bool) -> ServerSession:
        if self._after:
            await asyncio.wait([self._after], timeout=HANDOVER_SECONDS)
        try:
            session = await self._supervisor.ready(modern)
        except ServerFailure as failure:
            lead = f'Server "{self.settings.name}" could not start'  # Each window says that itself.
            self._end(
                *(t.removeprefix(lead).lstrip(": ") for t in (str(failure), failure.recorded))
            )
            raise
        session.used = True  # A window of the other era must not restart it.
        session.peer.ended.add_done_callback(lambda _: self._died(session))
        return session

    def _died(self, session: ServerSession) -> None:
        ending, tail = session.peer.ending, session.log.tail()
        self._end(f"{ending}.\nIts last output:\n{tail}" if tail else str(ending), ending.recorded)

    def _refuse_a_second_run(self) -> None:
        if self._starting and self._starting.done():
            self._end("it went away", "it went away")
            raise ServerFailure(f'Server "{self.settings.name}" has ended.')

    async def _subscribe(
        self, request: Request, uri: str, deliver: Callable[[Json], None]
    ) -> Callable[[], None]:
        await self.connection.subscribe(uri, request.modern, deliver)
        return partial(self.connection.unsubscribe, uri, deliver)


class SharedServers:
    """Gives each link the run of its launch, and stops the runs that are left alone."""

    def __init__(self, state: str) -> None:
        self._state = state
        self._running: dict[Hashable, SharedServer] = {}
        self._lingering: dict[SharedServer, asyncio.TimerHandle] = {}
        self._stopping: dict[SharedServer, tuple[Hashable, asyncio.Task[None]]] = {}
        self._tasks = Tasks()

    @property
    def is_busy(self) -> bool:
        return bool(self._running or self._stopping)

    def join(self, link: Link, request: Json) -> Window:
        key, settings = _launch(request, self._state)
        if (server := self._running.get(key)) and server.ended.done():
            self._retire(key, server)
        if key not in self._running:
            earlier = [task for of, task in self._stopping.values() if of == key]
            self._running[key] = made = SharedServer(settings, earlier[-1] if earlier else None)
            made.ended.add_done_callback(lambda _: self._retire(key, made))
        server = self._running[key]
        if timer := self._lingering.pop(server, None):
            timer.cancel()
        keeps_era = request.get("keepsEra", False)
        window = Window(link, server, lambda: self._left(key, server, window), keeps_era=keeps_era)
        server.windows.add(window)
        return window

    def status(self) -> Json:
        return {"servers": [server.status() for server in self._running.values()]}

    async def close(self) -> None:
        await asyncio.gather(*(each.kill() for each in (*self._running.values(), *self._stopping)))

    def _left(self, key: Hashable, server: SharedServer, window: Window) -> None:
        server.windows.discard(window)
        if server.windows or server.ended.done():
            return
        if server.has_served:
            later = asyncio.get_running_loop().call_later
            self._lingering[server] = later(LINGER_SECONDS, self._retire, key, server)
        else:
            self._retire(key, server)

    def _retire(self, key: Hashable, server: SharedServer) -> None:
        if self._running.get(key) is server:
            del self._running[key]
            with contextlib.suppress(KeyError):
                self._lingering.pop(server).cancel()
            self._stopping[server] = key, (task := self._tasks.start(server.stop()))
            task.add_done_callback(lambda _: self._stopping.pop(server))


def _launch(request: Json, state: str) -> tuple[Hashable, ServerSettings]:
    """What windows must have in common to share a process, and the settings of that process.

    It gets the variables that its entry names, and those that any program needs. Any other would
    be the first window's, and would act on the calls of all.
    """
    variables, env = request["variables"], request["env"]
    words = [request["command"], *request["args"]]
    names = {*request["named"], *names_in([*words, *env.values()])} & variables.keys()
    named = merged({name: variables[name] for name in names}, env)
    system = {k: v for k, v in variables.items() if is_system_variable(k) or k == ANCESTORS}
    folder, given = os.path.realpath(request["folder"]), system | named
    settings = ServerSettings(
        name=request["name"],
        command=words[0],
        args=tuple(words[1:]),
        env=named,
        cwd=folder,
        protocol=request["protocol"],
        shared=True,
        start_seconds=_START_SECONDS,
        stall_seconds=_NO_LIMIT,
        environment=Environment(Path(folder), {**system, "TOOLSEARCH_STATE": state}),
        unset=frozenset({"TOOLSEARCH_STATE"}),
    )
    # Codex gives each window a PATH of its own, so the program counts, and not the way to it.
    program = find_program(words[0], given, folder)
    places_of_code = [given.get(name) for name in _CHOOSE_THE_CODE]
    # A folder that was deleted and made again is not the one in which the process works.
    inode = os.stat(folder).st_ino if os.path.isdir(folder) else None
    return repr((settings.name, settings.launch, program, places_of_code, inode)), settings
