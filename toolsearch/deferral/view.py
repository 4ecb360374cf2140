"""The catalog as one profile sees it. A tool that is not in a view cannot be seen or run."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial

from cachetools import LRUCache
from msgspec import Struct
from msgspec.structs import replace

from toolsearch.catalog.apps import for_the_model_alone, interfaces_of, with_interfaces
from toolsearch.catalog.catalog import Catalog, ServerTools
from toolsearch.catalog.names.lookup import NameTable, ReadyGroup, near_names
from toolsearch.catalog.names.public import (
    CALL_DESTRUCTIVE_TOOL,
    CALL_READ_ONLY_TOOL,
    CALL_TOOL,
    SEPARATOR,
    valid_prefix,
)
from toolsearch.catalog.schema.strict import for_strict_clients
from toolsearch.catalog.text import tokens
from toolsearch.catalog.tool import ALWAYS_LOAD_KEY, Tool, definition_tokens
from toolsearch.config.settings import Profile, Settings
from toolsearch.deferral import instructions
from toolsearch.deferral.access import is_trusted_read_only, matches
from toolsearch.deferral.client_limits import NO_LIMITS, ClientLimits, limits_for_self_declared
from toolsearch.deferral.name_list import Group, name_list, text_tokens
from toolsearch.deferral.resources import Resources
from toolsearch.deferral.server_view import SKILLS_TRANSPORT, ServerView, server_views
from toolsearch.deferral.threshold import defers, reason, tool_limit
from toolsearch.deferral.tools_by_name import ToolsByName
from toolsearch.protocol.eras import shows_apps
from toolsearch.protocol.messages import Json, object_at

_MAX_ORDERS = 256


class ViewKey(Struct, frozen=True):
    """All that makes one client's view differ from another's."""

    profile: str = ""
    limits: ClientLimits = NO_LIMITS

    def for_client(self, name: object, capabilities: Json) -> "ViewKey":
        """With what one client has declared, where the user has said nothing."""
        given, own = self.limits, limits_for_self_declared(name)
        limits = replace(
            given,
            tools=given.tools or own.tools,
            large_results=given.large_results or own.large_results,
            kept_bytes=given.kept_bytes if given.large_results else own.kept_bytes,
            apps=shows_apps(capabilities),
        )
        return replace(self, limits=limits)


class BuiltinTool(Struct, frozen=True, kw_only=True):
    """A tool of the proxy's own. A listed one is sent on every turn, so each byte of it counts."""

    name: str
    describe: Callable[["View"], Json | None]
    """Gives the tool's definition, or None if the view does not show it."""
    read_only: bool = False
    deferred: bool = False
    """It is found by search, as a server's tool is. Other built-ins check their own arguments."""
    via_call_tool: bool = True
    enabled: Callable[[Settings], bool] = lambda settings: True
    """A tool that is switched off cannot be called, and leaves its name to servers."""


def always_loaded(definition: Json) -> Json:
    """Marked so that a client with a tool search of its own does not defer it again."""
    return {**definition, "_meta": {**object_at(definition, "_meta"), ALWAYS_LOAD_KEY: True}}


