"""Starts and lists servers, to learn their tools and what a plan saves."""

import json
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from toolsearch.config.load import load_config
from toolsearch.deferral.view import View
from toolsearch.errors import ToolsearchError
from toolsearch.install.costs import ToolSet, costs
from toolsearch.install.edit.document import Table
from toolsearch.install.install import StagedInstall
from toolsearch.install.journal import InstalledScope
from toolsearch.install.plan import Plan, ScopePlan, Tools
from toolsearch.install.proxy_config import SERVERS
from toolsearch.proxy.survey import survey
from toolsearch.store.opening import open_store
from toolsearch.store.records import Usage


@dataclass(frozen=True)
class Measurement:
    """What the proxy shows for a config, and by server, why it could not be listed."""

    view: View
    errors: Mapping[str, str]


def measure(
    files: Sequence[Path], entries: Table, index: str, client: str | None, start: str
) -> Measurement:
    """`entries` are laid over `files`. `start` is `all`, `unlisted` or `none`."""
    with tempfile.TemporaryDirectory() as folder:
        overlay = Path(folder, "entries.json")
        overlay.write_text(json.dumps({SERVERS: entries}, default=str), encoding="utf-8")
        config = load_config([*files, overlay], client=client)
    found = survey(config, index, start=start, embed=False, client=client)
    errors = {
        server.name: server.error.removeprefix(f"{overlay}: {SERVERS}.{server.name}").lstrip(".: ")
        for server in found.servers
        if server.error
    }
    return Measurement(found.view, errors)


def build_index(installed: InstalledScope, client: str) -> Iterator[str]:
    """Embeds the saved listings. The move is done by now, so a failure is only reported."""
    try:
        config = load_config(installed.configs, client=client)
        if not survey(config, installed.index, start="none", embed=False).tools:
            return
        found = survey(config, installed.index, start="none", show_download=sys.stderr.isatty())
    except ToolsearchError as error:
        yield f"The index was not built, so the proxy will do that as it starts: {error}"
        return
    yield f"Indexed {found.tools:,} tools in {installed.index}."
    if found.search and found.search.problem:
        yield f"For now, search is by keyword only. {found.search.problem}"
    yield from found.notices


def recorded_usage(index: str) -> list[Usage]:
    store = open_store(index)
    with closing(store.database):
        return store.usage()


@dataclass(frozen=True)
class Savings:
    """Tokens in a request, for the servers that move and those that moved before."""

    basis: str
    tools: int
    upfront: float
    today: float
    after: float
    deferring: frozenset[Path | None]
    """The scopes whose proxy defers, by their project; None is the user's."""
    failures: Mapping[str, str]
    """By server, why it could not be listed. It counts for nothing in the figures."""


class TrialRun:
    """Starts each server once, and only in the scopes that the user has allowed."""

    def __init__(
        self, outline: Plan, staged: StagedInstall, allowed: Collection[Path | None], index: str
    ) -> None:
        self._client, self._allowed, self._index = outline.request.client, allowed, index
        sites = {site for site, _ in staged.registrations}
        self._proxy_only = {
            p.scope for p in outline.scopes if not p.moves and sites & {*p.scope.sites}
        }
        """The scopes that get a proxy although nothing moves. It has to work there too."""
        self.tools: Tools = {}
        self._failures: Mapping[str, str] = {}
        if parts := self.parts(outline):
            found = self._measure(parts[-1].before, _entries(parts), "all")
            self._failures = found.errors
            # Where a project's server takes the place of the user's, it is the one that was listed.
            owners = {
                m.name: (part.scope.project, m.found.name) for part in parts for m in part.moves
            }
            self.tools = {
                owners[name]: [tool.name for tool in listed.tools]
                for name, listed in found.view.servers.items()
                if name in owners and name not in found.errors
            }

    def parts(self, plan: Plan) -> list[ScopePlan]:
        allowed = [part for part in plan.scopes if part.scope.project in self._allowed]
        return [
            part
            for part in allowed
            if part.moves or part.before.proxies or part.scope in self._proxy_only
        ]

    def savings(self, plan: Plan) -> Savings | None:
        """For the working folder. None where there is no proxy, and will be none."""
        parts = self.parts(plan)
        if not parts:
            return None
        views = {
            part.scope.project: self._view(part.before, _entries(parts[:count]))
            for count, part in enumerate(parts, 1)
        }
        view, loading = views[parts[-1].scope.project], self._client.loading(plan.request.places)

        def resident(offers: Sequence[ToolSet]) -> float:
            found = costs(self._client, loading, offers, view.settings.context_window)
            return sum(cost.resident for cost in found)

        today = [ToolSet.direct(view, name) for name in _entries(parts) if name in view.servers]
        if installed := [part.before for part in parts if part.before.proxies]:
            today.append(ToolSet.proxy(self._view(installed[-1], {})))
        staying = {stay.found.name for part in parts for stay in part.stays}
        return Savings(
            basis=loading.basis,
            tools=len(view.tools),
            upfront=sum(tool.tokens for tool in view.tools.values()),
            today=resident(today),
            after=resident([ToolSet.proxy(view)]),
            deferring=frozenset(scope for scope in views if views[scope].deferred),
            failures={name: cause for name, cause in self._failures.items() if name not in staying},
        )

    def _view(self, installed: InstalledScope, entries: Table) -> View:
        failed = {name: {"disabled": True} for name in self._failures}
        return self._measure(installed, entries | failed, "unlisted").view

    def _measure(self, installed: InstalledScope, entries: Table, start: str) -> Measurement:
        files = [path for path in installed.configs if path.exists()]
        return measure(files, entries, self._index, self._client.name, start)


def _entries(parts: Sequence[ScopePlan]) -> Table:
    return {move.name: move.entry for part in parts for move in part.moves}
