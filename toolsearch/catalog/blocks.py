"""A server's tool definitions, compressed in blocks.

A block is the unit of change: it is saved, compared and indexed as one. Its outline says all that
a handshake needs to know of its tools, so a definition is unpacked only when it is asked for.
"""

import hashlib
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import Self

from msgspec import Raw, json, msgpack

from toolsearch.catalog.apps import interfaces_of
from toolsearch.catalog.chain import Chain, LazySequence
from toolsearch.catalog.hints import claims_read_only, is_destructive
from toolsearch.catalog.language import is_english
from toolsearch.catalog.names.public import is_valid_name
from toolsearch.catalog.text import BYTES_PER_TOKEN
from toolsearch.catalog.tool import (
    asks_to_be_loaded,
    definition_tokens,
    fingerprint,
    is_app_only,
)
from toolsearch.protocol.messages import Json, decode, encode
from toolsearch.protocol.numbers import write_number

# A block ends after a name whose hash is a multiple of the first, so that a tool which comes or
# goes moves no other block's bounds.
_USUAL_TOOLS, _MOST_TOOLS = 64, 128
_FRAME_TOOLS = 8
"""Definitions that are compressed, and so unpacked, together."""
_FRAMES = msgpack.Decoder(tuple[Raw, list[memoryview]])
_encode_sorted = json.Encoder(enc_hook=write_number, order="deterministic").encode

APP_ONLY, READ_ONLY, ASKS_TO_BE_LOADED, INVALID_NAME = "app", "readOnly", "load", "invalidName"
DESTRUCTIVE, HAS_INTERFACE, NOT_ENGLISH = "destructive", "interface", "notEnglish"
# Outlines are saved, and one that lacks a mark is marked anew. So a changed rule needs a new name.
_MARKS: dict[str, Callable[[Json], bool]] = {
    APP_ONLY: is_app_only,
    HAS_INTERFACE: lambda definition: bool(interfaces_of(definition)),
    READ_ONLY: claims_read_only,
    DESTRUCTIVE: is_destructive,
    ASKS_TO_BE_LOADED: asks_to_be_loaded,
    INVALID_NAME: lambda definition: not is_valid_name(definition["name"]),
    NOT_ENGLISH: lambda definition: not is_english(str(definition.get("description", ""))),
}


@dataclass(frozen=True, eq=False)
class Block(LazySequence[Json]):
    """Some consecutive definitions. `key` is their hash."""

    key: str
    names: Sequence[str]
    marks: Mapping[str, Sequence[int]]
    """For each mark, the positions of the tools that have it."""
    body: bytes = field(repr=False)
    """MessagePack: each definition's size without its name, and the compressed frames."""

    @classmethod
    def pack(cls, key: str, definitions: Sequence[Json]) -> Self:
        sizes = [int(definition_tokens({**d, "name": ""}) * BYTES_PER_TOKEN) for d in definitions]
        lines = [encode(definition) for definition in definitions]
        frames = [
            zlib.compress(b"\n".join(lines[start : start + _FRAME_TOOLS]))
            for start in range(0, len(lines), _FRAME_TOOLS)
        ]
        names = [definition["name"] for definition in definitions]
        return cls(key, names, _marks_of(definitions), msgpack.encode([sizes, frames]))

    def with_all_marks(self) -> Self:
        """The block itself, unless it was saved by a release that knew fewer marks."""
        return (
            self if _MARKS.keys() <= self.marks.keys() else replace(self, marks=_marks_of([*self]))
        )

    @cached_property
    def sizes(self) -> Sequence[int]:
        return array("I", msgpack.decode(self.body)[0])

    def __len__(self) -> int:
        return len(self.names)

    def _item(self, position: int) -> Json:
        frame, line = divmod(position, _FRAME_TOOLS)
        definition: Json = decode(_unpack(self, frame)[line])[0]
        return definition


def _marks_of(definitions: Sequence[Json]) -> dict[str, list[int]]:
    return {
        mark: [at for at, definition in enumerate(definitions) if applies(definition)]
        for mark, applies in _MARKS.items()
    }


@lru_cache(4)
def _unpack(block: Block, frame: int) -> list[bytes]:
    return zlib.decompress(_FRAMES.decode(block.body)[1][frame]).split(b"\n")


class Definitions(Chain[Json]):
    """All of one server's tool definitions, in its order."""

    def __init__(self, blocks: Sequence[Block] = ()) -> None:
        super().__init__(blocks)
        self.blocks = blocks
        self.keys = [block.key for block in blocks]

    @staticmethod
    def pack(definitions: Iterable[Json], previous: "Definitions | None" = None) -> "Definitions":
        """It reuses the blocks of the server's `previous` list.

        Where only the order differs, it keeps the previous order, to keep prompt caches warm.
        """
        listed, previous = list(definitions), previous or Definitions()
        by_name, names = {d["name"]: d for d in listed}, previous.names()
        if [*by_name] != names and by_name.keys() == set(names):
            reordered = _runs(by_name[name] for name in names)
            if [*map(_key, reordered)] == previous.keys:
                return previous
        known = dict(zip(previous.keys, previous.blocks, strict=True))
        keyed = ((_key(run), run) for run in _runs(listed))
        return Definitions([known.get(key) or Block.pack(key, run) for key, run in keyed])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Definitions) and self.keys == other.keys

    def __hash__(self) -> int:
        return hash(tuple(self.keys))

    def names(self) -> list[str]:
        return list(chain.from_iterable(block.names for block in self.blocks))

    def marked(self, mark: str) -> set[int]:
        """The positions of the tools that have a mark."""
        return {
            start + at
            for start, block in zip(self.starts, self.blocks, strict=False)
            for at in block.marks.get(mark, ())
        }

    @cached_property
    def has_an_app(self) -> bool:
        return bool(self.marked(HAS_INTERFACE) or self.marked(APP_ONLY))


def _key(run: list[Json]) -> str:
    try:
        return hashlib.sha256(_encode_sorted(run)).hexdigest()[:32]
    except UnicodeEncodeError:
        return fingerprint(run)


def _runs(definitions: Iterable[Json]) -> Iterator[list[Json]]:
    run: list[Json] = []
    for definition in definitions:
        run.append(definition)
        name = definition["name"].encode(errors="replace")
        if zlib.crc32(name) % _USUAL_TOOLS == 0 or len(run) == _MOST_TOOLS:
            yield run
            run = []
    if run:
        yield run
