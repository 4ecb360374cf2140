"""`call_tool` and `call_read_only_tool`: wrappers around a call to a tool that is not listed."""

import json
from typing import Any

from toolsearch.catalog.names import CALL_READ_ONLY_TOOL, CALL_TOOL
from toolsearch.catalog.text import one_line
from toolsearch.protocol.messages import Json
from toolsearch.proxy.builtins.builtin import Builtin
from toolsearch.proxy.call import CallState, Refusal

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
_CALL: Json = {
    "name": CALL_TOOL,
    "description": "Run a deferred tool by its full name. Get its arguments from search_tools.",
    "inputSchema": _SCHEMA,
    "annotations": {"readOnlyHint": False, "destructiveHint": True, "openWorldHint": True},
}
_CALL_READ_ONLY: Json = {
    "name": CALL_READ_ONLY_TOOL,
    "description": "As call_tool, for hits whose callWith names this tool. It runs no others.",
    "inputSchema": _SCHEMA,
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


def unwrap(call: CallState) -> None:
    """Reads a call's arguments. A call to a wrapper becomes the call that is inside it."""
    call.arguments = _as_object(call.request.arguments)
    if call.name not in (CALL_TOOL, CALL_READ_ONLY_TOOL) or call.name not in call.view.builtins:
        return
    given = call.arguments or {}
    if not isinstance(name := given.get("name"), str):
        raise Refusal(f'{call.name} needs "name": the name of the tool to run.')
    # Gemini CLI adds a key of its own to every tool's schema.
    if stray := [key for key in given if key not in ("name", "arguments", "wait_for_previous")]:
        keys = one_line(", ".join(stray))
        raise Refusal(
            f'Not run. The tool\'s own arguments go inside "arguments", not beside it: {keys}.'
        )
    call.via, call.name = call.name, name if call.view.settings.exact_names else name.strip()
    call.arguments = _as_object(given.get("arguments")) or {}


def _as_object(arguments: Any) -> Json | None:
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments or "{}")
        except (ValueError, RecursionError) as error:
            raise Refusal(
                f'"arguments" must be a JSON object, and is not valid JSON: {error}.'
            ) from None
    if arguments is None or isinstance(arguments, dict):
        return arguments
    raise Refusal('"arguments" must be a JSON object.')
