"""Serves the one client that started this process."""

import asyncio

from msgspec.structs import replace

from toolsearch.deferral.client_limits import limits_for_self_declared
from toolsearch.deferral.view import ViewKey
from toolsearch.protocol.eras import CLIENT_KEY, MODERN, VERSION_KEY, bridged
from toolsearch.protocol.messages import INTERNAL_ERROR, Json, RpcError, object_at
from toolsearch.protocol.peer import Incoming, Peer
from toolsearch.proxy.core import ProxyCore
from toolsearch.proxy.session import Session
from toolsearch.serve.client import Client, Request
from toolsearch.serve.dispatcher import Dispatcher
from toolsearch.serve.pipes import Pipes
from toolsearch.serve.process import LogWriter, allow_more_files, stop_event

_LAST_ANSWERS_SECONDS = 2
"""After the end of input, for requests that were piped in."""
_INDEX_AFTER_SECONDS = 0.5
"""Embedding new tools competes with the handshake, so it waits for `tools/list`, or this long."""


class _StdioServer:
    """Opens the proxy when its client first speaks, and hands it that client's messages."""

    def __init__(self, core: ProxyCore, view_key: ViewKey, pipes: Pipes) -> None:
        self._core, self._session = core, Session(view_key=view_key)
        self.dispatcher = Dispatcher(core)
        self.peer = Peer(pipes.send, self._on_request, self._on_notification)
        self._client = Client(self.peer, self._session)
        self._starting: asyncio.Task[None] | None = None
        self._indexing = False

    async def _on_request(self, incoming: Incoming) -> Json:
        request = Request(self._client, incoming.method, incoming.params, incoming.id)
        opens = request.method == "initialize" or request.meta.get(VERSION_KEY) == MODERN
        if opens and (self._starting is None or request.method == "initialize"):
            # A client whose probe timed out opens a second time, in the legacy era.
            between_calls = {"_meta": request.meta} if request.modern else {}
            self._core.registry.only_client = Request(self._client, "", between_calls, None)
            self._starting = self._starting or self._core.tasks.start(self._open(request))
        if self._starting is not None and request.method != "ping":
            # If the start has failed, so does every request: an empty list would hide that.
            await asyncio.shield(self._starting)
        result = await self.dispatcher.handle(request)
        if request.method == "tools/list":
            asyncio.get_running_loop().call_later(0.002, self._start_indexing)
        return result

    def _on_notification(self, incoming: Incoming) -> None:
        self.dispatcher.notified(self._client, incoming.method)

    async def _open(self, request: Request) -> None:
        """Servers are told this client's capabilities, so none starts before it has spoken."""
        core, session = self._core, self._session
        info = object_at(request.meta, CLIENT_KEY) or object_at(request.params, "clientInfo")
        if core.config.client is None:
            session.view_key = replace(
                session.view_key, limits=limits_for_self_declared(info.get("name"))
            )
        declared = (
            request.capabilities if request.modern else object_at(request.params, "capabilities")
        )
        session.view_key = session.view_key.for_client(None, declared)
        await core.registry.note_used_servers(session)  # Before the store has listings to save.
        await core.start(bridged(declared), session.view_key)
        asyncio.get_running_loop().call_later(_INDEX_AFTER_SECONDS, self._start_indexing)

    def _start_indexing(self) -> None:
        if not self._indexing:
            self._indexing = True
            self._core.searcher.stay_light(self._session.view_key)


async def serve_stdio(core: ProxyCore, view_key: ViewKey) -> None:
    allow_more_files()
    core.searcher.indexer.host_state = str(core.config.environment.state_dir)
    pipes, stop, log = Pipes(), stop_event(), LogWriter()
    server = _StdioServer(core, view_key, pipes)
    peer = server.peer
    pipes.start(peer)

    async def until_the_client_is_done() -> None:
        await pipes.closed.wait()
        server.dispatcher.notifications.end_streams()
        if peer.handling:
            await asyncio.wait(peer.handling.values(), timeout=_LAST_ANSWERS_SECONDS)
        for key, task in list(peer.handling.items()):
            if task.cancel():
                peer.refuse(
                    key, RpcError(INTERNAL_ERROR, "The input ended before the answer came.")
                )
        stop.set()

    core.tasks.start(until_the_client_is_done())
    try:
        await stop.wait()
    finally:
        peer.close("the proxy is stopping")
        server.dispatcher.suspended.close()
        await asyncio.gather(core.close(), pipes.flush())
        log.close()
