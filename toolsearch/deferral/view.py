"""The catalog as one profile sees it. A tool that is not in a view cannot be seen or run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from toolsearch.catalog.catalog import Catalog, ServerTools
from toolsearch.catalog.names import READ_RESULT, unaltered_name, valid_prefix
from toolsearch.catalog.text import tokens
from toolsearch.catalog.tool import Tool, definition_tokens
from toolsearch.config.settings import Profile, Settings
from toolsearch.deferral import instructions, own_tools
from toolsearch.deferral.access import is_permitted, is_pinned, is_trusted_read_only, matches
from toolsearch.deferral.client_limits import NO_LIMITS, ClientLimits
from toolsearch.deferral.name_list import Group, listed_name, name_list, text_tokens
from toolsearch.deferral.resources import Resources
from toolsearch.deferral.threshold import defers
from toolsearch.protocol.messages import Json

READER = Tool("", "", READ_RESULT, READ_RESULT, own_tools.READ_MORE)
"""The built-in tool for large results. It belongs to no server."""
SKILLS_TRANSPORT = "skills"
"""Marks the shelf that holds the skills, which no server is behind."""


@dataclass(frozen=True)
class Audience:
    profile: str = ""
    limits: ClientLimits = NO_LIMITS


class View:
    """Immutable. What only some requests need is worked out on first use."""

    def __init__(
        self,
        catalog: Catalog,
        settings: Settings,
        profile: Profile,
        limits: ClientLimits,
        held: frozenset[tuple[str, str]] = frozenset(),
    ) -> None:
        """`held` names the tools, by server and name, that wait for approval."""
        self.settings, self.profile, self._limits = settings, profile, limits
        self.servers = {n: shelf for n, shelf in catalog.items() if matches(profile.servers, n)}
        self.tools: dict[str, Tool] = {}
        """For the model, by public name."""
        self.app_tools: dict[str, Tool] = {}
        self.held: dict[str, Tool] = {}
        self.pinned: set[Tool] = set()
        for shelf in self.servers.values():
            for tool in shelf.tools:
                if not is_permitted(tool, shelf.settings, profile):
                    continue
                if held and (tool.server, tool.name) in held:
                    self.held[tool.public] = tool
                elif tool.app_only:
                    self.app_tools[tool.public] = tool
                else:
                    self.tools[tool.public] = tool
                    if is_pinned(tool, shelf.settings, profile):
                        self.pinned.add(tool)
        self.deferred = defers(settings, (tool.tokens for tool in self.deferrable))
        self.upfront = {t.public: t for t in self.tools.values() if self._is_upfront(t)}
        self.searchable = self.deferred or len(self.upfront) < len(self.tools)
        if any(shelf.settings.max_result_tokens for shelf in self.servers.values()):
            self.tools[READ_RESULT] = READER
            if not self.searchable:
                self.upfront[READ_RESULT] = READER

    @property
    def deferrable(self) -> list[Tool]:
        """What the threshold counts."""
        return [t for t in self.tools.values() if t not in self.pinned and self._is_served(t)]

    @cached_property
    def listed(self) -> tuple[Json, ...]:
        """The answer to `tools/list`."""
        theirs = [self.definition(tool) for tool in self.upfront.values()]
        if not self.searchable:
            return tuple(theirs)
        ours = [own_tools.search_tools(self.names, self._limits), own_tools.CALL]
        if self.offers_read_only:
            ours.append(own_tools.CALL_READ_ONLY)
        if self.deferred:
            theirs = [own_tools.always_loaded(definition) for definition in theirs]
        return (*map(own_tools.always_loaded, ours), *theirs)

    @cached_property
    def names(self) -> str:
        by_server: dict[str, list[str]] = {server: [] for server in self.servers}
        for tool in self.tools.values():
            if tool.public not in self.upfront and tool is not READER:
                by_server[tool.server].append(listed_name(tool))
        groups = [
            Group(name, shelf.prefix, shelf.settings.description, sorted(by_server[name]))
            for name, shelf in self.servers.items()
        ]
        return name_list(groups, self.settings.resident_budget)

    @cached_property
    def instructions(self) -> str:
        served = [tool.server for tool in self.tools.values() if tool is not READER]
        labels = list(dict.fromkeys(map(self.label, dict.fromkeys(served))))
        opening = instructions.opening(labels, len(served), searchable=self.searchable)
        return "\n\n".join([opening, *self.resident_instructions.values()])

    @cached_property
    def resident_instructions(self) -> Mapping[str, str]:
        """By server, those that fit in what the names leave of the budget."""
        sections = {
            name: instructions.section(self.label(name), shelf.listing.instructions)
            for name, shelf in self.servers.items()
            if shelf.listing.instructions.strip()
        }
        budget = self.settings.resident_budget - text_tokens(self.names)
        characters = (self._limits.instructions or math.inf) - instructions.OPENING_CHARACTERS
        return instructions.fitting(sections, budget, characters)

    @property
    def resident_tokens(self) -> float:
        return sum(map(definition_tokens, self.listed)) + tokens(self.instructions)

    @cached_property
    def offers_read_only(self) -> bool:
        return any(
            shelf.settings.trust_read_only and shelf.settings.transport != SKILLS_TRANSPORT
            for shelf in self.servers.values()
        )

    @cached_property
    def prompts(self) -> Mapping[str, tuple[str, Json]]:
        """By public name, the server and its definition."""
        return {
            public: (name, prompt)
            for name, shelf in self.servers.items()
            for public, prompt in shelf.prompts.items()
        }

    @cached_property
    def resources(self) -> Resources:
        return Resources(self.servers)

    def definition(self, tool: Tool) -> Json:
        definition = tool.definition
        if tool is not READER and self.servers[tool.server].settings.max_result_tokens:
            definition.pop("outputSchema", None)  # A result that was cut would not meet it.
        return definition

    def label(self, server: str) -> str:
        return self.servers[server].prefix or valid_prefix(server)

    def servers_named(self, name: str) -> list[ServerTools]:
        """By name or by prefix, as a model would write either."""
        if name in self.servers:
            return [self.servers[name]]
        wanted = name.strip().lower()
        return [s for n, s in self.servers.items() if wanted in (n.lower(), self.label(n).lower())]

    def is_read_only(self, tool: Tool) -> bool:
        return tool is READER or is_trusted_read_only(tool, self.servers[tool.server].settings)

    def candidates(self, name: str) -> Sequence[Tool]:
        """The tools that answer to a public, unaltered or bare name."""
        if name in self.tools:
            return [self.tools[name]]
        full, bare = self._aliases
        return full.get(name) or bare.get(name) or []

    def near_names(self, name: str) -> list[str]:
        """Slow on a large catalog: not for the event loop."""
        name = name[:200]
        _, bare = self._aliases
        same = [t.public for alias, ts in bare.items() if name.endswith(f"__{alias}") for t in ts]
        close = get_close_matches(name, self.tools, 5)
        by_bare = [t.public for alias in get_close_matches(name, bare, 3, 0.7) for t in bare[alias]]
        ordered = [*same, *(by_bare if "__" not in name else ()), *close, *by_bare]
        return list(dict.fromkeys(ordered))[:5]

    @cached_property
    def _aliases(self) -> tuple[dict[str, list[Tool]], dict[str, list[Tool]]]:
        full: dict[str, list[Tool]] = {}
        bare: dict[str, list[Tool]] = {}
        for tool in self.tools.values():
            own = {tool.name, listed_name(tool)}
            for name in own:
                bare.setdefault(name, []).append(tool)
            prefixes = {tool.prefix, tool.server} - {""}
            for name in {unaltered_name(prefix, name) for prefix in prefixes for name in own}:
                full.setdefault(name, []).append(tool)
        return full, bare

    def _is_served(self, tool: Tool) -> bool:
        return (
            tool is not READER and self.servers[tool.server].settings.transport != SKILLS_TRANSPORT
        )

    def _is_upfront(self, tool: Tool) -> bool:
        """Skills are there to cost one name each, so they are deferred under the threshold too."""
        if tool in self.pinned or self.settings.mode.kind == "false":
            return True
        return not self.deferred and self._is_served(tool)
