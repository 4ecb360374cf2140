"""The call tools: wrappers around a call to a tool that is not listed.

A client approves a tool by its name, so there is one for each degree of risk.
"""

from typing import Any

from toolsearch.catalog.names import (
    CALL_DESTRUCTIVE_TOOL,
    CALL_READ_ONLY_TOOL,
    CALL_TOOL,
    CALL_TOOLS,
)
from toolsearch.catalog.text import name_alone, one_line
from toolsearch.protocol.messages import LENIENT, Json
from toolsearch.proxy.calls.builtin import Builtin
from toolsearch.proxy.calls.call import CallState, Refusal

_SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        # Without `additionalProperties`, some clients close the object to all keys.
        # Others strip it, which leaves a string as the only way to give any.
        "arguments": {
            "type": "object",
            "additionalProperties": True,
            "description": "An object, or its JSON as a string.",
        },
    },
    "required": ["name"],
}
_BRIEF_SCHEMA = {
    **_SCHEMA,
    "properties": {
        "name": {"type": "string"},
        "arguments": {"type": "object", "additionalProperties": True},
    },
}
_CALL: Json = {
    "name": CALL_TOOL,
    "description": "Run a deferred tool by its full name. Get its arguments from search_tools.",
    "inputSchema": _SCHEMA,
    # It runs tools that give no hints, which the specification counts as destructive.
    "annotations": {"readOnlyHint": False, "destructiveHint": True, "openWorldHint": True},
}
_CALL_DESTRUCTIVE: Json = {
    **_CALL,
    "inputSchema": _BRIEF_SCHEMA,
    "name": CALL_DESTRUCTIVE_TOOL,
    "description": "As call_tool, for destructive tools. It runs no others.",
}
_CALL_READ_ONLY: Json = {
    "name": CALL_READ_ONLY_TOOL,
    "description": "As call_tool, for hits whose callWith names this tool. It runs no others.",
    "inputSchema": _BRIEF_SCHEMA,
    "annotations": {"readOnlyHint": True, "openWorldHint": True},
}
BUILTIN = Builtin(
    CALL_TOOL, lambda view: _CALL if view.searchable else None, None, via_call_tool=False
)
READ_ONLY_BUILTIN = Builtin(
    CALL_READ_ONLY_TOOL,
    lambda view: _CALL_READ_ONLY if view.searchable and view.offers_read_only else None,
    None,
    via_call_tool=False,
)
DESTRUCTIVE_BUILTIN = Builtin(
    CALL_DESTRUCTIVE_TOOL,
    lambda view: _CALL_DESTRUCTIVE if view.offers_destructive else None,
    None,
    via_call_tool=False,
)


def unwrap(call: CallState) -> None:
    """Reads a call's arguments. A call to a wrapper becomes the call that is inside it."""
    call.arguments = _as_object(call.request.arguments)
    if call.name not in CALL_TOOLS or call.name not in call.view.builtins:
        return
    given = call.arguments or {}
    if not isinstance(name := given.get("name"), str):
        raise Refusal(f'{call.name} needs "name": the name of the tool to run.')
    # Gemini CLI adds a key of its own to every tool's schema.
    if stray := [key for key in given if key not in ("name", "arguments", "wait_for_previous")]:
        said = 'Not run. The tool\'s own arguments go inside "arguments", not beside it: {}.'
        keys, names = (one_line(", ".join(each)) for each in (stray, map(name_alone, stray[:20])))
        raise Refusal(said.format(keys), recorded=said.format(names))
    call.via, call.name = call.name, name if call.view.settings.exact_names else name.strip()
    call.arguments = _as_object(given.get("arguments")) or {}


def check_route(call: CallState) -> None:
    """Refuses a call that a client's rule or approval for this call tool was not meant for."""
    tool, view, via = call.tool, call.view, call.via
    if not call.relies_on_route:
        return
    route = view.call_tool_for(tool)
    if view.settings.exact_names and call.name != tool.public:
        # The client may have a rule on the name, which an alias would get past.
        how = "" if route in (via, CALL_READ_ONLY_TOOL) else f" Run it with {route}."
        raise Refusal(f"Not run: {via} takes only a tool's exact name, here {tool.public}.{how}")
    if route == CALL_DESTRUCTIVE_TOOL and via != route:
        listed = "by its own name, or " if tool.public in view.upfront else ""
        raise Refusal(
            f"{tool.public} is destructive, so {via} did not run it. Run it {listed}with {route}."
        )
    if via == CALL_DESTRUCTIVE_TOOL and via != route:
        raise Refusal(f"{tool.public} is not destructive, so {via} did not run it. Use {route}.")
    if via == CALL_READ_ONLY_TOOL and not view.is_read_only(tool):
        raise Refusal(f"{tool.public} is not trusted to be read-only. Run it with {CALL_TOOL}.")


def _as_object(arguments: Any) -> Json | None:
    if isinstance(arguments, str):
        try:
            arguments = LENIENT.decode(arguments or "{}")
        except (ValueError, RecursionError) as error:
            raise Refusal(
                f'"arguments" must be a JSON object, and is not valid JSON: {error}.'
            ) from None
    if arguments is None or isinstance(arguments, dict):
        return arguments
    raise Refusal('"arguments" must be a JSON object.')
