"""One server's tools as one profile sees them. It outlasts changes to other servers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from toolsearch.catalog.blocks import APP_ONLY, DESTRUCTIVE, HAS_INTERFACE
from toolsearch.catalog.catalog import Catalog, ServerTools
from toolsearch.config.settings import Profile
from toolsearch.deferral.access import permitted, pinned

SKILLS_TRANSPORT = "skills"
"""Marks the entry of the catalog that holds the skills, which no process is behind."""


class ServerView:
    """The permitted tools of a server: those that are held, those for an App, and the model's."""

    def __init__(self, entry: ServerTools, profile: Profile, held: set[str], apps: bool) -> None:
        """A client that draws `apps` finds an interface's tool in the list, so that is pinned."""
        tools, self.settings = entry.tools, entry.settings
        self.made_of = (tools, entry.settings, profile, held, apps)
        self.holds_skills = entry.settings.transport == SKILLS_TRANSPORT
        allowed = permitted(tools, entry.settings, profile)
        waiting = {at for at, name in enumerate(tools.names) if name in held} if held else set()
        for_apps = tools.definitions.marked(APP_ONLY) - waiting
        self.held = [tools[at] for at in allowed if at in waiting] if waiting else []
        self.app_tools = [tools[at] for at in allowed if at in for_apps] if for_apps else []
        if hidden := waiting | for_apps:
            allowed = [at for at in allowed if at not in hidden]
        self.tools = tools.only(allowed)
        loaded = pinned(tools, entry.settings, profile)
        if apps:
            loaded |= tools.definitions.marked(HAS_INTERFACE)
        self.pinned = [tools[at] for at in allowed if at in loaded] if loaded else []

    def unpinned_tokens(self) -> Iterator[float]:
        loaded, tools = {tool.name for tool in self.pinned}, self.tools
        return (tools.tokens_at(at) for at, name in enumerate(tools.names) if name not in loaded)

    @cached_property
    def unpinned_names(self) -> Sequence[str]:
        """As the resident list writes them, and sorted."""
        if not self.pinned:
            return sorted(self.tools.short_names)
        loaded = {tool.name for tool in self.pinned}
        pairs = zip(self.tools.names, self.tools.short_names, strict=True)
        return sorted(short for name, short in pairs if name not in loaded)

    @cached_property
    def destructive_names(self) -> frozenset[str]:
        """Those of `unpinned_names` that need `call_destructive_tool`."""
        tools = self.tools
        if self.holds_skills or not (marked := tools.definitions.marked(DESTRUCTIVE)):
            return frozenset()
        pairs = zip(tools.positions, tools.short_names, strict=True)
        loaded = (tool.short_name for tool in self.pinned)
        return frozenset(short for at, short in pairs if at in marked).difference(loaded)


def server_views(
    catalog: Catalog,
    profile: Profile,
    held: frozenset[tuple[str, str]],
    apps: bool,
    earlier: Mapping[str, ServerView],
) -> dict[str, ServerView]:
    """By server. Those of `earlier` that are made of the same are used again."""
    held_by_server: defaultdict[str, set[str]] = defaultdict(set)
    for server, tool in held:
        held_by_server[server].add(tool)
    views = {}
    for name, entry in catalog.items():
        view, own = earlier.get(name), held_by_server[name]
        if view is None or view.made_of != (entry.tools, entry.settings, profile, own, apps):
            view = ServerView(entry, profile, own, apps)
        views[name] = view
    return views
