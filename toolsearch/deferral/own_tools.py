"""The definitions of the proxy's own tools. Every byte here is sent on every turn."""

from toolsearch.catalog.names import CALL_READ_ONLY_TOOL, CALL_TOOL, READ_RESULT, SEARCH_TOOLS
from toolsearch.catalog.tool import ALWAYS_LOAD_KEY
from toolsearch.deferral.client_limits import ClientLimits
from toolsearch.deferral.name_list import split_names
from toolsearch.protocol.messages import Json, object_at

DEFAULT_HITS = 5
_SEARCH = (
    "Find deferred tools and get their schemas, then run one with call_tool. "
    "Search before saying that something cannot be done."
)
_QUERY = 'What you want to do, a tool name, or "select:a,b". "+word" must be in the name.'
_MORE_NAMES = "\nThe list goes on in the description of query."
_CALL_SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        # Without `additionalProperties`, some clients close the object to all keys.
        "arguments": {"type": "object", "additionalProperties": True},
    },
    "required": ["name"],
}
_LOCAL_READ = {"readOnlyHint": True, "openWorldHint": False}


def always_loaded(definition: Json) -> Json:
    """Marked so that a client with a tool search of its own does not defer it again."""
    return {**definition, "_meta": {**object_at(definition, "_meta"), ALWAYS_LOAD_KEY: True}}


def search_tools(names: str, limits: ClientLimits) -> Json:
    overflow = ""
    if limits.description is not None:
        room = limits.description - len(_SEARCH) - len(_MORE_NAMES) - 2
        names, overflow = split_names(names, room)
    description = _paragraphs(_SEARCH, names) + (_MORE_NAMES if overflow else "")
    return {
        "name": SEARCH_TOOLS,
        "description": description,
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": _paragraphs(_QUERY, overflow)},
                "limit": {"type": "integer", "default": DEFAULT_HITS},
                "server": {
                    "type": "string",
                    "description": "Only this server. With an empty query, lists its tools.",
                },
            },
            "required": ["query"],
        },
        "annotations": _LOCAL_READ,
    }


CALL: Json = {
    "name": CALL_TOOL,
    "description": "Run a deferred tool by its full name. Get its schema from search_tools first.",
    "inputSchema": _CALL_SCHEMA,
    "annotations": {"readOnlyHint": False, "destructiveHint": True, "openWorldHint": True},
}
CALL_READ_ONLY: Json = {
    "name": CALL_READ_ONLY_TOOL,
    "description": "As call_tool, for hits whose callWith names this tool. It runs no others.",
    "inputSchema": _CALL_SCHEMA,
    "annotations": {"readOnlyHint": True, "openWorldHint": True},
}
READ_MORE: Json = {
    "name": READ_RESULT,
    "description": "Read on in a large tool result that was cut, page by page, or search it.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "handle": {"type": "string", "description": "From the result that was cut."},
            "offset": {"type": "integer", "description": "Where to go on, in bytes.", "default": 0},
            "query": {"type": "string", "description": "Text to find instead; case is ignored."},
        },
        "required": ["handle"],
    },
    "annotations": _LOCAL_READ,
}


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
