"""Remembers the shape of each tool's results, so that a model can write a script for them."""

import asyncio
import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from toolsearch.catalog.text import compact
from toolsearch.catalog.tool import Tool, fingerprint
from toolsearch.protocol.large import PIECE_BYTES, sample
from toolsearch.protocol.messages import Json
from toolsearch.protocol.unparsed import unparsed_bytes
from toolsearch.proxy.calls.call import CallState
from toolsearch.proxy.storage import Storage
from toolsearch.store.database import StoreError

_RESULTS_A_TOOL = 8
"""Later results would add little, and are not looked at."""
_MAX_TOOLS = 10_000
_LOAD_SECONDS = 1
_SAMPLED_ITEMS, _SAMPLED_KEYS = 20, 200
"""No fewer than `shape_of` looks at."""


@dataclass
class _Seen:
    """What this process has seen of one tool's results."""

    results: int = 0
    shape: Json = field(default_factory=dict)


class ResultShapes:
    """The shapes by identity, since even a key may be private, and by the tool's definition."""

    def __init__(self, storage: Storage) -> None:
        self._storage, self._store = storage, storage.store
        self._seen: LRUCache[tuple[str, str, str], tuple[Json, _Seen]] = LRUCache(_MAX_TOOLS)

    async def note(self, call: CallState) -> None:
        """While scripts are on, remembers the keys and types of a successful result."""
        identity, tool, result = call.session.identity, call.tool, call.result
        if (
            not call.view.settings.scripts
            or tool.builtin
            or call.outcome != "ok"
            or unparsed_bytes(result)
        ):
            return
        seen = self._of(identity, tool)
        if seen.results >= _RESULTS_A_TOOL:
            return
        seen.results += 1
        from toolsearch.scripts.shapes import merged, shape_of  # Only with scripts on.

        words = f"{tool.name} {tool.description} {compact(tool.raw.get('outputSchema'))}"
        new = await asyncio.to_thread(lambda: shape_of(_sample_of(result), words))
        if (shape := merged(seen.shape, new)) != seen.shape:
            seen.shape, key = shape, self._key(identity, tool)
            self._storage.save(
                key, lambda: self._store.save_shape(key, merged(self._store.shape(key), shape))
            )

    async def add_to(self, hits: Mapping[Tool, Json], identity: str) -> None:
        """Gives each search hit `returns`: what a script would get from it, if that is known."""
        from toolsearch.scripts.shapes import declared_shape, described, merged

        saved: dict[Tool, Json] = {}
        with contextlib.suppress(StoreError, TimeoutError):
            async with asyncio.timeout(_LOAD_SECONDS):
                saved = await self._storage.run(
                    lambda: {tool: self._store.shape(self._key(identity, tool)) for tool in hits}
                )
        for tool, hit in hits.items():
            shape = merged(saved.get(tool, {}), self._of(identity, tool).shape)
            if shape := shape or declared_shape(tool.raw.get("outputSchema", {})):
                hit["returns"] = described(shape)

    def _of(self, identity: str, tool: Tool) -> _Seen:
        key = (identity, tool.server, tool.name)
        if key not in self._seen or self._seen[key][0] != tool.raw:
            self._seen[key] = (tool.raw, _Seen())
        return self._seen[key][1]

    def _key(self, identity: str, tool: Tool) -> str:
        return self._store.digest([identity, tool.server, fingerprint(tool.raw)])


def _sample_of(result: Json) -> Any:
    """What a script would get, or of a long JSON text as much as shows its shape."""
    from toolsearch.scripts.values import text_in, value_of

    text = text_in(result) if result.get("structuredContent") is None else None
    if text is not None and len(text) > PIECE_BYTES:
        with contextlib.suppress(ValueError, RecursionError):
            return sample(text, _SAMPLED_ITEMS, _SAMPLED_KEYS)
    return value_of(result)
