"""Everything that `toolsearch bench` finds, before it is put into words."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from toolsearch.catalog.text import tokens
from toolsearch.config.settings import Config
from toolsearch.deferral.client_limits import limits_of
from toolsearch.deferral.view import View
from toolsearch.history.events import Event
from toolsearch.report.costs import (
    BreakEven,
    Conversation,
    Prices,
    RecordedUse,
    Strategy,
    break_even,
    price_events,
)
from toolsearch.report.latency import SearchRun, Timing, time_calls, time_searches
from toolsearch.report.queries import Query, Score, sample_queries, score
from toolsearch.report.resident import ClientLoading, Resident, in_mode, resident_in


@dataclass(frozen=True)
class Comparison:
    """Two strategies, and where deferral breaks even with and without prompt caching."""

    baseline: Strategy
    deferred: Strategy
    cached: BreakEven
    uncached: BreakEven


@dataclass(frozen=True)
class Report:
    """The figures of one run. `view` is the catalog under the config's own mode."""

    view: View
    tools: Mapping[str, int]
    """How many each server has, the costliest server first."""
    upfront: Resident
    deferred: Resident
    client: ClientLoading | None
    conversation: Conversation
    prices: Prices
    comparisons: Sequence[Comparison]
    """Deferred against upfront; then, for a client, the proxy against that client alone."""
    searching: SearchRun
    direct_call: Timing
    proxied_call: Timing
    score: Score | None
    notices: Sequence[str]
    recorded: RecordedUse | None = None

    @property
    def residents(self) -> dict[str, Resident]:
        """The resident tokens of each strategy for which they are known server by server."""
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
    events: Sequence[Event] = (),
) -> Report:
    """Run the searches and calls, and work out the costs. `view` must have a tool."""
    limits = limits_of(config.client)
    deferring = in_mode(view, "true", limits)
    upfront, deferred = resident_in(in_mode(view, "false", limits)), resident_in(deferring)
    counts = Counter(tool.server for tool in view.tools.values() if not tool.builtin)
    conversation = replace(conversation, tools_used=min(conversation.tools_used, counts.total()))

    served = [tool for tool in deferring.tools.values() if not tool.builtin]
    hidden = [tool for tool in served if tool.public not in deferring.upfront]
    queries = queries or sample_queries(hidden or served)
    searching = time_searches(config, index, view.profile.name, queries)
    direct_call, proxied_call = time_calls()
    answer = fmean(tokens(answer.text) for answer in searching.answers)

    def compare(baseline: Strategy, deferral: Strategy) -> Comparison:
        cached, uncached = (
            break_even(baseline, deferral, conversation, charged, counts.total())
            for charged in (prices, prices.uncached)
        )
        return Comparison(baseline, deferral, cached, uncached)

    deferral = Strategy("deferred", deferred.total, len(hidden), answer)
    comparisons = [compare(Strategy("upfront", upfront.total), deferral)]
    if client is not None:
        # A client's own search cannot be run from here, so its answers count as large as deferral.
        alone = Strategy(f"{client.title} alone", client.alone.total, client.deferred_tools, answer)
        proxied = replace(
            deferral,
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
        direct_call=direct_call,
        proxied_call=proxied_call,
        score=score(queries, searching.answers, view),
        notices=notices,
        recorded=price_events(events, conversation.prompt_tokens, upfront.total)
        if events
        else None,
    )
