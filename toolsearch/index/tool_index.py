"""The public face of the index: the proxy's search, as a library."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from toolsearch.config.settings import EmbeddingSettings
from toolsearch.index.documents import Document
from toolsearch.index.embedders import EmbedderUnavailable, load_embedder
from toolsearch.index.query import parse_query, run_query
from toolsearch.index.ranker import Ranker

Tool = Mapping[str, Any]


@dataclass(frozen=True)
class Hit:
    """A tool that a search found.

    `name` is the server's own, and `tool` is the definition that was given to `build`. Scores
    order the hits of one search only. `weak` says that no tool fits the query well.
    """

    server: str
    name: str
    score: float
    weak: bool = False
    tool: Tool = field(default_factory=dict, repr=False, compare=False)


class ToolIndex:
    """Searches tool definitions. Immutable, and safe to share between threads."""

    def __init__(self, ranker: Ranker, tools: Sequence[Tool]) -> None:
        """Use `ToolIndex.build`."""
        self._ranker = ranker
        self._documents = ranker.documents
        self._tools = tools

    @classmethod
    def build(
        cls,
        servers: Mapping[str, Iterable[Tool]],
        *,
        descriptions: Mapping[str, str] | None = None,
        embedding: EmbeddingSettings | None = None,
    ) -> Self:
        """Index each server's tools, as `tools/list` gives them.

        `descriptions` holds a line about each server. If the default model cannot be had, a
        warning says so and search is by keyword, as in the proxy. A model that was asked for
        with `embedding` raises `EmbedderUnavailable` instead.
        """
        if not isinstance(servers, Mapping):
            raise TypeError(
                f"servers must map each server's name to its tools, not be a {_kind(servers)}. "
                'For one server, pass {"name": tools}.'
            )
        tools = [(server, tool) for server in servers for tool in _checked(server, servers[server])]
        about = descriptions or {}
        documents = [Document.from_tool(name, tool, about.get(name, "")) for name, tool in tools]
        ranker = Ranker.build(documents)
        try:
            if documents:
                ranker = ranker.with_vectors(load_embedder(embedding or EmbeddingSettings()))
        except EmbedderUnavailable as error:
            if embedding is not None:
                raise
            warnings.warn(f"Searching by keyword only. {error}", RuntimeWarning, stacklevel=2)
        return cls(ranker, [tool for _, tool in tools])

    def __len__(self) -> int:
        return len(self._documents)

    @property
    def semantic(self) -> bool:
        """Whether embeddings take part in the ranking, beside keywords."""
        return self._ranker.semantic

    def search(self, query: str, limit: int = 5, *, server: str | None = None) -> list[Hit]:
        """Return the best tools first, from one server if it is given.

        A query is plain language, a tool's name, `select:a,b` (which ignores `limit`), or has
        `+word` for a word that `server__name` must contain.
        """
        if not isinstance(query, str):
            raise TypeError(f"query must be a string, not a {_kind(query)}.")
        if not isinstance(limit, int):
            raise TypeError(f"limit must be a whole number, not a {_kind(limit)}.")
        if limit < 0:
            raise ValueError(f"limit must not be negative, and is {limit}.")
        if server is not None and server not in self._documents.by_server:
            raise ValueError(f"No tool in this index is from a server named {server!r}.")
        servers = () if server is None else [server]
        found = run_query(
            parse_query(query), self._ranker.names, self._ranker, limit, servers=servers
        )
        hits = found.hits if found.form == "selected" else found.hits[:limit]
        return [self._hit(position, score, found.weak) for position, score in hits]

    def _hit(self, position: int, score: float, weak: bool) -> Hit:
        document = self._documents[position]
        return Hit(document.server, document.name, score, weak, self._tools[position])


def _kind(value: object) -> str:
    return type(value).__name__


def _checked(server: object, tools: object) -> list[Tool]:
    if not isinstance(server, str):
        raise TypeError(f"A server's name must be a string, and {server!r} is not.")
    if isinstance(tools, str | Mapping) or not isinstance(tools, Iterable):
        raise TypeError(f"The tools of {server!r} must be a list, not a {_kind(tools)}.")
    by_name: dict[str, Tool] = {}
    for number, tool in enumerate(tools, 1):
        if not isinstance(tool, Mapping):
            raise TypeError(
                f"Tool {number} of {server!r} must be a dict, not a {_kind(tool)}. "
                "For an SDK object, pass tool.model_dump(by_alias=True)."
            )
        if not isinstance(name := tool.get("name"), str) or not name:
            raise ValueError(f'Tool {number} of {server!r} needs a "name" that is a string.')
        by_name.setdefault(name, tool)
    return list(by_name.values())