class View:
    """The tools, prompts and resources of one view key, and which of them are listed upfront.

    Immutable. What only some requests need is worked out on first use.
    """

    def __init__(
        self,
        catalog: Catalog,
        settings: Settings,
        profile: Profile,
        limits: ClientLimits,
        held: frozenset[tuple[str, str]],
        builtins: Sequence[BuiltinTool],
        earlier: "View | None" = None,
    ) -> None:
        """`held` names the tools, by server and name, that wait for approval.

        What is the same of a server in an `earlier` view is taken from that.
        """
        self.settings, self.profile, self.limits = settings, profile, limits
        self._first: tuple[str, ...] = ()
        self.builtins = {builtin.name: builtin for builtin in builtins}
        self.servers = {n: entry for n, entry in catalog.items() if matches(profile.servers, n)}
        self.parts: Mapping[str, ServerView] = server_views(
            self.servers,
            profile,
            held,
            limits.apps,
            earlier.parts if earlier else {},
        )
        parts = self.parts.values()
        self.app_tools = {tool.public: tool for part in parts for tool in part.app_tools}
        self.held = {tool.public: tool for part in parts for tool in part.held}
        self.pinned = {tool for part in parts for tool in part.pinned}
        self.tools = ToolsByName([part.tools for part in parts])
        """For the model, by public name."""
        self._counted = [part for part in parts if not part.holds_skills]
        deferrable = sum(len(part.tools) - len(part.pinned) for part in self._counted)
        self._count = deferrable + len(self.pinned)
        self._too_many = deferrable > 0 and self._count > tool_limit(settings, limits)
        self.deferred = self._too_many or defers(settings, self._deferrable_tokens())
        self.upfront = {tool.public: tool for part in parts for tool in self._upfront_of(part)}
        self.searchable = self.deferred or len(self.upfront) < len(self.tools)
        described = [(b.name, b.describe(self)) for b in builtins if b.deferred]
        self._ours = {name: Tool.of_the_proxy(name, found) for name, found in described if found}
        # A first page says how to read on. So by default the reader takes no place among the hits.
        limited = any(entry.settings.max_result_tokens for entry in self.servers.values())
        if self._ours and (limited or settings.scripts):
            self.tools = ToolsByName([*self.tools.groups, ReadyGroup("", self._ours.values())])
            if not self.searchable:
                self.upfront |= self._ours

    def with_first(self, servers: tuple[str, ...]) -> "View":
        """The same view, but where its resident text must be cut, these servers come first."""
        if (twin := self._twins.get(servers)) is None:
            twin = self._twins[servers] = copy.copy(self)
            twin._first = servers
            for cached in ("listed", "names", "instructions", "resident_instructions", "_twins"):
                vars(twin).pop(cached, None)
        return twin

    @cached_property
    def _twins(self) -> LRUCache[tuple[str, ...], "View"]:
        return LRUCache(_MAX_ORDERS)

    @property
    def deferrable(self) -> Iterator[Tool]:
        """What the threshold counts."""
        return (tool for part in self._counted for tool in part.tools if tool not in self.pinned)

    @property
    def upfront_tokens(self) -> float:
        """Of the deferrable and the pinned tools."""
        skills = (tool.tokens for tool in self.pinned if self.is_skill(tool))
        return sum(part.tools.tokens for part in self._counted) + sum(skills)

    @property
    def resident_for_apps(self) -> list[Tool]:
        """The deferred tools that would be listed to a client that draws Apps."""
        parts = (part for part in self.parts.values() if part.tools.definitions.has_an_app)
        tools = (tool for part in parts for tool in part.tools if tool.public not in self.upfront)
        return [tool for tool in tools if interfaces_of(tool.raw)]

    @property
    def reason(self) -> str:
        """Why it defers or does not, for a person."""
        if self._too_many:
            limit = tool_limit(self.settings, self.limits)
            return f"{self._count:,} tools are more than the limit of {limit:,} (maxUpfrontTools)"
        return reason(self.settings, sum(self._deferrable_tokens()))

    @cached_property
    def listed(self) -> tuple[Json, ...]:
        """The answer to `tools/list`."""
        theirs = [self.definition(tool) for tool in self.upfront.values()]
        described = (b.describe(self) for b in self.builtins.values() if not b.deferred)
        ours = [always_loaded(definition) for definition in described if definition]
        if self.deferred:
            theirs = [always_loaded(definition) for definition in theirs]
        if self.limits.apps:
            # Through a call tool, one server's App could reach every other server.
            ours = [for_the_model_alone(definition) for definition in ours]
            theirs += map(self.definition, self.app_tools.values())  # The host hides these.
        return (*ours, *theirs)

    @property
    def ordered(self) -> Sequence[Tool]:
        """`tools`, by the positions that `lookup` gives."""
        return self.lookup.tools

    @property
    def lookup(self) -> NameTable[Tool]:
        return self.tools.table

    @cached_property
    def names(self) -> str:
        groups = [
            Group(
                name,
                part.tools.prefix,
                part.settings.description,
                part.unpinned_names,
                part.destructive_names,
            )
            for name, part in self.parts.items()
            if not self._loads_all(part)
        ]
        return name_list(groups, self.settings.resident_budget, self._first)

    @cached_property
    def instructions(self) -> str:
        if self.settings.role != "gateway":
            return ""
        served = {name: len(part.tools) for name, part in self.parts.items() if part.tools}
        labels = list(dict.fromkeys(map(self.label, served)))
        first = [self.label(name) for name in self._first if name in served]
        introduction = instructions.introduction(
            labels, sum(served.values()), first, searchable=self.searchable
        )
        return "\n\n".join([introduction, *self.resident_instructions.values()])

    @cached_property
    def resident_instructions(self) -> Mapping[str, str]:
        """By server, those that fit in what the names leave of the budget.

        With nothing to search there is no later chance to give them, so they all come whole.
        """
        whole = not self.searchable and self.limits.instructions is None
        sections = {
            name: instructions.section(self.label(name), entry.listing.instructions, whole=whole)
            for name, entry in self.servers.items()
            if entry.listing.instructions.strip()
        }
        budget = math.inf if whole else self.settings.resident_budget - text_tokens(self.names)
        characters = (self.limits.instructions or math.inf) - instructions.INTRODUCTION_CHARACTERS
        return instructions.fitting(sections, budget, characters)

    def offers(self, capability: str) -> bool:
        """A gateway offers everything, since a server with prompts may join after the handshake."""
        return self.settings.role == "gateway" or capability == "tools"

    @property
    def resident_tokens(self) -> float:
        return sum(map(definition_tokens, self.listed)) + tokens(self.instructions)

    @cached_property
    def offers_read_only(self) -> bool:
        return any(
            entry.settings.trust_read_only and entry.settings.transport != SKILLS_TRANSPORT
            for entry in self.servers.values()
        )

    @cached_property
    def offers_destructive(self) -> bool:
        return any(p.destructive_names for p in self.parts.values() if not self._loads_all(p))

    @cached_property
    def prompts(self) -> Mapping[str, tuple[str, Json]]:
        """By public name, the server and its definition."""
        return {
            public: (name, prompt)
            for name, entry in self.servers.items()
            for public, prompt in entry.prompts.items()
        }

    @cached_property
    def resources(self) -> Resources:
        return Resources(self.servers, apps=self.limits.apps)

    def definition(self, tool: Tool) -> Json:
        definition = for_strict_clients(tool.definition)
        if tool.builtin:
            return for_the_model_alone(definition) if self.limits.apps else definition
        if self.feeds_an_app(tool):
            return with_interfaces(definition, partial(self.resources.interface, tool.server))
        if self.servers[tool.server].settings.max_result_tokens:
            definition.pop("outputSchema", None)  # A result that was cut would not meet it.
        return definition

    def feeds_an_app(self, tool: Tool) -> bool:
        """An App reads the result of a direct call to it, and could do nothing with a page."""
        return self.limits.apps and (tool.public in self.app_tools or bool(interfaces_of(tool.raw)))

    def label(self, server: str) -> str:
        return self.servers[server].prefix or valid_prefix(server)

    def servers_named(self, name: str) -> list[ServerTools]:
        """By name or by prefix, as a model would write either."""
        if name in self.servers:
            return [self.servers[name]]
        wanted = name.strip().lower()
        return [s for n, s in self.servers.items() if wanted in (n.lower(), self.label(n).lower())]

    def servers_for(self, name: str) -> list[str]:
        """The servers that a tool or a prompt of this full name could be from."""
        found = [
            server
            for server, entry in self.servers.items()
            if entry.prefix and name.startswith((entry.prefix + SEPARATOR, server + SEPARATOR))
        ]
        return found or [server for server, entry in self.servers.items() if not entry.prefix]

    def state_of(self, tool: Tool) -> str:
        """`pinned`, `upfront`, `deferred`, `held`, `app only` or `denied`, for a person."""
        if tool.public in self.upfront:
            return "pinned" if tool in self.pinned else "upfront"
        places = {"deferred": self.tools, "held": self.held, "app only": self.app_tools}
        return next((state for state, tools in places.items() if tool.public in tools), "denied")

    def is_read_only(self, tool: Tool) -> bool:
        if tool.builtin:
            return self.builtins[tool.name].read_only
        return is_trusted_read_only(tool, self.servers[tool.server].settings)

    def call_tool_for(self, tool: Tool) -> str:
        """The call tool that runs `tool` on the narrowest approval."""
        if tool.destructive and not self.is_skill(tool):
            return CALL_DESTRUCTIVE_TOOL
        trusted = self.offers_read_only and self.is_read_only(tool)
        return CALL_READ_ONLY_TOOL if trusted else CALL_TOOL

    def is_skill(self, tool: Tool) -> bool:
        return not tool.builtin and self.servers[tool.server].settings.transport == SKILLS_TRANSPORT

    def candidates(self, name: str) -> Sequence[Tool]:
        """The tools that answer to a public, unaltered or bare name."""
        if tool := self.tools.get(name) or self._ours.get(name):
            return [tool]
        return [self.ordered[position] for position in self.lookup.exact(name)]

    def near_names(self, name: str) -> list[str]:
        """It compares every name, so it is not for the event loop."""
        return near_names(name, self.tools.groups)

    def _deferrable_tokens(self) -> Iterator[float]:
        return (cost for part in self._counted for cost in part.unpinned_tokens())

    def _loads_all(self, part: ServerView) -> bool:
        """Skills are there to cost one name each, so they are deferred under the threshold too."""
        return self.settings.mode.kind == "false" or not (self.deferred or part.holds_skills)

    def _upfront_of(self, part: ServerView) -> Sequence[Tool]:
        return part.tools if self._loads_all(part) else part.pinned
