"""Who may see and run which tool. Every route goes through a `View`, which applies these rules."""

from fnmatch import fnmatchcase

from toolsearch.catalog.names import unaltered_name
from toolsearch.catalog.tool import Tool
from toolsearch.config.settings import EVERYTHING, Globs, Profile, ServerSettings


def matches(globs: Globs, *names: str) -> bool:
    if globs == EVERYTHING or not globs:
        return bool(globs)
    return any(name == glob or fnmatchcase(name, glob) for glob in globs for name in names)


def is_permitted(tool: Tool, server: ServerSettings, profile: Profile) -> bool:
    """Deny wins, and a profile can only narrow."""
    return (
        covers(server.allow_tools, tool)
        and not covers(server.deny_tools, tool)
        and covers(profile.allow_tools, tool)
        and not covers(profile.deny_tools, tool)
        and (not profile.read_only or is_trusted_read_only(tool, server))
    )


def is_trusted_read_only(tool: Tool, server: ServerSettings) -> bool:
    """The server says so, and the user believes it."""
    return covers(server.trust_read_only, tool) and tool.claims_read_only


def needs_confirmation(tool: Tool, server: ServerSettings) -> bool:
    return tool.needs_user or covers(server.confirm_tools, tool)


def is_pinned(tool: Tool, server: ServerSettings, profile: Profile) -> bool:
    """Always loaded. A server cannot pin itself unasked."""
    if profile.always_load is not None:
        return covers(profile.always_load, tool)
    requested = server.always_load_requested and tool.asks_to_be_loaded
    return requested or covers(server.always_load, tool)


def covers(globs: Globs, tool: Tool) -> bool:
    """A pattern is over the server's own names, and if it has `__`, over full names as well.

    Matching every pattern against full names would make `git_*` cover all of a server called `git`.
    """
    if globs == EVERYTHING or not globs:
        return bool(globs)
    qualified = tuple(glob for glob in globs if "__" in glob)
    names = (tool.public, tool.former, tool.unaltered, unaltered_name(tool.server, tool.name))
    return matches(globs, tool.name) or matches(qualified, *names)
