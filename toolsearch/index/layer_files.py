"""A layer's file, which is mapped into memory, so that proxies share one copy.

It holds the arrays one after another, a JSON table of contents, that table's length and a checksum.
"""

import json
import mmap
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toolsearch.index import derived

Arrays = Mapping[str, NDArray[Any]]
_ALIGNMENT = 64
_LENGTH_BYTES = 8
_DEAD_ROW_COST = 1 / 8
"""Of a row that need not be indexed again."""


class LayerFiles:
    """The files of one kind of layer. Only those with the same `recipe` can be used together."""

    def __init__(self, folder: Path, recipe: object, suffix: str) -> None:
        self._folder, self._suffix = folder, suffix
        self._prefix = f"{derived.digest([repr(recipe)])[:12]}-"

    def save(self, sizes: Mapping[str, int], arrays: Arrays) -> Arrays | None:
        """Return the arrays as they are mapped from the new file, if that could be written."""
        parts: list[bytes | memoryview] = []
        places, offset = {}, 0
        for name, array in arrays.items():
            places[name] = (offset, array.dtype.str, array.shape)
            parts += [array.reshape(-1).view(np.uint8).data, bytes(-array.nbytes % _ALIGNMENT)]
            offset += array.nbytes + len(parts[-1])
        table = json.dumps({"sections": sizes, "arrays": places}).encode()
        path = self._path(sizes)
        derived.write(path, *parts, table, len(table).to_bytes(_LENGTH_BYTES, "little"))
        return _map(path)

    def nearest(self, sizes: Mapping[str, int]) -> tuple[Mapping[str, int], Arrays] | None:
        """Return the sections and arrays of the file that has most of these sections."""

        def worth(path: Path) -> float:
            saved = tables[path]["sections"]
            live = sum(count for key, count in saved.items() if key in sizes)
            return float(live - _DEAD_ROW_COST * (sum(saved.values()) - live))

        with suppress(OSError):
            paths = [self._path(sizes)]
            if not paths[0].exists():
                paths = list(self._folder.glob(f"{self._prefix}*{self._suffix}"))
            tables = {path: table for path in paths if (table := _table(path))}
            for path in sorted(tables, key=worth, reverse=True):
                if worth(path) > 0 and (arrays := _map(path)) is not None:
                    return tables[path]["sections"], arrays
        return None

    def _path(self, sizes: Mapping[str, int]) -> Path:
        return self._folder / f"{self._prefix}{derived.digest(sizes)}{self._suffix}"


def _table(path: Path) -> dict[str, Any] | None:
    """It is read before the checksum is, so it may be anything."""
    with (
        suppress(OSError, ValueError, TypeError, KeyError, AttributeError),
        path.open("rb") as file,
    ):
        end = file.seek(-_LENGTH_BYTES - derived.CHECKSUM_BYTES, os.SEEK_END)
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        file.seek(end - min(length, end))
        table: dict[str, Any] = json.loads(file.read(min(length, end)))
        if all(isinstance(count, int) for count in table["sections"].values()):
            return table
    return None


def _map(path: Path) -> Arrays | None:
    if not derived.is_intact(path) or (table := _table(path)) is None:
        return None
    derived.note_use(path)
    try:
        with path.open("rb") as file:
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError:
        return None
    return {
        name: np.ndarray(shape, kind, mapping, offset)
        for name, (offset, kind, shape) in table["arrays"].items()
    }
