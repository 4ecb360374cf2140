"""Which tools may answer to a name, in any case. The caller checks each one that is found.

Names are kept as a string, with a hash of each as one character. That takes a twentieth of a
dictionary's memory, and the strings of a thousand servers are soon joined, and searched as one.
"""

import sys
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate


class Aliases:
    """One server's."""

    def __init__(self, names: Sequence[str], others: Sequence[int]) -> None:
        """`names` has one for each tool, and then one for each position in `others`."""
        self.hashes = _hashes(names)
        self._tools, self._others = len(names) - len(others), others

    def find(self, name: str) -> Iterator[int]:
        return map(self.position, _places(self.hashes, name))

    def position(self, place: int) -> int:
        return place if place < self._tools else self._others[place - self._tools]


class JoinedAliases:
    """Several servers', each with the position of its first tool."""

    def __init__(self, parts: Sequence[tuple[int, Aliases]]) -> None:
        self._parts, self._hashes = parts, "".join(own.hashes for _, own in parts)
        self._starts = [0, *accumulate(len(own.hashes) for _, own in parts)]

    def find(self, name: str) -> Iterator[int]:
        for place in _places(self._hashes, name):
            part = bisect_right(self._starts, place) - 1
            first, own = self._parts[part]
            yield first + own.position(place - self._starts[part])


def _hashes(names: Sequence[str]) -> str:
    return "".join([chr(hash(name.lower()) % sys.maxunicode) for name in names])


def _places(hashes: str, name: str) -> Iterator[int]:
    wanted, at = _hashes([name]), -1
    while (at := hashes.find(wanted, at + 1)) >= 0:
        yield at
