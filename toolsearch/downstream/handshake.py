"""Opens a session with a server, in whichever era and over whichever transport it speaks."""

import asyncio
import importlib
import logging
from collections.abc import Awaitable, Callable

from toolsearch.config.settings import ServerSettings
from toolsearch.downstream.interfaces import ProxyCallbacks, Transport
from toolsearch.downstream.session import Handshake, ServerSession, envelope, route_for
from toolsearch.downstream.transports.stdio import StdioTransport
from toolsearch.protocol.eras import LEGACY, MODERN, OURSELVES
from toolsearch.protocol.messages import UNSUPPORTED_VERSION, Json, RpcError, Undelivered, object_at

_PROBE_SECONDS = 1.5
"""Some legacy servers ignore a method that they do not know. A slow one loses nothing by this."""
_Greet = Callable[[ServerSession], Awaitable[Handshake]]
_log = logging.getLogger(__name__)


async def open_session(
    server: ServerSettings,
    proxy: ProxyCallbacks,
    modern: bool,
    new: Callable[[Transport], ServerSession],
) -> ServerSession:
    """Tries the given era first, unless the server's entry names one."""
    either = _discover_or_initialize if modern else _initialize_or_discover
    greet = {"modern": _discover, "legacy": _initialize, "auto": either}[server.protocol]

    async def attempt(transport: Transport, greet: _Greet) -> ServerSession:
        session = new(transport)
        try:
            await transport.open(session)
            session.handshake = await greet(session)
        except BaseException:
            session.retire()
            raise
        got_its_choice = greet is either and session.handshake.modern == modern
        session.lacks_other_era = server.protocol == "auto" and not got_its_choice
        return session

    async def process() -> Transport:
        if server.shared and proxy.uses_host:
            from toolsearch.downstream.transports.shared import link_to

            if link := await link_to(server, proxy.ancestors):
                return link
            _log.warning('There is no background host, so "%s" is not shared.', server.name)
        return StdioTransport(server, proxy.ancestors)

    if server.transport == "stdio":
        try:
            return await attempt(await process(), greet)
        except RpcError as error:
            # The refused `initialize` may have fixed the process in the era that it lacks.
            if greet is not _initialize_or_discover or error.code != UNSUPPORTED_VERSION:
                raise
            return await attempt(await process(), _discover)
        except Undelivered as error:
            # Some legacy servers exit when their first message is not `initialize`.
            if greet is not _discover_or_initialize or not error.sent:
                raise
        return await attempt(await process(), _initialize)

    await asyncio.to_thread(importlib.import_module, "toolsearch.downstream.transports.sse")
    from toolsearch.downstream.transports.http import HttpTransport
    from toolsearch.downstream.transports.sse import SseTransport

    if server.transport == "sse":
        return await attempt(SseTransport(server, proxy.logins), _initialize)
    transport = HttpTransport(server, proxy.logins)
    try:
        return await attempt(transport, greet)
    except RpcError as refusal:
        if not transport.may_be_sse:
            raise
        try:
            return await attempt(SseTransport(server, proxy.logins), _initialize)
        except (RpcError, Undelivered):
            raise refusal from None


async def _initialize_or_discover(session: ServerSession) -> Handshake:
    try:
        return await _initialize(session)
    except RpcError as refusal:
        try:
            return await _discover(session)
        except RpcError:
            raise refusal from None


async def _discover_or_initialize(session: ServerSession) -> Handshake:
    probe = session.tasks.start(_discover(session))
    try:
        await asyncio.wait([probe], timeout=_PROBE_SECONDS)
        if probe.done() and (probe.exception() is None or session.peer.ended.done()):
            return probe.result()
        try:
            return await _initialize(session)
        except RpcError as refusal:
            # A slow server that speaks both has by now been fixed in the era of the probe.
            try:
                return await probe
            except (RpcError, Undelivered):
                raise refusal from None
    finally:
        probe.cancel()


async def _discover(session: ServerSession) -> Handshake:
    method, params = "server/discover", {"_meta": envelope(session.declared)}
    route = route_for(MODERN, method)
    result = await session.peer.request(method, params, route=route, cancellable=False)
    versions = result.get("supportedVersions")
    if not isinstance(versions, list) or MODERN not in versions:
        raise RpcError(UNSUPPORTED_VERSION, f"it does not speak {MODERN}")
    return _handshake(MODERN, result)


async def _initialize(session: ServerSession) -> Handshake:
    ours = {"protocolVersion": LEGACY[-1], "capabilities": session.declared}
    params = {**ours, "clientInfo": OURSELVES}
    result = await session.peer.request("initialize", params, cancellable=False)
    version = result.get("protocolVersion")
    handshake = _handshake(version if version in LEGACY else LEGACY[-1], result)
    method = "notifications/initialized"
    session.peer.notify(method, route=route_for(handshake.version, method))
    return handshake


def _handshake(version: str, result: Json) -> Handshake:
    text = result.get("instructions")
    instructions = text.encode("utf-8", "replace").decode() if isinstance(text, str) else ""
    return Handshake(version, object_at(result, "capabilities"), instructions, result)
