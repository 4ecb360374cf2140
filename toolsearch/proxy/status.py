"""One look at a config's servers, for commands that report and exit."""

import asyncio
import contextlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from toolsearch.catalog.text import one_line
from toolsearch.catalog.tool import Tool
from toolsearch.config.load import find_profile
from toolsearch.config.settings import Config
from toolsearch.deferral.client_limits import limits_of
from toolsearch.deferral.unmatched import unmatched_in_profiles, unmatched_in_server
from toolsearch.deferral.view import View, ViewKey
from toolsearch.protocol.messages import Json
from toolsearch.proxy.core import ProxyCore
from toolsearch.proxy.search.indexer import Progress
from toolsearch.proxy.servers.approvals import Change, changes
from toolsearch.store.database import StoreError

_INSTRUCTIONS = "(instructions)"


@dataclass(frozen=True)
class ServerReport:
    """One server's health, and what its tools cost."""

    name: str
    state: str
    """`ok`, `saved` (not started), `unlisted`, `failed`, `invalid` (its entry) or `disabled`."""
    tools: int = 0
    tokens: float = 0
    always_loaded: int = 0
    error: str | None = None
    problems: tuple[str, ...] = ()
    held: tuple[str, ...] = ()
    asks_to_be_loaded: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    """Tools that are new, changed or gone since they were approved, and are not held."""
    seen_at: float | None = None
    """When any proxy last had an answer from it, or met the failure that `error` tells of."""
    cause: str | None = None
    """`error` without the server's name, for a failure that this look met."""
    remembered: bool = False
    """`error` is what a proxy met earlier, since this look did not start the server."""


@dataclass(frozen=True)
class SearchReport:
    """Whether search has vectors, and from which model."""

    semantic: bool
    model: str | None
    embedded: int
    problem: str | None


@dataclass(frozen=True)
class Status:
    """What one look at the servers and the index found."""

    servers: list[ServerReport]
    view: View
    """What the client would see."""
    search: SearchReport | None
    notices: list[str]
    unsaved: bool

    @property
    def tools(self) -> int:
        return sum(server.tools for server in self.servers)

    @property
    def upfront_tokens(self) -> float:
        return sum(server.tokens for server in self.servers)

    @property
    def reason(self) -> str:
        return self.view.reason


def view_without(view: View, servers: Collection[str], client: str | None = None) -> View:
    """What that client would see of the other servers."""
    catalog = {name: entry for name, entry in view.servers.items() if name not in servers}
    held = frozenset((tool.server, tool.name) for tool in view.held.values())
    limits = limits_of(client) if client else view.limits
    builtins = [*view.builtins.values()]
    return View(catalog, view.settings, view.profile, limits, held, builtins, view)


def collect_status(
    config: Config,
    index: str | Path | None = None,
    *,
    start: str = "all",
    only: Collection[str] | None = None,
    embed: bool = True,
    profile: str | None = None,
    client: str | None = None,
    on_listed: Callable[[int, int], None] | None = None,
    on_embedded: Progress | None = None,
    show_download: bool = False,
    capabilities: Json | None = None,
) -> Status:
    """Lists servers, saves their listings and, with `embed`, brings the index up to date.

    `start` is `all`, `unlisted` or `none`, and `only` narrows it to those servers. Servers are told
    `capabilities`. None is left running.
    """
    view_key = ViewKey(find_profile(config, profile).name, limits_of(client))

    async def look() -> Status:
        async with ProxyCore(config, index) as core:
            await core.registry.load(capabilities or {})
            core.searcher.indexer.progress = on_embedded or (lambda done, total: None)
            core.searcher.indexer.show_download = show_download
            return await status_of(core, view_key, start, only, embed=embed, on_listed=on_listed)

    return asyncio.run(look())


async def status_of(
    core: ProxyCore,
    view_key: ViewKey,
    start: str,
    only: Collection[str] | None = None,
    *,
    embed: bool = True,
    on_listed: Callable[[int, int], None] | None = None,
) -> Status:
    """As `collect_status`, for a core that is loaded. A server that runs is asked, and left so."""
    visible = [n for n in core.config.servers if n in core.snapshot.view(view_key).servers]
    names = {"all": visible, "unlisted": [n for n in visible if n in core.snapshot.unlisted]}
    started = [n for n in names.get(start, []) if only is None or n in only]
    await list_servers(core, started, on_listed)
    search = await _embed(core) if embed else None
    await core.storage.flush()
    database, problem = core.storage.store.database, core.storage.problem
    view = core.snapshot.view(view_key)
    notices = [database.notice, problem, *unmatched_in_config(core)]
    return Status(
        await server_reports(core, view, started, await pending_changes(core, only)),
        view,
        search,
        notices=list(filter(None, dict.fromkeys(notices))),
        unsaved=problem is not None or not database.durable,
    )


