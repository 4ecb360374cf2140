"""The resident list of deferred tools' names, and how it shrinks to fit a budget."""

from bisect import bisect_right
from collections.abc import Collection, Sequence

from msgspec import Struct

from toolsearch.catalog.names.public import CALL_DESTRUCTIVE_TOOL, valid_prefix
from toolsearch.catalog.text import BYTES_PER_TOKEN, compact, counted, one_line, tokens

_ALL = "Deferred tools by server. Full name: server__tool."
_SOME = "Deferred tools by server (list cut; search finds all). Full name: server__tool."
_SERVERS = "Servers of the deferred tools (list cut; search finds all):"
_DESTRUCTIVE = f' Run those after "destructive:" with {CALL_DESTRUCTIVE_TOOL}.'


class Group(Struct, frozen=True):
    """One server's line in the list."""

    server: str
    prefix: str
    description: str
    names: Sequence[str]
    """Sorted."""
    destructive: Collection[str] = ()
    """Those of the names that need a call tool of their own."""

    @property
    def label(self) -> str:
        return self.prefix or valid_prefix(self.server)


def text_tokens(text: str) -> float:
    """As it stands in JSON, where a line end takes two bytes."""
    return tokens(compact(text)[1:-1])


def name_list(groups: Sequence[Group], budget: float, first: Sequence[str] = ()) -> str:
    """All names; or some of each server's; or the servers; or a count and the servers that fit.

    A list that is cut begins with the servers in `first`. A whole one does not depend on them.
    """
    groups = [group for group in groups if group.names]
    if not groups:
        return ""
    places = {server: place for place, server in enumerate(first)}
    ordered = sorted(groups, key=lambda group: places.get(group.server, len(places)))
    if names := _most_names(groups, ordered, budget):
        return names
    for labels in ([f"{g.label} ({len(g.names)})" for g in ordered], [g.label for g in ordered]):
        if text_tokens(servers := f"{_SERVERS} {', '.join(labels)}") <= budget:
            return servers
    total = sum(len(group.names) for group in groups)
    spread = f"{counted(total, 'deferred tool')} on {counted(len(groups), 'server')}"
    used = [group.label for group in ordered if group.server in places]
    largest = [g.label for g in sorted(ordered[len(used) :], key=lambda g: -len(g.names))]

    def naming(count: int) -> str:
        parts = {"Most used": used[:count], "The largest": largest[: max(count - len(used), 0)]}
        named = ".".join(f" {title}: {', '.join(some)}" for title, some in parts.items() if some)
        return f"{spread} (list cut; search finds all).{named}"

    return naming(bisect_right(range(1, len(groups)), budget, key=lambda n: text_tokens(naming(n))))


def split_names(names: str, limit: int) -> tuple[str, str]:
    """The whole lines that fit in `limit` characters, and the rest."""
    if len(names) <= limit:
        return names, ""
    end = names.rfind("\n", 0, max(limit, 0))
    return (names[:end], names[end + 1 :]) if end > 0 else ("", names)


def _most_names(groups: Sequence[Group], ordered: Sequence[Group], budget: float) -> str:
    """As many of each server's first names as fit. A list that is cut has the `ordered` groups."""
    counts = [len(group.names) for group in groups]
    room = budget * BYTES_PER_TOKEN - sum(len(group.label) for group in groups)

    def fewest_bytes(each: int) -> int:
        return sum(len("x, ") * min(count, each) for count in counts)

    most = bisect_right(range(1, max(counts) + 1), room, key=fewest_bytes) if room > 0 else 0
    if not most:
        return ""

    route = _DESTRUCTIVE if any(group.destructive for group in groups) else ""

    def naming(each: int) -> str:
        heading, shown = (_SOME, ordered) if each < max(counts) else (_ALL, groups)
        return "\n".join([heading + route, *(_line(group, each) for group in shown)])

    if text_tokens(names := naming(most)) <= budget:
        return names
    each = bisect_right(range(1, most), budget, key=lambda count: text_tokens(naming(count)))
    return names if each and text_tokens(names := naming(each)) <= budget else ""


def _line(group: Group, each: int) -> str:
    remarks = [one_line(group.description)] if group.description else []
    if not group.prefix:
        remarks.append("names have no prefix")
    remark = f" ({'; '.join(remarks)})" if remarks else ""
    rest = f" (+{len(group.names) - each} more)" if len(group.names) > each else ""
    shown = group.names[:each]
    names = ", ".join(name for name in shown if name not in group.destructive)
    if destructive := ", ".join(name for name in shown if name in group.destructive):
        names += f"{'; ' if names else ''}destructive: {destructive}"
    return f"{group.label}{remark}: {names}{rest}"
