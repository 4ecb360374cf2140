"""Calls a tool from the command line, along the very path that a client's call takes."""

import asyncio
import signal
import sys
from collections.abc import Callable
from functools import partial

import click

from toolsearch.cli.common import say
from toolsearch.config.settings import Config
from toolsearch.deferral.view import ViewKey
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import Json, RpcError, object_at
from toolsearch.proxy.core import ProxyCore
from toolsearch.proxy.local_caller import LocalCaller
from toolsearch.proxy.session import SHELL, Session
from toolsearch.proxy.status import list_servers

_QUIET_SECONDS = 2


async def _ask_at_the_terminal(question: Json, *, yes: bool) -> Json:
    """Answers a question of yes or no, and declines any form."""
    if object_at(object_at(question, "requestedSchema"), "properties"):
        return {"action": "decline"}
    if not yes:
        say(str(question.get("message")), err=True)
        if not sys.stdin.isatty():
            say("There is no terminal to ask on. Pass --yes to agree.", err=True)
            return {"action": "cancel"}
        if not _agrees():
            return {"action": "decline"}
    return {"action": "accept", "content": {}}


def _agrees() -> bool:
    """The prompt blocks the loop, which has nothing else to do, so that Ctrl-C can mean no."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return click.confirm("Agree?", err=True)
    except click.Abort:
        return False
    finally:
        signal.signal(signal.SIGINT, before)


async def _let_servers_finish(core: ProxyCore) -> None:
    """The command's exit ends its servers, which would cut short a write that has stalled.

    A `timeout` is the user's own limit, so a server that has one is not waited for.
    """
    for supervisor in core.pool.supervisors():
        waits = [] if supervisor.server.timeout_seconds else supervisor.finishing
        if waits and (await asyncio.wait(waits, timeout=_QUIET_SECONDS))[1]:
            name = supervisor.server.name
            say(f'Server "{name}" is still working on the call. Ctrl-C ends it.', err=True)
            await asyncio.wait(waits)


def call_through_proxy(
    config: Config,
    index: str | None,
    view_key: ViewKey,
    name: str,
    arguments: Json,
    *,
    yes: bool = False,
    needs_listing: Callable[[ProxyCore], bool] = lambda core: True,
    needs_vectors: bool = False,
) -> Json:
    """The result of `tools/call`. Unlike a client, a shell waits for slow servers and the model."""

    async def call() -> Json:
        async with ProxyCore(config, index) as core:
            await core.registry.load({})
            if needs_listing(core):
                visible = core.snapshot.view(view_key).servers
                await list_servers(core, [n for n in core.snapshot.unlisted if n in visible])
            if needs_vectors:
                core.searcher.indexer.show_download = True
                await core.searcher.indexer.build(core.snapshot).finished.wait()
            session = Session(view_key=view_key, client_name=SHELL)
            caller = LocalCaller(core, session, partial(_ask_at_the_terminal, yes=yes))
            try:
                result = await caller.call(name, arguments)
            except RpcError as error:
                raise ToolsearchError(error.describe()) from None
            await _let_servers_finish(core)
            return result

    for problem in config.problems.values():
        say(f"toolsearch: {problem}", err=True)
    return asyncio.run(call())