async def list_servers(
    core: ProxyCore, names: list[str], on_listed: Callable[[int, int], None] | None = None
) -> None:
    """Waits for each for as long as its `startSeconds` allow."""
    tasks = [core.tasks.start(core.registry.list_server(name, keep=False)) for name in names]
    for done, task in enumerate(asyncio.as_completed(tasks)):
        if on_listed is not None:
            on_listed(done, len(tasks))
        await task
    if on_listed is not None:
        on_listed(len(tasks), len(tasks))


async def _embed(core: ProxyCore) -> SearchReport:
    build = core.searcher.indexer.build(core.snapshot)
    await build.finished.wait()
    ranker = await build.best()
    return SearchReport(ranker.semantic, ranker.model, ranker.embedded, build.problem)


async def pending_changes(
    core: ProxyCore, only: Collection[str] | None = None
) -> dict[str, list[Change]]:
    """By server, what differs from the approved definitions."""
    store = core.storage.store
    servers = [s for name, s in core.config.servers.items() if only is None or name in only]
    # Not on the store's thread, where a large catalog would hold up every other query.
    with contextlib.suppress(StoreError):
        return await asyncio.to_thread(
            lambda: {server.name: found for server in servers if (found := changes(store, server))}
        )
    return {}


def unmatched_in_config(core: ProxyCore) -> list[str]:
    snapshot = core.snapshot
    return unmatched_in_profiles(snapshot.config, snapshot.catalog, snapshot.unlisted)


async def server_reports(
    core: ProxyCore, view: View, started: Collection[str], changed: Mapping[str, list[Change]]
) -> list[ServerReport]:
    """Of a server that was not `started`, the health is the latest that any proxy saw."""
    config = core.config
    health = await core.registry.health.latest(config.servers.values())
    faults = core.pool.faults()
    reports = []
    for name, entry in view.servers.items():
        tools = [t for t in entry.tools if view.tools.get(t.public) is t]
        state = "ok" if name in started or name not in config.servers else "saved"
        state = "unlisted" if name in core.snapshot.unlisted else state
        held = {tool or _INSTRUCTIONS for server, tool in core.snapshot.held if server == name}
        differing = {change.tool or _INSTRUCTIONS for change in changed.get(name, ())}
        unmatched = [] if state == "unlisted" else unmatched_in_server(entry)
        named = ", ".join(name for name, needed in entry.settings.caller_headers.items() if needed)
        headers = [f"each caller of the HTTP service lists it, with {named}"] if named else []
        fault, seen = faults.get(name), health.get(name)
        error = str(fault) if fault else None
        # A failure that this process met comes with the server's own output, which is not saved.
        if seen and name not in started and not (fault and fault.recorded == seen.fault):
            error = f"{seen.fault}." if seen.fault else None
        reports.append(
            ServerReport(
                name,
                "failed" if error else state,
                tools=len(tools),
                tokens=sum(tool.tokens for tool in tools),
                always_loaded=sum(tool in view.pinned for tool in tools),
                error=error,
                cause=fault.cause if fault else None,
                seen_at=seen.at if seen else None,
                remembered=bool(error) and name not in started,
                problems=(*entry.listing.problems, *_renamings(tools), *unmatched, *headers),
                held=tuple(sorted(held)),
                changed=tuple(sorted(differing - held)),
                asks_to_be_loaded=tuple(
                    t.name for t in tools if t.asks_to_be_loaded and t not in view.pinned
                ),
            )
        )
    reports += [ServerReport(name, "invalid", error=str(p)) for name, p in config.problems.items()]
    return reports + [ServerReport(name, "disabled") for name in config.disabled]


def _renamings(tools: list[Tool]) -> list[str]:
    renamed = [one_line(f"{tool.name} as {tool.public}") for tool in tools if tool.displaced]
    shown = ", ".join(renamed[:5]) + (" and more" if renamed[5:] else "")
    return [f"names are taken, so it offers {shown}; a prefix would avoid that"] if renamed else []
