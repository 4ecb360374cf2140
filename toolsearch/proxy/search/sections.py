"""A view's tools as the index takes them: a section for each block."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

from toolsearch.catalog.blocks import Block
from toolsearch.catalog.tool import title_of
from toolsearch.deferral.server_view import ServerView
from toolsearch.deferral.view import View
from toolsearch.index.documents import Document
from toolsearch.index.segments.derived import digest
from toolsearch.index.segments.sections import Documents, Section
from toolsearch.protocol.messages import object_at

_made: WeakKeyDictionary[ServerView, list[Section]] = WeakKeyDictionary()


def documents_of(view: View) -> Documents:
    """In the order of `view.ordered`. No server's definition is unpacked."""
    sections: list[Section] = []
    for part in view.parts.values():
        if part not in _made:
            _made[part] = list(_sections(part))
        sections += _made[part]
    ours = (tool for group in view.tools.groups[len(view.parts) :] for tool in group)
    builtin = Documents.of(Document("", t.name, t.description, t.schema) for t in ours)
    return Documents([*sections, *builtin.sections])


def _sections(part: ServerView) -> Iterator[Section]:
    definitions, positions = part.tools.definitions, part.tools.positions
    for start, block in zip(definitions.starts, definitions.blocks, strict=False):
        own = positions[bisect_left(positions, start) : bisect_left(positions, start + len(block))]
        if own:
            chosen = range(len(block)) if len(own) == len(block) else [at - start for at in own]
            yield _section(part.settings.name, part.settings.description, block, chosen)


def _section(server: str, about: str, block: Block, chosen: Sequence[int]) -> Section:
    def read(position: int) -> Document:
        raw = block[chosen[position]]
        description, schema = str(raw.get("description", "")), object_at(raw, "inputSchema")
        return Document(server, raw["name"], description, schema, about, title_of(raw))

    names = block.names if len(chosen) == len(block) else [block.names[at] for at in chosen]
    return Section(digest([server, about, block.key, repr(chosen)]), server, names, read)
