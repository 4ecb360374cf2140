"""Prompts, resources and completion: listed from the snapshot, and otherwise passed through."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from toolsearch.catalog.text import one_line
from toolsearch.deferral.view import View
from toolsearch.protocol.messages import (
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    RESOURCE_NOT_FOUND,
    Json,
    RpcError,
    object_at,
)
from toolsearch.proxy.core import ProxyCore
from toolsearch.serve.client import Request
from toolsearch.serve.parking import Parkable

if TYPE_CHECKING:
    from toolsearch.downstream.connection import Connection

_RELIST_SECONDS = 1
_MAX_GUESSES = 4


class Forwarding:
    """Answers requests about prompts and resources, by sending each to the server that has it."""

    def __init__(self, core: ProxyCore) -> None:
        self._core, self._links = core, core.links

    async def list_prompts(self, request: Request) -> Json:
        view = await self._fresh_view(request, "prompts")
        return {"prompts": [{**prompt, "name": name} for name, (_, prompt) in view.prompts.items()]}

    async def list_resources(self, request: Request) -> Json:
        return {"resources": (await self._fresh_view(request, "resources")).resources.listed}

    async def list_templates(self, request: Request) -> Json:
        view = await self._fresh_view(request, "resources")
        return {"resourceTemplates": view.resources.templates}

    async def get_prompt(self, request: Request, caller: Request | Parkable) -> Json:
        view = request.session.view
        server, name = _prompt(view, request.text("name"))
        params = {**request.params, "name": name}
        result = await self._connection(request, server).request(request.method, params, caller)
        self._links.rewrite(view, request.session.identity, server, result)
        return result

    async def read_resource(self, request: Request, caller: Request | Parkable) -> Json:
        view, asked = request.session.view, request.text("uri")
        *earlier, last = self._places(request, view, asked)
        for place in earlier:
            try:
                return await self._read(request, caller, view, *place)
            except RpcError as error:
                if error.code not in (RESOURCE_NOT_FOUND, INVALID_PARAMS, METHOD_NOT_FOUND):
                    raise
        return await self._read(request, caller, view, *last)

    async def complete(self, request: Request) -> Json:
        view, reference = request.session.view, object_at(request.params, "ref")
        if reference.get("type") == "ref/prompt":
            server, own = _prompt(view, str(reference.get("name")))
            reference = {**reference, "name": own}
        elif reference.get("type") == "ref/resource":
            server, own = self._places(request, view, str(reference.get("uri")))[0]
            reference = {**reference, "uri": own}
        else:
            raise RpcError(INVALID_PARAMS, '"ref" must name a prompt or a resource template.')
        params = {**request.params, "ref": reference}
        try:
            return await self._connection(request, server).request(request.method, params, request)
        except RpcError as error:
            if error.code != METHOD_NOT_FOUND:
                raise
        # The proxy offers completion, so a server that does not simply has nothing to suggest.
        return {"completion": {"values": []}}

    async def subscribe(
        self, request: Request, uri: str, deliver: Callable[[Json], None]
    ) -> Callable[[], None]:
        """Has updates delivered under the URI that the client used. Returns what ends that."""
        server, own = self._places(request, request.session.view, uri)[0]
        connection, qualifier = self._connection(request, server), uri.removesuffix(own)

        def updated(params: Json) -> None:
            if server in request.session.view.servers:
                deliver({**params, "uri": f"{qualifier}{params.get('uri')}"})

        await connection.subscribe(own, request.modern, updated)
        return lambda: connection.unsubscribe(own, updated)

    async def _read(
        self, request: Request, caller: Request | Parkable, view: View, server: str, own: str
    ) -> Json:
        params = {**request.params, "uri": own}
        result = await self._connection(request, server).request(request.method, params, caller)
        contents = result.get("contents")
        for part in contents if isinstance(contents, list) else ():
            if isinstance(part, dict) and isinstance(uri := part.get("uri"), str):
                public = self._links.public(view, request.session.identity, server, uri)
                part["uri"] = request.params["uri"] if uri == own else public
        return result

    def _places(self, request: Request, view: View, uri: str) -> list[tuple[str, str]]:
        """Where to look. A URI may come from a result's text, so likely servers are tried too."""
        if owners := self._links.owners(view, request.session.identity, uri):
            return owners[:_MAX_GUESSES]
        servers, scheme = view.resources.servers, uri.partition(":")[0] + ":"
        live = {
            s.server.name
            for s in self._core.pool.supervisors(None, request.session.identity)
            if s.session
        }
        if len(servers) > 1:
            alike = [name for name in servers if _uses_scheme(view, name, scheme)]
            servers = alike or [name for name in servers if name in live]
        if not servers:
            raise RpcError(RESOURCE_NOT_FOUND, f"Resource not found: {one_line(uri)}", {"uri": uri})
        return [(server, uri) for server in servers[:_MAX_GUESSES]]

    async def _fresh_view(self, request: Request, capability: str) -> View:
        """A running server that announces no changes is asked again. None is started."""
        await self._core.pool.refresh(request.identity, capability)
        asking = [
            supervisor.relist([capability])
            for supervisor in self._core.pool.supervisors(None, request.session.identity)
            if supervisor.session is not None
            and capability in (declared := supervisor.session.handshake.capabilities)
            and not object_at(declared, capability).get("listChanged")
        ]
        if asking:
            await asyncio.wait(asking, timeout=_RELIST_SECONDS)
        return request.session.view

    def _connection(self, request: Request, server: str) -> Connection:
        return self._core.pool.connection(server, request.session.identity, request.modern)


def _prompt(view: View, name: str) -> tuple[str, str]:
    if name not in view.prompts:
        raise RpcError(INVALID_PARAMS, f'There is no prompt "{one_line(name)}".')
    server, prompt = view.prompts[name]
    return server, prompt["name"]


def _uses_scheme(view: View, server: str, scheme: str) -> bool:
    listing = view.servers[server].listing
    uris = [*(r["uri"] for r in listing.resources), *(t["uriTemplate"] for t in listing.templates)]
    return any(uri.startswith(scheme) for uri in uris)
