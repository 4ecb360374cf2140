"""Answers lists from the snapshot, and passes on prompts, resources and completion."""

import asyncio
import contextlib
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING

from toolsearch.catalog.listing import ENTRY_KEYS
from toolsearch.catalog.text import one_line
from toolsearch.deferral.resources import scheme_of
from toolsearch.deferral.view import View
from toolsearch.protocol.eras import tool_for
from toolsearch.protocol.messages import (
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    RESOURCE_NOT_FOUND,
    Json,
    RpcError,
    object_at,
)
from toolsearch.proxy.calls.links import Links
from toolsearch.proxy.servers.registry import Registry
from toolsearch.serve.client import Request
from toolsearch.serve.suspended_calls import SuspendableCall

if TYPE_CHECKING:  # The handshake need not wait for this import.
    from toolsearch.downstream.connection import Connection

_SLOW_SERVER_SECONDS = 0.4
"""The wait for a server whose last start failed or was late."""
_MAX_GUESSES = 4


class Forwarding:
    """Answers requests about prompts and resources, by sending each to the server that has it."""

    def __init__(self, registry: Registry, links: Links) -> None:
        self._registry, self._links = registry, links
        self.asking: list[tuple[Hashable, str]] = []
        """The clients that are waiting for a list, each with its capability."""
        self._listed_for_apps: dict[Hashable, asyncio.Task[None]] = {}
        self.on_late_resources: Callable[[str], None] = lambda identity: None
        """Told of a server that answered after its resources were left out of a list."""

    async def list_tools(self, request: Request) -> Json:
        with self._asking(request, "tools"):
            await self._list_for_apps(request)
            await self._registry.relisting.running(request.identity, "tools")
        tools = request.session.list_tools(self._view(request))
        return {"tools": [tool_for(request.modern, tool) for tool in tools]}

    async def list_prompts(self, request: Request) -> Json:
        with self._asking(request, "prompts"):
            await self._registry.relisting.running(request.identity, "prompts")
        prompts = self._view(request).prompts
        return {"prompts": [{**prompt, "name": name} for name, (_, prompt) in prompts.items()]}

    async def list_resources(self, request: Request) -> Json:
        return {"resources": await self._list(request, "resources")}

    async def list_templates(self, request: Request) -> Json:
        return {"resourceTemplates": await self._list(request, "templates")}

    async def get_prompt(self, request: Request, caller: Request | SuspendableCall) -> Json:
        server, name = await self._prompt(request, request.text("name"))
        params = {**request.params, "name": name}
        result = await self._connection(request, server).request(request.method, params, caller)
        self._links.note_mentions(self._view(request), request.identity, server, result)
        self._links.rewrite(self._view(request), request.identity, server, result)
        return result

    async def read_resource(self, request: Request, caller: Request | SuspendableCall) -> Json:
        """Of a template's servers the first that has it answers. Of guesses, only one may."""
        uri, found, missing = request.text("uri"), {}, []
        places = await self._places(request, uri)
        known = self._links.owners(self._view(request), request.identity, uri)
        if len(places) > 1:
            caller.passes_input_required = False  # A retry must come back to the server that asked.
        for server, own in places:
            try:
                found[server] = await self._read(request, caller, server, own)
            except RpcError as error:
                if error.code not in (RESOURCE_NOT_FOUND, INVALID_PARAMS, METHOD_NOT_FOUND):
                    raise
                missing.append(error)
            if found and known:
                break
        if len(found) > 1:
            raise _ambiguous(self._view(request), uri, [*found])
        if not found:
            raise missing[-1]
        return found.popitem()[1]

    async def complete(self, request: Request) -> Json:
        reference = object_at(request.params, "ref")
        if reference.get("type") == "ref/prompt":
            server, own = await self._prompt(request, str(reference.get("name")))
            reference = {**reference, "name": own}
        elif reference.get("type") == "ref/resource":
            server, own = (await self._places(request, str(reference.get("uri"))))[0]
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
        server, own = (await self._places(request, uri))[0]
        connection, qualifier = self._connection(request, server), uri.removesuffix(own)

        def updated(params: Json) -> None:
            if server in self._view(request).servers:
                deliver({**params, "uri": f"{qualifier}{params.get('uri')}"})

        await connection.subscribe(own, request.modern, updated)
        return lambda: connection.unsubscribe(own, updated)

    async def _list_for_apps(self, request: Request) -> None:
        """Some servers show their App only to a client that draws it.

        So a listing that was saved for another kind of client is made again, once. A server that
        failed at its last start is left until it is used, or it would delay every handshake.
        """
        registry, view, tasks = self._registry, self._view(request), self._listed_for_apps
        listings, servers = registry.listings, registry.config.servers
        for name, entry in view.servers.items():
            if (view.limits.apps or entry.listing.tools.has_an_app) and name in servers:
                key, saved = listings.key(entry.settings), listings.of(entry.settings)
                is_due = saved and saved.other_capabilities and key not in tasks
                if is_due and not listings.was_slow(entry.settings):
                    tasks[key] = registry.tasks.start(registry.list_server(name, keep=False))
        if waiting := [task for task in tasks.values() if not task.done()]:
            await asyncio.wait(waiting, timeout=view.settings.opening_wait_seconds)

    async def _read(
        self, request: Request, caller: Request | SuspendableCall, server: str, own: str
    ) -> Json:
        view, params = self._view(request), {**request.params, "uri": own}
        result = await self._connection(request, server).request(request.method, params, caller)
        self._links.note_mentions(view, request.identity, server, result, own)
        contents = result.get("contents")
        for part in contents if isinstance(contents, list) else ():
            if isinstance(part, dict) and isinstance(uri := part.get("uri"), str):
                public = self._links.public(view, request.session.identity, server, uri)
                part["uri"] = request.params["uri"] if uri == own else public
        return result

    async def _places(self, request: Request, uri: str) -> list[tuple[str, str]]:
        """Where to look. A URI may come from a result's text, so likely servers are tried too."""
        view, identity = self._view(request), request.identity
        if not self._links.owners(view, identity, uri):
            await self._ask_for_resources(request)
        elif doubtful := self._links.may_have_gained(view, identity, uri):
            ask = self._registry.relisting.resources
            asked = [ask(server, request) for server in doubtful]
            await asyncio.wait(asked, timeout=view.settings.opening_wait_seconds)
        view = self._view(request)
        if owners := self._links.owners(view, request.identity, uri):
            if other_owners := self._links.other_owners(view, request.identity, uri, owners[0][0]):
                raise _ambiguous(view, uri, [owners[0][0], *other_owners])
            return owners[:_MAX_GUESSES]
        servers, scheme = view.resources.servers, scheme_of(uri)
        live = {
            s.server.name
            for s in self._registry.pool.supervisors(None, request.session.identity)
            if s.session
        }
        if len(servers) > 1:
            alike = [name for name in servers if _uses_scheme(view, name, scheme)]
            servers = alike or [name for name in servers if name in live]
        if not servers:
            raise RpcError(RESOURCE_NOT_FOUND, f"Resource not found: {one_line(uri)}", {"uri": uri})
        return [(server, uri) for server in servers[:_MAX_GUESSES]]

    async def _list(self, request: Request, kind: str) -> list[Json]:
        with self._asking(request, "resources"):
            absent = await self._ask_for_resources(request)
        view, key = self._view(request), ENTRY_KEYS[kind]
        return [
            {**entry, key: self._links.public(view, request.identity, server, entry[key])}
            for server, entry in view.resources.entries(kind)
            if server not in absent
        ]

    async def _ask_for_resources(self, request: Request) -> set[str]:
        """Resources are data, so an old list is never given. Returns who has not answered."""
        registry, view, identity = self._registry, self._view(request), request.identity
        asked = {
            name: registry.relisting.resources(name, request) for name in view.resources.offering
        }

        async def wait_for(name: str, answer: asyncio.Task[bool]) -> None:
            slow = registry.listings.was_slow(view.servers[name].settings)
            seconds = _SLOW_SERVER_SECONDS if slow else view.settings.opening_wait_seconds
            await asyncio.wait([answer], timeout=seconds)

        def came_late(answer: asyncio.Task[bool]) -> None:
            if not answer.cancelled() and answer.result():
                self.on_late_resources(identity)

        others = registry.relisting.running(identity, "resources", but=asked)
        await asyncio.gather(others, *(wait_for(*each) for each in asked.items()))
        for name, answer in asked.items():
            if not answer.done():
                registry.relisting.note_late(name, request)
                answer.add_done_callback(came_late)
        return {name for name, answer in asked.items() if not (answer.done() and answer.result())}

    async def _prompt(self, request: Request, name: str) -> tuple[str, str]:
        if name not in self._view(request).prompts:
            await self._registry.ask_again_for(request.session, [name], "prompts", request)
        view = self._view(request)
        if name not in view.prompts:
            raise RpcError(INVALID_PARAMS, f'There is no prompt "{one_line(name)}".')
        server, prompt = view.prompts[name]
        return server, prompt["name"]

    def _view(self, request: Request) -> View:
        return self._registry.view_of(request.session)

    @contextlib.contextmanager
    def _asking(self, request: Request, capability: str) -> Iterator[None]:
        self.asking.append(entry := (request.session.key, capability))
        try:
            yield
        finally:
            self.asking.remove(entry)

    def _connection(self, request: Request, server: str) -> "Connection":
        return self._registry.pool.connection_for(server, request)


def _ambiguous(view: View, uri: str, servers: list[str]) -> RpcError:
    uris = [view.resources.qualified(server, uri) for server in servers]
    said = f"Several servers have the resource {one_line(uri)}. Ask for one of: {', '.join(uris)}"
    return RpcError(INVALID_PARAMS, said, {"uri": uri, "uris": uris})


def _uses_scheme(view: View, server: str, scheme: str) -> bool:
    listing = view.servers[server].listing
    uris = [*(r["uri"] for r in listing.resources), *(t["uriTemplate"] for t in listing.templates)]
    return any(uri.startswith(scheme) for uri in uris)
