"""What a client puts in every request for a set of servers: the one reckoning of `install`,
`bench` and `audit`. Each client's class says how it rewrites and wraps what a server gives it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from toolsearch.catalog.text import compact, tokens
from toolsearch.catalog.tool import ALWAYS_LOAD_KEY
from toolsearch.config.edit.document import Table
from toolsearch.config.settings import EVERYTHING, Settings
from toolsearch.deferral.threshold import defers
from toolsearch.deferral.view import View
from toolsearch.install.client_files import value_at
from toolsearch.install.clients.base import PROXY, Client, ToolLoading


@dataclass(frozen=True)
class ToolSet:
    """The tools and instructions that one server gives a client."""

    name: str
    tools: Sequence[tuple[str, Table, bool]]
    """Each one's name, its definition, and whether it or its server is marked as always loaded."""
    instructions: str
    has_resources: bool
    opts_out: bool = False
    """Whether its entry in the client asks that none of its tools be deferred."""

    @classmethod
    def direct(cls, view: View, server: str) -> "ToolSet":
        listing = view.servers[server].listing
        whole = view.servers[server].settings.always_load == EVERYTHING
        tools = [tool for tool in view.tools.values() if tool.server == server]
        marked = [(tool.name, tool.definition, whole or tool.asks_to_be_loaded) for tool in tools]
        return cls(server, marked, listing.instructions, "resources" in listing.capabilities, whole)

    @classmethod
    def proxy(cls, view: View) -> "ToolSet":
        marked = [
            (t["name"], t, value_at(t, "_meta", ALWAYS_LOAD_KEY) is True) for t in view.listed
        ]
        return cls(
            PROXY, marked, view.instructions, has_resources=True, opts_out=bool(view.deferred)
        )


@dataclass(frozen=True)
class Cost:
    """One server's tokens in a request: with every definition, deferred, and as it really is."""

    upfront: float
    deferred: float
    resident: float
    on_demand: float


@dataclass(frozen=True)
class Costs:
    """The cost of each server in order, and of the tools that the client adds for all of them."""

    servers: Sequence[Cost]
    shared: float

    @property
    def resident(self) -> float:
        return self.shared + sum(cost.resident for cost in self.servers)


def costs(client: Client, loading: ToolLoading, servers: Sequence[ToolSet], window: int) -> Costs:
    """The servers count together towards the client's own threshold."""
    each = [_deferring_cost(client, loading, server) for server in servers]
    settings = Settings(mode=loading.defers, context_window=window)
    deferring = defers(settings, (cost.on_demand for cost in each))
    if not deferring:
        each = [Cost(cost.upfront, cost.deferred, cost.upfront, 0) for cost in each]
    resources = any(server.has_resources for server in servers)
    shared = client.shared_tokens(deferring=deferring, resources=resources) if servers else 0
    return Costs(each, shared)


def saving_in_words(today: float, after: float) -> str:
    today, after = round(today), round(after)
    if after < today:
        outcome = f"saves {today - after:,} ({1 - after / today:.0%})"
    else:
        outcome = "saves nothing" + (f", and costs {after - today:,} more" if after > today else "")
    return f"Tokens in every request: {today:,} today, {after:,} with the proxy. That {outcome}."


def _deferring_cost(client: Client, loading: ToolLoading, server: ToolSet) -> Cost:
    kept, later, names, summaries = 0.0, 0.0, [], ""
    for name, definition, marked in server.tools:
        cost = client.tool_tokens(server.name, name, definition)
        if (marked and loading.honours_always_load) or (server.opts_out and loading.entry_opts_out):
            kept += cost
        else:
            later += cost
            names.append(name)
            if loading.summary_characters:
                line = str(definition.get("description", "")).partition("\n")[0]
                summaries += compact(f'- "": "{line[: loading.summary_characters]}"')
    upfront = kept + later + client.server_tokens(server.name, server.instructions, ())
    deferred = kept + client.server_tokens(server.name, server.instructions, names)
    deferred += tokens(summaries)
    return Cost(upfront, deferred, deferred, later)
