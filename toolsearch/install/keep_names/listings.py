"""Between wrappers' saved listings and the rest: `install` fills them, and the hook reads them."""

import contextlib
import os
import queue
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, cast

from toolsearch.catalog.blocks import Definitions
from toolsearch.catalog.listing import Listing
from toolsearch.catalog.repair import repair_entries
from toolsearch.config.settings import ServerSettings
from toolsearch.config.system_variables import merged
from toolsearch.downstream.session import envelope
from toolsearch.downstream.timing import MAX_STARTS_AT_ONCE
from toolsearch.install.wrapping import program
from toolsearch.protocol.eras import LEGACY, OURSELVES
from toolsearch.protocol.messages import Json, decode, encode, notification, object_at
from toolsearch.proxy.servers.listings import folder_of
from toolsearch.proxy.servers.registry import Registry
from toolsearch.relay.launch import Launch
from toolsearch.relay.saved import SavedListings
from toolsearch.relay.wire import NO_SUCH_METHOD

_PROBE_SECONDS = 10
"""Some legacy servers ignore `server/discover`. A modern one must have the time to start."""


def save_for_wrappers(servers: Iterable[ServerSettings], index: str, capabilities: Json) -> None:
    """Opens each server's wrapper in both eras, so that the first window starts no server.

    A wrapper saves the server's own handshake and definitions, which the index does not keep.
    """

    def save(server: ServerSettings) -> None:
        launch, modern = _launch_of(server, index), {"_meta": envelope(capabilities)}
        hello = {"protocolVersion": LEGACY[-1], "capabilities": capabilities}

        def list_as_legacy(wrapper: _Wrapper) -> None:
            if wrapper.accepts("initialize", {**hello, "clientInfo": OURSELVES}):
                wrapper.send(notification("notifications/initialized", None))
                wrapper.accepts("tools/list", {})

        SavedListings(launch).forget(everywhere=False)
        with _opened(server, launch, index) as wrapper:
            if not wrapper.accepts("server/discover", modern, _PROBE_SECONDS):
                list_as_legacy(wrapper)
                return
            wrapper.accepts("tools/list", modern)
        with _opened(server, launch, index) as wrapper:
            list_as_legacy(wrapper)

    with ThreadPoolExecutor(MAX_STARTS_AT_ONCE) as threads:
        list(threads.map(save, servers))


class WrappedTools:
    """Brings what wrappers have saved into a registry, and so into the index."""

    def __init__(self, registry: Registry, index: str | None) -> None:
        self._registry, self._index = registry, index
        self._taken: dict[str, int] = {}
        """By server, the hash of the list that was taken last."""

    async def update(self) -> None:
        registry, changed = self._registry, False
        for name, server in registry.config.servers.items():
            saved = SavedListings(_launch_of(server, self._index)).find()
            text = saved.lists.get("tools/list") if saved else None
            if not (saved and text) or self._taken.get(name) == hash(text):
                continue
            self._taken[name] = hash(text)
            with contextlib.suppress(ValueError):
                tools, _ = repair_entries("tools", decode(text.encode())[0])
                known = registry.listings.listing_of(server) or Listing(
                    instructions=str(saved.opening.get("instructions") or ""),
                    capabilities=object_at(saved.opening, "capabilities"),
                )
                packed = Definitions.pack(tools, known.tools)
                changed |= registry.listings.take(
                    server, Listing.from_json(known.to_json(), packed)
                )
        if changed:
            await registry.publish()


def _launch_of(server: ServerSettings, index: str | None) -> Launch:
    """As the server's wrapper will read it from its command line."""
    words, folder = [server.command, *server.args], os.path.realpath(folder_of(server))
    return Launch(server.name, words, {**server.env}, folder, has_cwd=bool(server.cwd), index=index)


class _Wrapper:
    """A wrapper's process, and the little of a client that a listing needs."""

    def __init__(self, process: subprocess.Popen[bytes], folder: str, seconds: float) -> None:
        self._process, self._folder, self._seconds = process, folder, seconds
        self._answers: queue.SimpleQueue[Json] = queue.SimpleQueue()
        self._id = 0
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, message: Json) -> None:
        with contextlib.suppress(OSError, ValueError):
            stdin = cast(IO[bytes], self._process.stdin)
            stdin.write(encode(message) + b"\n")
            stdin.flush()

    def accepts(self, method: str, params: Json, seconds: float | None = None) -> bool:
        """Whether the request got a result in time."""
        self._id += 1
        self.send({**notification(method, params), "id": self._id})
        deadline = time.monotonic() + (seconds or self._seconds)
        with contextlib.suppress(queue.Empty):
            while answer := self._answers.get(timeout=max(deadline - time.monotonic(), 0)):
                if answer.get("id") == self._id:
                    return "result" in answer
        return False

    def _read(self) -> None:
        with cast(IO[bytes], self._process.stdout) as lines:
            for line in lines:
                with contextlib.suppress(ValueError):
                    self._take(decode(line)[0])
        self._answers.put({})

    def _take(self, message: Json) -> None:
        if "method" not in message:
            self._answers.put(message)
        elif "id" in message:
            roots = {"result": {"roots": [{"uri": Path(self._folder).as_uri()}]}}
            body = roots if message["method"] == "roots/list" else {"error": NO_SUCH_METHOD}
            self.send({"jsonrpc": "2.0", "id": message["id"], **body})


@contextlib.contextmanager
def _opened(server: ServerSettings, launch: Launch, index: str) -> Iterator[_Wrapper]:
    options = [word for name in launch.env for word in ("--env", name)] + ["--cwd"] * launch.has_cwd
    words = ["wrap", "--name", launch.name, *options, "--index", index, "--", *launch.words]
    process = subprocess.Popen(
        [*program(), *words],
        cwd=launch.folder,
        env=merged(server.environment.variables, launch.env),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    try:
        yield _Wrapper(process, launch.folder, server.start_seconds)
    finally:
        with contextlib.suppress(OSError):
            cast(IO[bytes], process.stdin).close()
        process.wait()
