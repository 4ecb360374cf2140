"""Who may see and run which tool. Every route goes through a `View`, which applies these rules."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase, translate

from toolsearch.catalog.blocks import ASKS_TO_BE_LOADED, READ_ONLY
from toolsearch.catalog.named_tools import NamedTools
from toolsearch.catalog.names.public import SEPARATOR, unaltered_name
from toolsearch.catalog.tool import Tool
from toolsearch.config.settings import EVERYTHING, Globs, Profile, ServerSettings


def matches(globs: Globs, *names: str) -> bool:
    if globs == EVERYTHING or not globs:
        return bool(globs)
    return any(name == glob or fnmatchcase(name, glob) for glob in globs for name in names)


def permitted(tools: NamedTools, server: ServerSettings, profile: Profile) -> Sequence[int]:
    """Positions among all of a server's tools. Deny wins, and a profile can only narrow."""
    needed = [
        covered(g, tools) for g in (server.allow_tools, profile.allow_tools) if g != EVERYTHING
    ]
    if profile.read_only:
        needed += [covered(server.trust_read_only, tools), tools.definitions.marked(READ_ONLY)]
    denied = covered((*server.deny_tools, *profile.deny_tools), tools)
    every = range(len(tools))
    return sorted(set(every).intersection(*needed) - denied) if needed or denied else every


def is_trusted_read_only(tool: Tool, server: ServerSettings) -> bool:
    """The server says so, and the user believes it."""
    return covers(server.trust_read_only, tool) and tool.claims_read_only


def needs_confirmation(tool: Tool, server: ServerSettings) -> bool:
    return tool.needs_user or covers(server.confirm_tools, tool)


def pinned(tools: NamedTools, server: ServerSettings, profile: Profile) -> set[int]:
    """The positions of those that are always loaded. A server cannot pin itself unasked."""
    if profile.always_load is not None:
        return covered(profile.always_load, tools)
    requested = tools.definitions.marked(ASKS_TO_BE_LOADED) if server.always_load_requested else ()
    return covered(server.always_load, tools).union(requested)


def covers(globs: Globs, tool: Tool) -> bool:
    """A pattern is over the server's own names, and if it has `__`, over full names as well.

    Matching every pattern against full names would make `git_*` cover all of a server called `git`.
    """
    if globs == EVERYTHING or not globs:
        return bool(globs)
    qualified = tuple(glob for glob in globs if "__" in glob)
    names = (tool.public, tool.former, tool.unaltered, unaltered_name(tool.server, tool.name))
    return matches(globs, tool.name) or matches(qualified, *names)


def covered(globs: Globs, tools: NamedTools) -> set[int]:
    """The positions of the tools that `covers` is true of. Only those with odd names are made."""
    if not globs or "*" in globs:
        return set(range(len(tools) if globs else 0))
    qualified = tuple(glob for glob in globs if SEPARATOR in glob)
    found = {at for at in tools.renamed if covers(globs, tools[at])}
    leads = {tools.lead, unaltered_name(tools.server, "")} if qualified else ()
    for lead, some in [("", globs), *((lead, qualified) for lead in leads)]:
        match = re.compile("|".join(f"{re.escape(g)}\\Z|{translate(g)}" for g in some)).match
        found.update(at for at, name in enumerate(tools.names) if match(lead + name))
    return found
