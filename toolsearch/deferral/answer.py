"""Lays out a search answer within its budget."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from toolsearch.catalog.names import CALL_READ_ONLY_TOOL, CALL_TOOL
from toolsearch.catalog.schema import without_unused_definitions
from toolsearch.catalog.text import compact, cut, one_line, printable, summary, tokens
from toolsearch.catalog.tool import Tool
from toolsearch.deferral.view import View
from toolsearch.protocol.messages import Json

MAX_LISTED = 1000
"""Names in the answer that lists one server."""
_FRAME_TOKENS = 8


@dataclass(frozen=True)
class Found:
    """What a search came to, before it is laid out."""

    form: str
    """`ranked`, `exact`, `selected`, or `listing` for one server's tools."""
    hits: Sequence[Tool] = ()
    notes: Sequence[str] = ()
    servers: Sequence[str] = ()
    """Those that the search was limited to."""


def whole(view: View, tool: Tool, *, selected: bool = False) -> Json:
    entry = {
        "name": tool.public,
        "description": tool.description if selected else cut(tool.description),
        "inputSchema": without_unused_definitions(tool.schema),
        "annotations": tool.annotations,
    }
    if selected and (output := view.definition(tool).get("outputSchema")):
        entry["outputSchema"] = without_unused_definitions(output)
    return entry | _call_with(view, tool)


def lay_out(
    view: View, found: Found, faults: Mapping[str, str], instructed: Collection[str]
) -> Json:
    """`faults` says which servers are down, and `instructed` whose instructions the client has."""
    involved = list(dict.fromkeys([*found.servers, *(tool.server for tool in found.hits)]))
    notes = [*found.notes, *(one_line(faults[s], 300) for s in involved if s in faults)]
    if found.form == "listing":
        notes += [_instructions(view, server, whole=True) for server in found.servers]
        return _listing(view, found.hits, notes)

    told = set(instructed)
    brief = [_brief(view, tool) for tool in found.hits]
    room = view.settings.result_budget - _FRAME_TOKENS - tokens(compact([notes, brief]))
    tools: list[Json] = []
    for tool, line in zip(found.hits, brief, strict=True):
        entry = whole(view, tool, selected=found.form == "selected")
        due = "" if tool.server in told else _instructions(view, tool.server, whole=False)
        room -= tokens(compact([entry, due])) - tokens(compact(line))
        if tools and found.form != "selected" and (room < 0 or found.form == "exact"):
            break
        tools.append(entry)
        notes.append(due)
        told.add(tool.server)
    return _answer(tools, brief[len(tools) :], notes)


def _listing(view: View, hits: Sequence[Tool], notes: list[str]) -> Json:
    more = [_brief(view, tool) for tool in hits[:MAX_LISTED]]
    if tokens(compact(more)) > view.settings.result_budget:
        more = [{**line, "summary": ""} for line in more]
    if len(hits) > MAX_LISTED:
        notes.insert(0, f"List cut at {MAX_LISTED} of {len(hits)} tools. Search to find the rest.")
    return _answer([], more, notes)


def _answer(tools: list[Json], more: list[Json], notes: list[str]) -> Json:
    note = "\n".join(filter(None, notes))
    return {"tools": tools, "more": more} | ({"note": note} if note else {})


def _brief(view: View, tool: Tool) -> Json:
    line = {"name": tool.public, "summary": summary(tool.description or tool.title)}
    return line | _call_with(view, tool)


def _call_with(view: View, tool: Tool) -> Json:
    if not view.offers_read_only:
        return {}
    return {"callWith": CALL_READ_ONLY_TOOL if view.is_read_only(tool) else CALL_TOOL}


def _instructions(view: View, server: str, *, whole: bool) -> str:
    entry = view.servers.get(server)
    text = printable(entry.listing.instructions.strip()) if entry else ""
    return text and f"Instructions of {view.label(server)}:\n{text if whole else cut(text)}"
