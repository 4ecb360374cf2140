"""Tells clients of changes: pushed to a legacy one, or on the stream that a modern one opens."""

import asyncio
import contextlib
import functools
from collections.abc import Callable

from toolsearch.deferral.view import View
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.eras import LISTS, SUBSCRIPTION_KEY
from toolsearch.protocol.messages import INVALID_PARAMS, Json, RpcError, object_at
from toolsearch.protocol.peer import Route
from toolsearch.proxy.snapshot import Snapshot
from toolsearch.serve.client import Client, Request
from toolsearch.serve.forwarding import Forwarding
from toolsearch.serve.outbox import UPDATED

MAX_SUBSCRIPTIONS = 1000
"""Resources that one client, or one stream, may watch."""


class Notifications:
    """The clients that want to hear of changed lists and resources."""

    def __init__(self, forwarding: Forwarding) -> None:
        self._forwarding = forwarding
        self.legacy: set[Client] = set()
        self._streams: dict[Request, Callable[[str], None]] = {}
        self._ending = asyncio.Event()
        forwarding.on_late_resources = self._resources_came

    def changed(self, old: Snapshot, new: Snapshot) -> None:
        differing = functools.cache(_differing)

        def kinds(client: Client) -> list[str]:
            session = client.session
            # A client that is asking for a list gets the new one. Telling it too would never end,
            # with a server whose list differs every time.
            return [
                kind
                for kind in differing(old.view_of(session), new.view_of(session))
                if (session.key, kind) not in self._forwarding.asking
            ]

        for client in self.legacy:
            loaded = [_loaded(client, snapshot.view_of(client.session)) for snapshot in (old, new)]
            for kind in dict.fromkeys(
                [*kinds(client), *(["tools"] if loaded[0] != loaded[1] else [])]
            ):
                client.channel.notify(f"notifications/{kind}/list_changed")
        for request, announce in self._streams.items():
            for kind in kinds(request.client):
                announce(kind)

    def _resources_came(self, identity: str) -> None:
        for client in self.legacy:
            if client.session.identity == identity:
                client.channel.notify("notifications/resources/list_changed")
        for request, announce in self._streams.items():
            if request.identity == identity:
                announce("resources")

    async def subscribe(self, request: Request) -> Json:
        client, uri = request.client, request.text("uri")
        if uri not in client.subscriptions:
            _check_count(len(client.subscriptions) + 1)
            end = await self._forwarding.subscribe(
                request, uri, lambda p: client.channel.notify(UPDATED, p)
            )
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
                    endings.callback(
                        await self._forwarding.subscribe(request, uri, lambda p: send(UPDATED, p))
                    )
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


def _loaded(client: Client, view: View) -> list[Json]:
    return [view.tools[name].raw for name in client.session.loaded if name in view.tools]


def _differing(old: View, new: View) -> list[str]:
    def lists(view: View) -> tuple[object, ...]:
        resources = view.resources
        return view.listed, view.prompts, [*map(resources.entries, ("resources", "templates"))]

    return [kind for kind, a, b in zip(LISTS, lists(old), lists(new), strict=True) if a != b]
