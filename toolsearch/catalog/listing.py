"""What one server offers, as it said it."""

from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from toolsearch.catalog.blocks import Definitions
from toolsearch.protocol.messages import Json

ENTRY_KEYS = {"tools": "name", "prompts": "name", "resources": "uri", "templates": "uriTemplate"}
"""Each list of a listing, and the field that tells its entries apart."""


class Listing(Struct, frozen=True):
    """A server's tools, prompts, resources and instructions."""

    tools: Definitions = field(default_factory=Definitions)
    prompts: tuple[Json, ...] = ()
    resources: tuple[Json, ...] = ()
    templates: tuple[Json, ...] = ()
    instructions: str = ""
    capabilities: Json = field(default_factory=dict)
    legacy_only: bool = False
    """The server was asked in the modern era and did not follow, so it is not asked again."""
    portable: bool = False
    """The server's command named nothing in the folder where it was listed."""
    problems: tuple[str, ...] = ()
    """Entries that were repaired or left out."""

    def to_json(self) -> Json:
        """All but the tools."""
        return {name: getattr(self, name) for name in _BESIDE_TOOLS}

    @classmethod
    def from_json(cls, data: Json, tools: Definitions) -> "Listing":
        known = {name: data[name] for name in _BESIDE_TOOLS if name in data}
        values: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in known.items()
        }
        return cls(tools, **values)

    def offers_the_same(self, other: "Listing | None") -> bool:
        """Whatever era each was listed in."""
        offered = (*ENTRY_KEYS, "instructions")
        return other is not None and all(getattr(self, k) == getattr(other, k) for k in offered)

    def settled_on(self, previous: "Listing") -> "Listing":
        """With `previous`'s lists wherever only the order differs, to keep prompt caches warm."""
        same: dict[str, Any] = {
            kind: getattr(previous, kind)
            for kind, key in ENTRY_KEYS.items()
            if kind != "tools"  # `Definitions.pack` does the same for those.
            and _by(key, getattr(self, kind)) == _by(key, getattr(previous, kind))
        }
        return replace(self, **same)


_BESIDE_TOOLS = [name for name in Listing.__struct_fields__ if name != "tools"]


def _by(key: str, entries: tuple[Json, ...]) -> dict[str, Json]:
    return {entry[key]: entry for entry in entries}
