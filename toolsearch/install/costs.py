"""What a client really puts in every request for a set of servers, with its own deferral."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from toolsearch.catalog.text import tokens
from toolsearch.catalog.tool import ALWAYS_LOAD_KEY, definition_tokens
from toolsearch.config.settings import EVERYTHING, Settings
from toolsearch.deferral.threshold import defers
from toolsearch.deferral.view import View
from toolsearch.install.client_files import value_at
from toolsearch.install.clients.base import PROXY, Client, ToolLoading


@dataclass(frozen=True)
class ToolSet:
    """The tools and instructions that one server gives a client."""

    name: str
    tools: Sequence[tuple[str, float, bool]]
    """Each one's name, its tokens, and whether it or its server is marked as always loaded."""
    instructions: str

    @classmethod
    def direct(cls, view: View, server: str) -> "ToolSet":
        listed = view.servers[server]
        whole = listed.settings.always_load == EVERYTHING
        tools = [tool for tool in view.tools.values() if tool.server == server]
        marked = [(tool.name, tool.tokens, whole or tool.asks_to_be_loaded) for tool in tools]
        return cls(server, marked, listed.listing.instructions)

    @classmethod
    def proxy(cls, view: View) -> "ToolSet":
        marked = [
            (
                tool["name"],
                definition_tokens(tool),
                value_at(tool, "_meta", ALWAYS_LOAD_KEY) is True,
            )
            for tool in view.listed
        ]
        return cls(PROXY, marked, view.instructions)


@dataclass(frozen=True)
class Cost:
    """One server's tokens in a request: with every definition, deferred, and as it really is."""

    upfront: float
    deferred: float
    resident: float
    on_demand: float


def costs(
    client: Client, loading: ToolLoading, offers: Sequence[ToolSet], window: int
) -> list[Cost]:
    """In the order of `offers`, which count together towards the client's own threshold."""

    def is_kept(marked: bool) -> bool:
        return marked and loading.honours_always_load

    deferrable = (cost for offer in offers for _, cost, mark in offer.tools if not is_kept(mark))
    deferring = defers(replace(Settings(), mode=loading.defers, context_window=window), deferrable)
    found = []
    for offer in offers:
        kept = sum(cost for _, cost, mark in offer.tools if is_kept(mark))
        rest = [(name, cost) for name, cost, mark in offer.tools if not is_kept(mark)]
        later = sum(cost for _, cost in rest)
        names = "".join(f"{client.tool_name(offer.name, name)}\n" for name, _ in rest)
        upfront = kept + later + tokens(offer.instructions)
        deferred = kept + tokens(offer.instructions[: loading.instruction_chars])
        deferred += tokens(names if loading.shows_names else offer.name)
        now = (deferred, later) if deferring else (upfront, 0)
        found.append(Cost(upfront, deferred, *now))
    return found
