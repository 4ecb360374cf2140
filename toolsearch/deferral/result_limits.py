"""How large a result may be before it is paged, and how large its pages are."""

import re

from msgspec import Struct

from toolsearch.catalog.text import BYTES_PER_TOKEN
from toolsearch.deferral.client_limits import ClientLimits
from toolsearch.protocol.messages import Json, object_at

_DEFAULT_BYTES = 25_000 * BYTES_PER_TOKEN
_PAGE_BYTES = 10_000 * BYTES_PER_TOKEN
_SIZE_KEY = "anthropic/maxResultSizeChars"
# Codex keeps 48,000 bytes for the models that it knows, and 12,000 for any other. It puts a few
# lines of its own before a result.
_CODEX_BYTES, _CODEX_FALLBACK_BYTES = 47_500, 11_500
_CODEX_MODELS = re.compile(r"gpt-(5\.5|(5\.6|6|6\.[1-3])-(astra|sol|terra|luna))")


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
