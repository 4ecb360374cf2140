"""Tools that call themselves deprecated, and the tools that they point to."""

from collections.abc import Iterable, Mapping, Sequence

from toolsearch.index.segments.sections import Documents


class Deprecations:
    """The notices of one catalog, by position. Names are looked up when a search needs them."""

    def __init__(self, documents: Documents, notices: Mapping[int, Sequence[str]]) -> None:
        self._documents, self._notices = documents, notices

    def among(self, positions: Iterable[int]) -> dict[int, int | None]:
        """Return each of these that is deprecated, with its replacement if it names one."""
        return {at: self._last_in_line(at) for at in positions if at in self._notices}

    def _last_in_line(self, position: int) -> int | None:
        """Follow replacements that are deprecated in their turn."""
        seen, current = {position}, self._named_by(position)
        while current is not None and current in self._notices and current not in seen:
            if (following := self._named_by(current)) is None:
                break
            seen.add(current)
            current = following
        return None if current in seen else current

    def _named_by(self, position: int) -> int | None:
        [(server, _)] = self._documents.names_at([position])
        found = (self._documents.position(server, word) for word in self._notices[position])
        return next((each for each in found if each is not None), None)
