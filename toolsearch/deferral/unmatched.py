"""Finds patterns that match nothing, as a misspelt one in `denyTools` does."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from toolsearch.catalog.catalog import Catalog, ServerTools
from toolsearch.catalog.text import one_line
from toolsearch.catalog.tool import Tool
from toolsearch.config.settings import Config, Globs
from toolsearch.deferral.access import covers, matches
from toolsearch.spelling import nearest


def unmatched_in_server(server: ServerTools) -> list[str]:
    """For a server that has been listed. The lines have no full stop, like a listing's problems."""
    settings = server.settings
    rules = {
        "alwaysLoad": settings.always_load,
        "allowTools": settings.allow_tools,
        "denyTools": settings.deny_tools,
        "confirmTools": settings.confirm_tools,
        "trustReadOnly": settings.trust_read_only,
    }
    return _unmatched(rules, server.tools)


def unmatched_in_profiles(config: Config, catalog: Catalog, unlisted: Collection[str]) -> list[str]:
    unknown = [*unlisted, *config.problems, *config.disabled]
    servers, lines = [*catalog, *unknown], []
    for name, profile in config.settings.profiles.items():
        found = [
            _line(glob, "servers", "server", servers)
            for glob in profile.servers
            if glob != "*" and not matches((glob,), *servers)
        ]
        # A pattern may be meant for a server whose tools are not known.
        if not matches(profile.servers, *unknown) or not unknown:
            rules = {
                "alwaysLoad": profile.always_load or (),
                "allowTools": profile.allow_tools,
                "denyTools": profile.deny_tools,
            }
            own = (entry for server, entry in catalog.items() if matches(profile.servers, server))
            found += _unmatched(rules, [tool for entry in own for tool in entry.tools])
        lines += [f'Profile "{one_line(name)}": {line}.' for line in found]
    return lines


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that gives the nearest name; empty if none is near."""
    near = one_line(nearest(name, known))
    return f'Did you mean "{near}"?' if near else ""


def _unmatched(rules: Mapping[str, Globs], tools: Sequence[Tool]) -> list[str]:
    names = {tool.name for tool in tools}
    return [
        _line(glob, key, "tool", (tool.public if "__" in glob else tool.name for tool in tools))
        for key, globs in rules.items()
        for glob in globs
        if glob != "*" and glob not in names and not any(covers((glob,), tool) for tool in tools)
    ]


def _line(glob: str, key: str, noun: str, known: Iterable[str]) -> str:
    near = one_line(nearest(glob, known))
    hint = f'; the nearest is "{near}"' if near else ""
    return f'"{one_line(glob)}" in {key} matches no {noun}{hint}'
