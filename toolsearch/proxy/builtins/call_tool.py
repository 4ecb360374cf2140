"""The call tools: wrappers around a call to a tool that is not listed.

A client approves a tool by its name, so there is one for each degree of risk.
"""

from toolsearch.catalog.names.public import (
    CALL_DESTRUCTIVE_TOOL,
    CALL_READ_ONLY_TOOL,
    CALL_TOOL,
)
from toolsearch.protocol.messages import Json
from toolsearch.proxy.calls.call import Builtin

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
BUILTINS = tuple(
    Builtin(name=name, describe=describe, via_call_tool=False)
    for name, describe in {
        CALL_TOOL: lambda view: _CALL if view.searchable else None,
        CALL_READ_ONLY_TOOL: lambda view: (
            _CALL_READ_ONLY if view.searchable and view.offers_read_only else None
        ),
        CALL_DESTRUCTIVE_TOOL: lambda view: _CALL_DESTRUCTIVE if view.offers_destructive else None,
    }.items()
)
