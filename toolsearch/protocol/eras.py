"""What differs between the legacy and the modern era, and the translation between them."""

import secrets
from typing import Any

from toolsearch.protocol.messages import (
    INVALID_PARAMS,
    RESOURCE_NOT_FOUND,
    UNSUPPORTED_VERSION,
    Json,
    RpcError,
    object_at,
)
from toolsearch.version import VERSION

MODERN = "2026-07-28"
LEGACY = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
OURSELVES = {"name": "toolsearch", "version": VERSION}

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_KEY = "io.modelcontextprotocol/clientInfo"
LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
SERVER_KEY = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"
ENVELOPE = frozenset({VERSION_KEY, CAPABILITIES_KEY, CLIENT_KEY, LOG_LEVEL_KEY})
APPS = "io.modelcontextprotocol/ui"
APPS_DECLARED = {APPS: {"mimeTypes": ["text/html;profile=mcp-app"]}}

LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
SERVER_REQUESTS = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}
"""What a server may ask a client, with the capability that each needs."""
EVERY_QUESTION: Json = {
    "elicitation": {"form": {}, "url": {}},
    "sampling": {"tools": {}},
    "roots": {"listChanged": True},
}
"""The capabilities that a legacy server is told, if it serves clients that differ."""
MAY_ASK = frozenset({"tools/call", "prompts/get", "resources/read"})
"""The requests during which a modern client can be asked something."""
LISTS = ("tools", "prompts", "resources")
_CACHEABLE = frozenset(
    {"server/discover", "resources/read", "resources/templates/list", *(f"{k}/list" for k in LISTS)}
)
_MODERN_FIELDS = ("resultType", "ttlMs", "cacheScope")


def bridged(capabilities: Json) -> Json:
    """The part of a client's capabilities that the proxy can carry to it."""
    kept = {k: v for k in SERVER_REQUESTS.values() if isinstance(v := capabilities.get(k), dict)}
    if shows_apps(capabilities):
        kept["extensions"] = {APPS: capabilities["extensions"][APPS]}
    return kept


def shows_apps(capabilities: Json) -> bool:
    return isinstance(object_at(capabilities, "extensions").get(APPS), dict)


def can_answer(capabilities: Json, method: str, params: Json) -> bool:
    declared = capabilities.get(SERVER_REQUESTS.get(method, ""))
    if not isinstance(declared, dict):
        return False
    if method == "elicitation/create":
        # An empty object dates from before URL mode, and means forms.
        return str(params.get("mode", "form")) in (declared.keys() & {"form", "url"} or {"form"})
    return not params.get("tools") or "tools" in declared


def check_envelope(meta: Json) -> None:
    """Raises unless a modern request's `_meta` is sound."""
    version = meta.get(VERSION_KEY)
    if not isinstance(version, str) or not isinstance(meta.get(CAPABILITIES_KEY), dict):
        raise RpcError(INVALID_PARAMS, f"params._meta needs {VERSION_KEY} and {CAPABILITIES_KEY}.")
    if version != MODERN:
        data = {"supported": [MODERN], "requested": version}
        raise RpcError(UNSUPPORTED_VERSION, "Unsupported protocol version", data)
    if meta.get(LOG_LEVEL_KEY) not in (None, *LOG_LEVELS):
        raise RpcError(INVALID_PARAMS, f"{LOG_LEVEL_KEY} must be one of {', '.join(LOG_LEVELS)}.")


def refuse_request_state(params: Json) -> None:
    """For a request that is about to be started afresh: a retry would run its tool again."""
    if params.get("requestState") is not None:
        raise RpcError(INVALID_PARAMS, "This requestState has expired, or was given elsewhere.")


def result_for(modern: bool, method: str, result: Json) -> Json:
    """A result of either era, as a client of the given era expects it."""
    meta = object_at(result, "_meta")
    complete = result.get("resultType", "complete") == "complete"
    if complete and method == "tools/call" and result.get("content") is None:
        result = {**result, "content": []}
    if modern:
        result = {"resultType": "complete", **result, "_meta": {**meta, SERVER_KEY: OURSELVES}}
        if complete and method in _CACHEABLE:
            # What a client sees depends on its profile, so nothing may be cached for others.
            result = {"ttlMs": 0, **result, "cacheScope": "private"}
        return result
    result = {key: value for key, value in result.items() if key not in _MODERN_FIELDS}
    if SERVER_KEY in meta:
        result["_meta"] = {key: value for key, value in meta.items() if key != SERVER_KEY}
        if not result["_meta"]:
            del result["_meta"]
    if not isinstance(structured := result.get("structuredContent", {}), dict):
        del result["structuredContent"]
        if structured is not None:
            result["structuredContent"] = {"result": structured}
    return result


def content_for(version: str, method: str, result: Json) -> Json:
    """A result whose content blocks are all of kinds that this legacy revision has."""
    if version >= "2025-06-18":
        return result
    if method == "tools/call" and isinstance(blocks := result.get("content"), list):
        return {**result, "content": [_block_for(version, block) for block in blocks]}
    if method == "prompts/get" and isinstance(messages := result.get("messages"), list):
        messages = [
            {**it, "content": _block_for(version, it["content"])}
            if object_at(it, "content")
            else it
            for it in messages
        ]
        return {**result, "messages": messages}
    return result


def _block_for(version: str, block: Any) -> Any:
    kind = block.get("type") if isinstance(block, dict) else None
    if kind == "resource_link":
        said = (block.get(key) for key in ("uri", "name", "mimeType", "description"))
        stand_in: Json = {
            "type": "text",
            "text": "Resource: " + "\n".join(map(str, filter(None, said))),
        }
    elif kind == "audio" and version < "2025-03-26":
        sound = {"mimeType": block.get("mimeType"), "blob": block.get("data")}
        stand_in = {"type": "resource", "resource": {"uri": "toolsearch://audio", **sound}}
    else:
        return block
    return stand_in | {key: block[key] for key in block.keys() & {"annotations"}}


def error_for(modern: bool, error: RpcError) -> RpcError:
    if modern and error.code == RESOURCE_NOT_FOUND:
        return RpcError(INVALID_PARAMS, error.message, error.data)
    return error


def tool_for(modern: bool, definition: Json) -> Json:
    """Legacy revisions allow only an object as a tool's output, and `result_for` wraps others."""
    if modern or definition.get("outputSchema", {"type": "object"}).get("type") == "object":
        return definition
    return {key: value for key, value in definition.items() if key != "outputSchema"}


def server_request_for(modern: bool, method: str, params: Json) -> Json:
    """A server's request as a client of the given era expects it."""
    if method != "elicitation/create" or params.get("mode") != "url":
        return params
    if modern:
        return {key: value for key, value in params.items() if key != "elicitationId"}
    return {"elicitationId": secrets.token_hex(16), **params}


def is_wanted(level: object, wanted: str) -> bool:
    return level not in LOG_LEVELS or LOG_LEVELS.index(str(level)) >= LOG_LEVELS.index(wanted)
