"""Reads everything that a server lists."""

import asyncio
import math
import time
from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from toolsearch.catalog.blocks import Definitions
from toolsearch.catalog.listing import ENTRY_KEYS, Listing
from toolsearch.catalog.repair import repair_entries
from toolsearch.catalog.text import one_line
from toolsearch.downstream.session import ServerSession
from toolsearch.downstream.timing import Deadline
from toolsearch.protocol.messages import METHOD_NOT_FOUND, Json, RpcError, Undelivered, object_at

MAX_ENTRIES = 50_000
"""In one list of one server."""
_MAX_PAGES = 10_000
_SIDE_LIST_SECONDS = 4
"""For prompts and resources, which must not hold up the tools for long."""
_LONE_LIST_SECONDS = 60
"""For those, when they are read without the tools."""
_NO_TTL_SECONDS = 1
"""How long a list that may not be cached at all is used, so that a burst reads it once."""
_LISTS = {
    "tools": ("tools", "tools/list", "tools"),
    "prompts": ("prompts", "prompts/list", "prompts"),
    "resources": ("resources", "resources/list", "resources"),
    "templates": ("resources", "resources/templates/list", "resourceTemplates"),
}
"""Each list's capability, method and result field."""


async def read_listing(
    session: ServerSession, previous: Listing | None, capabilities: Collection[str]
) -> tuple[Listing, str | None]:
    """The listing with the lists of `capabilities` read again, and why the tools could not be.

    A list that fails keeps its last good state, or else the pages that did arrive.
    """
    handshake, base = session.handshake, previous or Listing()
    kinds = [kind for kind in ENTRY_KEYS if _LISTS[kind][0] in capabilities]
    for capability in capabilities:
        session.fresh_until.pop(capability, None)
    # Tools first and alone, so that a server which answers in turn is not timed out on the rest.
    seconds = session.server.start_seconds
    pages = [await _read_pages(session, "tools", seconds)] if "tools" in kinds else []
    seconds = min(seconds, _SIDE_LIST_SECONDS if pages else _LONE_LIST_SECONDS)
    pages += await asyncio.gather(
        *(_read_pages(session, k, seconds) for k in kinds if k != "tools")
    )
    lists: dict[str, Any] = {}
    problems = [line for line in base.problems if line.partition(":")[0] not in kinds]
    failure = None
    for kind, (entries, fault) in zip(kinds, pages, strict=True):
        if kind == "resources":
            session.has_listed_resources = not fault or len(entries) == MAX_ENTRIES
        if fault and kind == "tools":
            failure = f"{_LISTS[kind][1]} failed: {fault}"
        elif fault:
            problems.append(f"{kind}: {_LISTS[kind][1]} failed: {session.log.mask(fault)}")
        if not (fault and getattr(base, kind)):
            lists[kind], found = await asyncio.to_thread(_repair, session, kind, entries, base)
            problems += [f"{kind}: {line}" for line in found]
    listing = replace(
        base,
        **lists,
        instructions=handshake.instructions,
        capabilities=handshake.capabilities,
        legacy_only=not handshake.modern and (session.lacks_other_era or base.legacy_only),
        problems=tuple(sorted(problems)),
    )
    return listing.settled_on(base), failure


async def _read_pages(
    session: ServerSession, kind: str, seconds: float
) -> tuple[list[Any], str | None]:
    capability, method, field = _LISTS[kind]
    declared = session.handshake.capabilities
    entries: list[Any] = []
    if capability not in declared and (declared or kind != "tools"):
        return entries, None
    seen: set[str] = set()
    params: Json | None = None
    try:
        async with Deadline(seconds):
            while len(seen) < _MAX_PAGES:
                page = await session.request(method, params)
                if not isinstance(page.get(field), list):
                    return entries, f'its answer has no list "{field}"'
                if params == {"cursor": ""} and entries[: len(page[field])] == page[field]:
                    return entries, None  # The server meant it as the end, and has begun again.
                _note_ttl(session, capability, page.get("ttlMs"))
                entries += page[field]
                if len(entries) > MAX_ENTRIES:
                    kept = [] if kind == "tools" else entries[:MAX_ENTRIES]
                    return kept, f"it has more than the limit of {MAX_ENTRIES:,} {kind}"
                cursor = page.get("nextCursor")
                if cursor is None or (cursor == "" and not session.handshake.modern):
                    return entries, None
                if str(cursor) in seen:
                    return entries, "its pages run in a loop"
                seen.add(str(cursor))
                params = {"cursor": cursor}
    except TimeoutError:
        _note_ttl(session, capability, seconds * 1000)
        return entries, f"no answer within {seconds:g} s"
    except (RpcError, Undelivered) as error:
        absent = isinstance(error, RpcError) and error.code == METHOD_NOT_FOUND and not seen
        _note_ttl(session, capability, None if absent else seconds * 1000)
        return entries, None if absent else one_line(str(error), 500)
    return entries, f"it has more than the limit of {_MAX_PAGES:,} pages"


def _note_ttl(session: ServerSession, capability: str, ttl_ms: object) -> None:
    """A modern server's list expires with its first page to do so. One that failed is retried."""
    if isinstance(ttl_ms, int | float) and ttl_ms > 0:
        seconds = min(ttl_ms, 2**53) / 1000
    elif object_at(session.handshake.capabilities, capability).get("listChanged"):
        return  # It promises no time, but says when the list changes.
    else:
        seconds = _NO_TTL_SECONDS
    if session.handshake.modern:
        known = session.fresh_until.get(capability, math.inf)
        session.fresh_until[capability] = min(known, time.monotonic() + seconds)


def _repair(
    session: ServerSession, kind: str, entries: list[Any], previous: Listing
) -> tuple[Sequence[Json], list[str]]:
    sound, problems = repair_entries(kind, entries)
    if kind != "tools":
        return sound, problems
    if session.mirrors_headers:
        from mcp.shared.inbound import find_invalid_x_mcp_header

        faults = {tool["name"]: find_invalid_x_mcp_header(tool["inputSchema"]) for tool in sound}
        problems += [
            one_line(f'tool "{n}" was left out: {why}', 300) for n, why in faults.items() if why
        ]
        sound = tuple(tool for tool in sound if not faults[tool["name"]])
    return Definitions.pack(sound, previous.tools), problems
