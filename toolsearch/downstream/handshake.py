"""Opens a conversation with a server, in whichever era it speaks."""

import asyncio
from dataclasses import dataclass

from toolsearch.protocol.eras import (
    CAPABILITIES_KEY,
    CLIENT_KEY,
    LEGACY,
    MODERN,
    OURSELVES,
    VERSION_KEY,
)
from toolsearch.protocol.messages import UNSUPPORTED_VERSION, Json, RpcError, Undelivered, object_at
from toolsearch.protocol.peer import Peer, Route

_PROBE_SECONDS = 1.5
"""Some legacy servers ignore a method that they do not know. A slow one loses nothing by this."""


@dataclass(frozen=True)
class Handshake:
    version: str
    capabilities: Json
    instructions: str

    @property
    def modern(self) -> bool:
        return self.version == MODERN


def envelope(capabilities: Json) -> Json:
    return {VERSION_KEY: MODERN, CAPABILITIES_KEY: capabilities, CLIENT_KEY: OURSELVES}


def headers_for(version: str, method: str) -> dict[str, str]:
    return {"mcp-protocol-version": version} | ({"mcp-method": method} if version == MODERN else {})


async def greet(peer: Peer, capabilities: Json, *, modern: bool, insist: bool) -> Handshake:
    """Tries the given era first and, unless told to insist, then the other."""
    if insist:
        return await (_discover if modern else _initialize)(peer, capabilities)
    if not modern:
        try:
            return await _initialize(peer, capabilities)
        except RpcError as refusal:
            try:
                return await _discover(peer, capabilities)
            except RpcError:
                raise refusal from None
    probe = asyncio.create_task(_discover(peer, capabilities))
    probe.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        await asyncio.wait([probe], timeout=_PROBE_SECONDS)
        if probe.done() and (probe.exception() is None or peer.ended.done()):
            return probe.result()
        try:
            return await _initialize(peer, capabilities)
        except RpcError as refusal:
            # A slow server that speaks both has by now been fixed in the era of the probe.
            try:
                return await probe
            except (RpcError, Undelivered):
                raise refusal from None
    finally:
        probe.cancel()


async def _discover(peer: Peer, capabilities: Json) -> Handshake:
    route = Route(headers_for(MODERN, "server/discover"))
    params = {"_meta": envelope(capabilities)}
    result = await peer.request("server/discover", params, route=route, cancellable=False)
    versions = result.get("supportedVersions")
    if not isinstance(versions, list) or MODERN not in versions:
        raise RpcError(UNSUPPORTED_VERSION, f"it does not speak {MODERN}")
    return _handshake(MODERN, result)


async def _initialize(peer: Peer, capabilities: Json) -> Handshake:
    params = {"protocolVersion": LEGACY[-1], "capabilities": capabilities, "clientInfo": OURSELVES}
    result = await peer.request("initialize", params, cancellable=False)
    version = result.get("protocolVersion")
    handshake = _handshake(version if version in LEGACY else LEGACY[-1], result)
    method = "notifications/initialized"
    peer.notify(method, route=Route(headers_for(handshake.version, method)))
    return handshake


def _handshake(version: str, result: Json) -> Handshake:
    text = result.get("instructions")
    instructions = text.encode("utf-8", "replace").decode() if isinstance(text, str) else ""
    return Handshake(version, object_at(result, "capabilities"), instructions)
