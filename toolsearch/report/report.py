"""Everything that `toolsearch bench` finds, before it is put into words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from toolsearch.catalog.text import tokens
from toolsearch.config.settings import Config
from toolsearch.deferral.client_limits import limits_of
from toolsearch.deferral.view import READER, View
from toolsearch.report.costs import BreakEven, Conversation, Prices, Strategy, break_even
from toolsearch.report.latency import CallPath, Searching, Timing, time_call_path, time_searches
from toolsearch.report.queries import Query, sample_queries
from toolsearch.report.resident import (
    ClientLoading,
    Resident,
    in_mode,
    resident_in,
    tools_by_server,
)
from toolsearch.report.searches import Score, score


@dataclass(frozen=True)
class Comparison:
    baseline: Strategy
    deferred: Strategy
    cached: BreakEven
    uncached: BreakEven


@dataclass(frozen=True)
class Report:
    view: View
    """Under the config's own mode."""
    tools: Mapping[str, int]
    """By server, the costliest first."""
    upfront: Resident
    deferred: Resident
    client: ClientLoading | None
    conversation: Conversation
    prices: Prices
    comparisons: Sequence[Comparison]
    """Deferred against upfront; then, for a client, the proxy against that client alone."""
    searching: Searching
    calls: CallPath
    score: Score | None
    notices: Sequence[str]

    @property
    def residents(self) -> dict[str, Resident]:
        """By the name of the strategy, those that are known server by server."""
        alone = {self.comparisons[1].baseline.name: self.client.alone} if self.client else {}
        return {"upfront": self.upfront, "deferred": self.deferred} | alone

    @property
    def strategies(self) -> list[Strategy]:
        return [each for pair in self.comparisons for each in (pair.baseline, pair.deferred)]

    @property
    def search_time(self) -> Timing:
        return Timing.of([answer.seconds for answer in self.searching.answers])


def measure(
    config: Config,
    index: str | None,
    view: View,
    conversation: Conversation,
    prices: Prices,
    *,
    queries: Sequence[Query] = (),
    client: ClientLoading | None = None,
    notices: Sequence[str] = (),
) -> Report:
    """`view` is that of a survey with at least one tool."""
    limits = limits_of(config.client)
    deferring = in_mode(view, "true", limits)
    upfront, deferred = resident_in(in_mode(view, "false", limits)), resident_in(deferring)
    counts = tools_by_server(view)
    conversation = replace(conversation, tools_used=min(conversation.tools_used, counts.total()))

    served = [tool for tool in deferring.tools.values() if tool is not READER]
    hidden = [tool for tool in served if tool.public not in deferring.upfront]
    queries = queries or sample_queries(hidden or served)
    searching = time_searches(config, index, view.profile.name, queries)
    answer = fmean(tokens(answer.text) for answer in searching.answers)

    def compare(baseline: Strategy, ours: Strategy) -> Comparison:
        cached, uncached = (
            break_even(baseline, ours, conversation, charged, counts.total())
            for charged in (prices, prices.uncached)
        )
        return Comparison(baseline, ours, cached, uncached)

    ours = Strategy("deferred", deferred.total, len(hidden), answer)
    comparisons = [compare(Strategy("upfront", upfront.total), ours)]
    if client is not None:
        # A client's own search cannot be run from here, so its answers count as large as ours.
        alone = Strategy(f"{client.title} alone", client.alone.total, client.deferred_tools, answer)
        proxied = replace(
            ours,
            name=f"{client.title} with toolsearch",
            resident=client.proxied,
            unlocking=client.unlocking,
        )
        comparisons.append(compare(alone, proxied))
    by_cost = sorted(view.servers, key=lambda server: -upfront.by_server.get(server, 0))
    return Report(
        view=view,
        tools={server: counts[server] for server in by_cost},
        upfront=upfront,
        deferred=deferred,
        client=client,
        conversation=conversation,
        prices=prices,
        comparisons=comparisons,
        searching=searching,
        calls=time_call_path(),
        score=score(queries, searching.answers, view),
        notices=notices,
    )
