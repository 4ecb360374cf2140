"""Calls a tool from the command line, along the very path that a client's call takes."""

import asyncio
import signal
import sys
from collections.abc import Callable

import click

from toolsearch.cli.common import say
from toolsearch.config.settings import Config
from toolsearch.deferral.view import Audience
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.eras import LEGACY
from toolsearch.protocol.messages import Json, RpcError, object_at
from toolsearch.protocol.peer import NO_ROUTE, Route
from toolsearch.proxy.core import ProxyCore
from toolsearch.proxy.survey import list_servers
from toolsearch.serve.client import Client, Request
from toolsearch.serve.dispatcher import Dispatcher
from toolsearch.store.opening import open_store


class _Terminal:
    """A `Channel` that can answer yes or no, and declines any form."""

    def __init__(self, yes: bool) -> None:
        self._yes = yes

    def notify(self, method: str, params: Json | None = None, route: Route = NO_ROUTE) -> None:
        pass

    async def request(
        self, method: str, params: Json | None = None, *, route: Route = NO_ROUTE
    ) -> Json:
        if object_at(object_at(params, "requestedSchema"), "properties"):
            return {"action": "decline"}
        if not self._yes:
            say(str((params or {}).get("message")), err=True)
            if not sys.stdin.isatty():
                say("There is no terminal to ask on. Pass --yes to agree.", err=True)
                return {"action": "cancel"}
            if not _agrees():
                return {"action": "decline"}
        return {"action": "accept", "content": {}}


def _agrees() -> bool:
    """It blocks the loop, which has nothing else to do, so that Ctrl-C can mean no."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return click.confirm("Agree?", err=True)
    except click.Abort:
        return False
    finally:
        signal.signal(signal.SIGINT, before)


def call_through_proxy(
    config: Config,
    index: str | None,
    audience: Audience,
    name: str,
    arguments: Json,
    *,
    yes: bool = False,
    needs_listing: Callable[[ProxyCore], bool] = lambda core: True,
    needs_vectors: bool = False,
) -> Json:
    """The result of `tools/call`. Unlike a client, a shell waits for slow servers and the model."""

    async def call() -> Json:
        core = ProxyCore(config, open_store(index))
        try:
            await core.load({})
            if needs_listing(core):
                visible = core.snapshot.view(audience).servers
                await list_servers(core, [n for n in core.snapshot.unlisted if n in visible])
            if needs_vectors:
                core.indexer.show_download = True
                await core.indexer.build(core.snapshot).finished.wait()
            client = Client(_Terminal(yes), audience=audience, version=LEGACY[-1])
            client.capabilities = {"elicitation": {}}
            params = {"name": name, "arguments": arguments}
            return await Dispatcher(core).handle(Request(client, "tools/call", params, 1))
        except RpcError as error:
            raise ToolsearchError(f"The server answered error {error.code}: {error}") from None
        finally:
            await core.close()

    for problem in config.problems.values():
        say(f"toolsearch: {problem}", err=True)
    return asyncio.run(call())
