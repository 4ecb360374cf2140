"""A catalog's documents, in the pieces by which an index is updated."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Self

from toolsearch.catalog.chain import Chain, LazySequence
from toolsearch.index.documents import Document, parameter_text
from toolsearch.index.segments.derived import digest


@dataclass(frozen=True, eq=False)
class Section(LazySequence[Document]):
    """Consecutive tools of one server. Sections with the same key have the same documents."""

    key: str
    server: str
    names: Sequence[str]
    read: Callable[[int], Document]
    """Only building an index calls it: a search reads no document."""

    def __len__(self) -> int:
        return len(self.names)

    def _item(self, position: int) -> Document:
        return self.read(position)


class Documents(Chain[Document]):
    """All that a ranker ranks. No two of its sections have the same key."""

    def __init__(self, sections: Sequence[Section]) -> None:
        super().__init__(sections)
        self.sections = sections
        self._positions: dict[tuple[str, str], int | None] = {}

    @classmethod
    def of(cls, documents: Iterable[Document]) -> Self:
        sections: dict[str, Section] = {}
        for server, run in groupby(documents, lambda document: document.server):
            own = list(run)
            key = digest(str(text) for document in own for text in _texts(document))
            while key in sections:
                key = digest([key])
            sections[key] = Section(key, server, [each.name for each in own], own.__getitem__)
        return cls([*sections.values()])

    @cached_property
    def by_server(self) -> dict[str, list[tuple[int, Section]]]:
        """Each server's sections, with the position of their first tool."""
        found: dict[str, list[tuple[int, Section]]] = {}
        for start, section in zip(self.starts, self.sections, strict=False):
            found.setdefault(section.server, []).append((start, section))
        return found

    def names_at(self, positions: Iterable[int]) -> list[tuple[str, str]]:
        """Return the server and name of each tool."""
        places = ((self.sections[part], at) for part, at in map(self.locate, positions))
        return [(section.server, section.names[at]) for section, at in places]

    def position(self, server: str, name: str) -> int | None:
        """Return the position of one server's tool, if it is there."""
        if (server, name) not in self._positions:
            sections = self.by_server.get(server, ())
            found = (start + s.names.index(name) for start, s in sections if name in s.names)
            self._positions[server, name] = next(found, None)
        return self._positions[server, name]


def _texts(document: Document) -> tuple[object, ...]:
    about = (document.server, document.server_description)
    return (
        *about,
        document.name,
        document.title,
        document.description,
        parameter_text(document.schema),
    )
