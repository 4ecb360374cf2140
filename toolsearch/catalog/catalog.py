"""Every server's listing, under public names."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from msgspec import Struct

from toolsearch.catalog.listing import Listing
from toolsearch.catalog.named_tools import NamedTools, name_tools
from toolsearch.catalog.names.public import NameAllocator, prefix_group, prefixes, unaltered_name
from toolsearch.config.settings import ServerSettings
from toolsearch.protocol.messages import Json

_UNLISTED = Listing()


class ServerTools(Struct, frozen=True, eq=False):
    """One server's part of the catalog."""

    settings: ServerSettings
    prefix: str
    listing: Listing
    tools: NamedTools
    prompts: Mapping[str, Json]
    """By public name."""
    colliding: tuple[NamedTools, ...] = ()
    """The tools of earlier servers that its names could have clashed with."""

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
    earlier: Catalog | None = None,
) -> Catalog:
    """Access rules come later, so a tool's name does not depend on who may see it.

    Tools that are the same in an `earlier` catalog are taken from it.
    """
    prefix_of, prompt_names = prefixes(servers.values()), NameAllocator()
    by_prefix_group: defaultdict[str, list[NamedTools]] = defaultdict(list)

    def is_taken(public: str) -> bool:
        colliding = by_prefix_group.get(prefix_group(public), ())
        return public in builtins or any(other.has_taken(public) for other in colliding)

    catalog = {}
    for name in sorted(servers):
        prefix, listing = prefix_of[name], listings.get(name, _UNLISTED)
        lead, old = unaltered_name(prefix, ""), earlier.get(name) if earlier else None
        colliding = tuple(by_prefix_group[prefix_group(lead)]) if prefix else ()
        if old and (old.prefix, old.listing.tools) != (prefix, listing.tools):
            old = None
        if old and prefix and old.colliding == colliding:
            tools = old.tools
        else:
            may_collide = not prefix or any(other.competes_for(lead) for other in colliding)
            tools = name_tools(name, prefix, listing.tools, is_taken, may_collide=may_collide)
        if old and old.tools is not tools and old.tools.renamed == tools.renamed:
            tools = old.tools
        for each in {prefix_group(lead)} if prefix else set(map(prefix_group, tools.every_name())):
            by_prefix_group[each].append(tools)
        prompts = {prompt_names.claim(name, prefix, raw["name"]): raw for raw in listing.prompts}
        catalog[name] = ServerTools(servers[name], prefix, listing, tools, prompts, colliding)
    return catalog
