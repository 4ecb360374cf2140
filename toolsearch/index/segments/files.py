"""A segment's file, which saves the next start from building that segment.

It holds the arrays one after another, a JSON table of contents, that table's length and a checksum.
"""

import io
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from toolsearch.index.segments import derived

Arrays = Mapping[str, NDArray[Any]]
_ALIGNMENT = 64
_LENGTH_BYTES = 8
_TOMBSTONE_COST = 1 / 8
"""Of a row that need not be indexed again."""


class SegmentFiles:
    """The files of one kind of segment. Only those with the same `recipe` can be used together."""

    def __init__(self, folder: Path, recipe: object, suffix: str) -> None:
        self._folder, self._suffix = folder, suffix
        self._prefix = f"{derived.digest([repr(recipe)])[:12]}-"

    def save(self, sizes: Mapping[str, int], arrays: Arrays) -> None:
        """Write a segment's file, if the folder allows it."""
        parts: list[bytes | memoryview] = []
        places, offset = {}, 0
        for name, array in arrays.items():
            places[name] = (offset, array.dtype.str, array.shape)
            parts += [array.reshape(-1).view(np.uint8).data, bytes(-array.nbytes % _ALIGNMENT)]
            offset += array.nbytes + len(parts[-1])
        table = json.dumps({"sections": sizes, "arrays": places}).encode()
        path = self._path(sizes)
        derived.write(path, *parts, table, len(table).to_bytes(_LENGTH_BYTES, "little"))

    def nearest(self, sizes: Mapping[str, int]) -> tuple[Mapping[str, int], Arrays] | None:
        """Return the sections and arrays of the file that has most of these sections."""

        def worth(path: Path) -> float:
            saved = tables[path]["sections"]
            live = sum(count for key, count in saved.items() if key in sizes)
            return float(live - _TOMBSTONE_COST * (sum(saved.values()) - live))

        with suppress(OSError):
            paths = [self._path(sizes)]
            if not paths[0].exists():
                paths = list(self._folder.glob(f"{self._prefix}*{self._suffix}"))
            tables = {path: table for path in paths if (table := _peek(path))}
            for path in sorted(tables, key=worth, reverse=True):
                if worth(path) > 0 and (segment := _read(path)):
                    return segment
        return None

    def _path(self, sizes: Mapping[str, int]) -> Path:
        return self._folder / f"{self._prefix}{derived.digest(sizes)}{self._suffix}"


def _peek(path: Path) -> dict[str, Any] | None:
    with suppress(OSError), path.open("rb") as file:
        return _table(file)
    return None


def _table(file: BinaryIO) -> dict[str, Any] | None:
    """The table is first read before the checksum is, so it may be anything."""
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        end = file.seek(-_LENGTH_BYTES - derived.CHECKSUM_BYTES, os.SEEK_END)
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        file.seek(end - min(length, end))
        table: dict[str, Any] = json.loads(file.read(min(length, end)))
        if all(isinstance(count, int) for count in table["sections"].values()):
            return table
    return None


def _read(path: Path) -> tuple[Mapping[str, int], Arrays] | None:
    """The file is copied, not mapped: a mapped file that is cut in place kills the process."""
    if (data := derived.read(path)) is None or (table := _table(io.BytesIO(data))) is None:
        return None
    with suppress(OSError):
        os.utime(path)  # The least recently used file is pruned first.
    return table["sections"], {
        name: np.ndarray(shape, kind, data, offset)
        for name, (offset, kind, shape) in table["arrays"].items()
    }
