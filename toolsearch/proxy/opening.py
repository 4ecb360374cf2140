"""The bounded wait for servers that have no saved listing."""

import asyncio
import time

from toolsearch.proxy.core import MAX_STARTS_AT_ONCE, ProxyCore

_SLOW_SERVER_SECONDS = 0.4
"""For a server that has kept a client waiting before. The quickest client waits one second."""
_STREAK_SECONDS = 3
_LONGEST = 3
"""While servers keep arriving, the wait stretches to this many times its length."""


async def list_the_unknown(core: ProxyCore, names: list[str], *, keep: bool) -> None:
    """Starts them together. Those that are late join afterwards, and are not waited for again."""
    servers = [core.config.servers[name] for name in names]
    if not servers:
        return
    slow = {server.name for server in servers if core.listings.was_slow(server)}
    keep = keep and len(servers) <= MAX_STARTS_AT_ONCE
    tasks = {name: core.tasks.start(core.list_server(name, keep=keep)) for name in names}
    wait, start = core.config.settings.opening_wait_seconds, time.monotonic()
    deadline = start + wait
    pending = {task for name, task in tasks.items() if name not in slow}
    while pending and (remaining := deadline - time.monotonic()) > 0:
        done, pending = await asyncio.wait(
            pending, timeout=remaining, return_when="FIRST_COMPLETED"
        )
        if done:
            streak = time.monotonic() + min(_STREAK_SECONDS, wait)
            deadline = min(max(deadline, streak), start + wait * _LONGEST)
    await asyncio.wait(
        tasks.values(), timeout=start + min(_SLOW_SERVER_SECONDS, wait) - time.monotonic()
    )
    for server in servers:
        if core.listings.of(server) is None:
            core.listings.note_slow(server)
    core.tasks.start(core.storage.flush())
