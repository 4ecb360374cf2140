"""Sequences whose items are made when they are asked for."""

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import TypeVar, overload

_T = TypeVar("_T")


class LazySequence(Sequence[_T]):
    """A subclass gives its length and one item."""

    @abstractmethod
    def _item(self, position: int) -> _T: ...

    @overload
    def __getitem__(self, index: int) -> _T: ...
    @overload
    def __getitem__(self, index: slice) -> list[_T]: ...
    def __getitem__(self, index: int | slice) -> _T | list[_T]:
        if isinstance(index, slice):
            return [self._item(position) for position in range(len(self))[index]]
        return self._item(index if 0 <= index < len(self) else range(len(self))[index])

    def __iter__(self) -> Iterator[_T]:
        return map(self._item, range(len(self)))


class Picked(LazySequence[_T]):
    """The items at some positions of another sequence."""

    def __init__(self, items: Sequence[_T], positions: Sequence[int]) -> None:
        self._items, self._positions = items, positions

    def __len__(self) -> int:
        return len(self._positions)

    def _item(self, position: int) -> _T:
        return self._items[self._positions[position]]


class Chain(LazySequence[_T]):
    """Several sequences, one after another. None of them is copied."""

    def __init__(self, parts: Sequence[Sequence[_T]]) -> None:
        self._parts = parts
        self.starts = [0, *accumulate(map(len, parts))]
        """The position of each part's first item, and last the length."""

    def __len__(self) -> int:
        return self.starts[-1]

    def __iter__(self) -> Iterator[_T]:
        return chain.from_iterable(self._parts)

    def locate(self, position: int) -> tuple[int, int]:
        """Which part has an item, and where in that part it is."""
        part = bisect_right(self.starts, position) - 1
        return part, position - self.starts[part]

    def _item(self, position: int) -> _T:
        part, at = self.locate(position)
        return self._parts[part][at]
