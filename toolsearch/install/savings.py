"""Measures a plan: what the client loads today, and what it will load with the proxy."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from toolsearch.deferral.view import View
from toolsearch.install.costs import Offer, costs
from toolsearch.install.edit.document import Table
from toolsearch.install.install import Change
from toolsearch.install.journal import Installed
from toolsearch.install.measure import Measurement, measure
from toolsearch.install.plan import Plan, ScopePlan, Tools


@dataclass(frozen=True)
class Savings:
    """In tokens a request, for the servers that move and those that moved before."""

    basis: str
    tools: int
    upfront: float
    today: float
    after: float
    deferring: frozenset[Path | None]
    """The scopes whose proxy defers, by their project; None is the user's."""
    failures: Mapping[str, str]
    """By server, why it could not be listed. It counts for nothing in the figures."""


class Trial:
    """Starts each server once, and only in the scopes that the user has allowed."""

    def __init__(
        self, outline: Plan, staged: Change, allowed: Collection[Path | None], index: str
    ) -> None:
        self._client, self._allowed, self._index = outline.request.client, allowed, index
        sites = {site for site, _ in staged.registrations}
        self._bare = {p.scope for p in outline.scopes if not p.moves and sites & {*p.scope.sites}}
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
                owners[name]: [tool.name for tool in shelf.tools]
                for name, shelf in found.view.servers.items()
                if name in owners and name not in found.errors
            }

    def parts(self, plan: Plan) -> list[ScopePlan]:
        allowed = [part for part in plan.scopes if part.scope.project in self._allowed]
        return [
            part
            for part in allowed
            if part.moves or part.before.proxies or part.scope in self._bare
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

        def resident(offers: Sequence[Offer]) -> float:
            found = costs(self._client, loading, offers, view.settings.context_window)
            return sum(cost.resident for cost in found)

        today = [Offer.direct(view, name) for name in _entries(parts) if name in view.servers]
        if installed := [part.before for part in parts if part.before.proxies]:
            today.append(Offer.proxy(self._view(installed[-1], {})))
        staying = {stay.found.name for part in parts for stay in part.stays}
        return Savings(
            basis=loading.basis,
            tools=len(view.tools),
            upfront=sum(tool.tokens for tool in view.tools.values()),
            today=resident(today),
            after=resident([Offer.proxy(view)]),
            deferring=frozenset(scope for scope in views if views[scope].deferred),
            failures={name: cause for name, cause in self._failures.items() if name not in staying},
        )

    def _view(self, installed: Installed, entries: Table) -> View:
        failed = {name: {"disabled": True} for name in self._failures}
        return self._measure(installed, entries | failed, "unlisted").view

    def _measure(self, installed: Installed, entries: Table, start: str) -> Measurement:
        files = [path for path in installed.configs if path.exists()]
        return measure(files, entries, self._index, self._client.name, start)


def _entries(parts: Sequence[ScopePlan]) -> Table:
    return {move.name: move.entry for part in parts for move in part.moves}
