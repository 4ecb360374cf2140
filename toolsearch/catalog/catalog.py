"""Every server's listing, under public names."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from toolsearch.catalog.listing import Listing
from toolsearch.catalog.names import NameAllocator, prefixes
from toolsearch.catalog.tool import Tool
from toolsearch.config.settings import ServerSettings
from toolsearch.protocol.messages import Json


@dataclass(frozen=True, eq=False)
class ServerTools:
    """One server's part of the catalog."""

    settings: ServerSettings
    prefix: str
    listing: Listing
    tools: tuple[Tool, ...]
    prompts: Mapping[str, Json]
    """By public name."""

    @property
    def name(self) -> str:
        return self.settings.name


Catalog = Mapping[str, ServerTools]
"""By server, in the order of their names, so that nothing depends on who answered first."""


def build_catalog(
    servers: Mapping[str, ServerSettings],
    listings: Mapping[str, Listing],
    builtins: Collection[str],
    *,
    verbatim: bool = False,
) -> Catalog:
    """Access rules come later, so a tool's name does not depend on who may see it.

    With `verbatim`, which is for a single server, its own names are public, whatever they are.
    """
    prefix_of = prefixes(servers.values())
    tool_names = NameAllocator(builtins, verbatim=verbatim)
    prompt_names = NameAllocator(verbatim=verbatim)
    catalog = {}
    for name in sorted(servers):
        prefix, listing = prefix_of[name], listings.get(name, Listing())
        tools = tuple(
            Tool(
                name,
                prefix,
                raw["name"],
                *tool_names.claim_for_tool(name, prefix, raw["name"]),
                raw,
            )
            for raw in listing.tools
        )
        prompts = {prompt_names.claim(name, prefix, raw["name"]): raw for raw in listing.prompts}
        catalog[name] = ServerTools(servers[name], prefix, listing, tools, prompts)
    return catalog
