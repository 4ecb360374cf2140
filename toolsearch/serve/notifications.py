"""Tells clients of changes: pushed to a legacy one, or on the stream that a modern one opens."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable

from toolsearch.errors import ToolsearchError
from toolsearch.protocol.eras import LISTS, SUBSCRIPTION_KEY
from toolsearch.protocol.messages import INVALID_PARAMS, Json, RpcError, object_at
from toolsearch.protocol.peer import Route
from toolsearch.serve.client import Client, Request
from toolsearch.serve.outbox import UPDATED

MAX_SUBSCRIPTIONS = 1000
"""Resources that one client, or one stream, may watch."""
Watch = Callable[[Request, str, Callable[[Json], None]], Awaitable[Callable[[], None]]]
"""Has the updates of a URI delivered, and returns what ends that."""


class Notifications:
    """The clients that want to hear of changed lists and resources."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self.legacy: set[Client] = set()
        self._streams: dict[Request, Callable[[str], None]] = {}
        self._ending = asyncio.Event()

    def announce(self, kinds: Callable[[Client], Iterable[str]]) -> None:
        """Tells each client of the lists that have changed for it."""
        for client in self.legacy:
            for kind in kinds(client):
                client.channel.notify(f"notifications/{kind}/list_changed")
        for request, announce in self._streams.items():
            for kind in kinds(request.client):
                announce(kind)

    async def subscribe(self, request: Request) -> Json:
        client, uri = request.client, request.text("uri")
        if uri not in client.subscriptions:
            _check_count(len(client.subscriptions) + 1)
            end = await self._watch(request, uri, lambda p: client.channel.notify(UPDATED, p))
            if client.subscriptions.setdefault(uri, end) is not end:
                end()
        return {}

    async def unsubscribe(self, request: Request) -> Json:
        if end := request.client.subscriptions.pop(request.text("uri"), None):
            end()
        return {}

    async def listen(self, request: Request) -> Json:
        if not isinstance(request.params.get("notifications"), dict):
            raise RpcError(INVALID_PARAMS, 'subscriptions/listen needs "notifications", an object.')
        wanted, tag = request.params["notifications"], {SUBSCRIPTION_KEY: request.id}
        honoured: Json = {key: True for k in LISTS if wanted.get(key := f"{k}ListChanged") is True}
        uris = wanted.get("resourceSubscriptions")
        uris = list(dict.fromkeys(map(str, uris))) if isinstance(uris, list) else []
        _check_count(len(uris))

        def send(method: str, params: Json) -> None:
            if request in self._streams:  # Nothing may come before the acknowledgement.
                tagged = {**params, "_meta": {**object_at(params, "_meta"), **tag}}
                request.client.channel.notify(method, tagged, Route(related=request.id))

        def announce(kind: str) -> None:
            if f"{kind}ListChanged" in honoured:
                send(f"notifications/{kind}/list_changed", {})

        with contextlib.ExitStack() as endings:
            for uri in uris:
                with contextlib.suppress(RpcError, ToolsearchError):
                    endings.callback(await self._watch(request, uri, lambda p: send(UPDATED, p)))
                    honoured.setdefault("resourceSubscriptions", []).append(uri)
            self._streams[request] = announce
            endings.callback(self._streams.pop, request)
            send("notifications/subscriptions/acknowledged", {"notifications": honoured})
            await self._ending.wait()
        return {"_meta": tag}

    def leave(self, client: Client) -> None:
        self.legacy.discard(client)
        while client.subscriptions:
            client.subscriptions.popitem()[1]()

    def end_streams(self) -> None:
        self._ending.set()


def _check_count(count: int) -> None:
    if count > MAX_SUBSCRIPTIONS:
        raise RpcError(INVALID_PARAMS, f"The limit is {MAX_SUBSCRIPTIONS} subscriptions.")
