"""Opens a session, falling back on older ways where a server needs them."""

import asyncio
import importlib
from collections.abc import Callable

from toolsearch.config.settings import ServerSettings
from toolsearch.downstream.logs import ServerLog
from toolsearch.downstream.roles import Host, Link
from toolsearch.downstream.session import ServerSession
from toolsearch.downstream.stdio_link import StdioLink
from toolsearch.protocol.messages import UNSUPPORTED_VERSION, RpcError, Undelivered
from toolsearch.protocol.peer import Incoming


async def open_session(
    server: ServerSettings,
    host: Host,
    log: ServerLog,
    *,
    modern: bool,
    on_event: Callable[[ServerSession, Incoming], None],
    discard: Callable[[ServerSession], None],
) -> ServerSession:
    """Prefers the given era. Sessions that fail, or are interrupted, go to `discard`."""
    insist = server.protocol != "auto"
    modern = server.protocol == "modern" if insist else modern

    async def attempt(link: Link, modern: bool) -> ServerSession:
        session = ServerSession(server, link, log, host, on_event)
        try:
            await session.open(modern=modern, insist=insist)
        except BaseException:
            discard(session)
            raise
        return session

    async def attempt_only(link: Link, modern: bool) -> ServerSession:
        """In the one era that is left."""
        session = await attempt(link, modern)
        session.lacks_other_era = True
        return session

    if server.transport == "stdio":
        try:
            return await attempt(StdioLink(server, log, host.ancestors), modern)
        except RpcError as error:
            # The refused `initialize` may have fixed the process in the era that it lacks.
            if insist or modern or error.code != UNSUPPORTED_VERSION:
                raise
            return await attempt_only(StdioLink(server, log, host.ancestors), True)
        except Undelivered as error:
            # Some legacy servers exit when their first message is not `initialize`.
            if insist or not modern or not error.sent:
                raise
        return await attempt_only(StdioLink(server, log, host.ancestors), False)

    await asyncio.to_thread(importlib.import_module, "toolsearch.downstream.http_link")
    from toolsearch.downstream.http_link import HttpLink

    if server.transport == "sse":
        return await attempt_only(HttpLink(server, sse=True), False)
    link = HttpLink(server, sse=False)
    try:
        return await attempt(link, modern)
    except RpcError as refusal:
        if not link.may_be_sse:
            raise
        try:
            return await attempt_only(HttpLink(server, sse=True), False)
        except (RpcError, Undelivered):
            raise refusal from None
