"""Where clients cut what a server tells them, and so how large a result and its pages may be."""

import re
from typing import Literal

from msgspec import Struct

from toolsearch.catalog.text import BYTES_PER_TOKEN
from toolsearch.errors import ConfigError
from toolsearch.protocol.messages import Json, object_at

_DEFAULT_BYTES = 25_000 * BYTES_PER_TOKEN
_PAGE_BYTES = 10_000 * BYTES_PER_TOKEN
_SIZE_KEY = "anthropic/maxResultSizeChars"
# Codex keeps 48,000 bytes for the models that it knows, and 12,000 for any other. It puts a few
# lines of its own before a result.
_CODEX_BYTES, _CODEX_FALLBACK_BYTES = 47_500, 11_500
_CODEX_MODELS = re.compile(r"gpt-(5\.5|(5\.6|6|6\.[1-3])-(astra|sol|terra|luna))")


class ClientLimits(Struct, frozen=True):
    """The characters of two texts, and the number of tools, that a client takes. None for any."""

    description: int | None = None
    instructions: int | None = None
    tools: int | None = None
    large_results: Literal["spilled", "cut"] | None = None
    """Whether it is known to save a large result to a file, or to drop the middle."""
    kept_bytes: int | None = None
    """How much of a result it keeps, where that does not depend on the model."""
    apps: bool = False
    """It has declared that it draws Apps."""


NO_LIMITS = ClientLimits()
_SPILLS = ClientLimits(large_results="spilled")
# Claude Code cuts both at 4,096, and its older releases at 2,048. It keeps a parameter's
# description whole, so names go there. Codex drops a long one, so by default they do not.
_CLIENTS = {
    "claude-code": ClientLimits(description=2048, instructions=4096, large_results="spilled"),
    "vscode": ClientLimits(tools=128, large_results="spilled"),
    "codex": ClientLimits(large_results="cut"),
    **dict.fromkeys(("claude-desktop", "cursor", "gemini", "opencode", "copilot", "qwen"), _SPILLS),
    # Cline keeps 8,000 characters. Its copy of the rest is one line, and is read by line numbers.
    "cline": ClientLimits(large_results="cut", kept_bytes=7_500),
    **dict.fromkeys(("zed", "kiro"), NO_LIMITS),
    **dict.fromkeys(("windsurf", "antigravity"), ClientLimits(tools=100)),
}
_OWN_NAMES = {
    "vscode": ("Visual Studio Code", "Code - OSS"),
    "codex": ("codex-mcp-client",),
    "claude-desktop": ("claude-ai",),
    "cursor": ("cursor-vscode", "Cursor"),
    "gemini": ("gemini-cli",),
    "copilot": ("github-copilot-developer", "copilot-cli"),
    "qwen": ("qwen-cli", "qwen-code"),
    "cline": ("@cline/", "Cline"),
    "windsurf": ("windsurf", "Windsurf"),
    "antigravity": ("antigravity",),
}
"""How the name in `clientInfo` begins, where it is not ours for that client."""


def limits_of(client: str | None) -> ClientLimits:
    """For a name that the user gave."""
    if client is not None and client not in _CLIENTS:
        raise ConfigError(f'--client: "{client}" is not one of {", ".join(_CLIENTS)}.')
    return limits_for_self_declared(client)


def limits_for_self_declared(name: object) -> ClientLimits:
    """For the name in a client's own `clientInfo`, which may be anything."""
    known = (ours for ours, theirs in _OWN_NAMES.items() if str(name).startswith(theirs))
    return _CLIENTS.get(next(known, str(name)), NO_LIMITS)


class Limit(Struct, frozen=True):
    """Sizes are bytes of UTF-8."""

    whole: int
    """The largest result that is not paged."""
    page: int
    as_json: bool = False
    """The client counts the result as JSON, with its escapes and its links."""
    characters: int = 0
    """A result of up to this many characters is not paged either."""


def for_pages(max_tokens: int | None, client: ClientLimits, meta: Json) -> Limit:
    """For `read_result` and a script's answer. `meta` is the request's."""
    cuts = client.large_results == "cut"
    if max_tokens:
        return Limit(max_tokens * BYTES_PER_TOKEN, max_tokens * BYTES_PER_TOKEN, cuts)
    if not cuts:
        return Limit(_PAGE_BYTES, _PAGE_BYTES)
    model = str(object_at(meta, "x-codex-turn-metadata").get("model"))
    kept = _CODEX_BYTES if _CODEX_MODELS.fullmatch(model) else _CODEX_FALLBACK_BYTES
    kept = client.kept_bytes or kept
    return Limit(kept, min(kept, _PAGE_BYTES), as_json=True)


def for_call_tools(client: ClientLimits, meta: Json, definition: Json) -> Limit | None:
    """The default for a tool that is run through a call tool. None if it is never paged."""
    if client.large_results == "spilled":
        return None
    if client.large_results == "cut":  # Whatever the tool asks for, more would be lost.
        return for_pages(None, client, meta)
    asked = object_at(definition, "_meta").get(_SIZE_KEY)
    sound = isinstance(asked, int | float) and 0 < asked < 2**53
    return Limit(_DEFAULT_BYTES, _PAGE_BYTES, characters=int(asked or 0) if sound else 0)
