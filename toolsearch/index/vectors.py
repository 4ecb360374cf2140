"""From documents to vectors, embedding only the texts that no process has embedded before."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

import numpy as np

from toolsearch.index.arrays import Floats, unit
from toolsearch.index.derived import digest
from toolsearch.index.documents import Document, clean
from toolsearch.index.embedders import Embedder, EmbedderUnavailable
from toolsearch.index.words import spell_out

Progress = Callable[[int, int], None]
Views = tuple[str, str]

# What a kill can lose, and how long another process waits for the lock: about half a second.
BATCH_TOOLS = 32
# The opening of a description says what a tool is for; the rest is mostly how to call it.
MAX_VIEW_CHARACTERS = 1000
DESCRIPTION_WEIGHT = 0.6


class VectorCache(Protocol):
    """Vectors that outlive the process, by model and text hash. No method raises."""

    def get_vectors(self, model: str, keys: Sequence[str]) -> dict[str, bytes]:
        """Return the vectors that are known."""

    def put_vectors(self, model: str, vectors: Mapping[str, bytes]) -> None:
        """Keep vectors, if that is possible."""

    def embedding_lock(self) -> AbstractContextManager[None]:
        """Keep other processes from embedding meanwhile."""


class _NoCache:
    def get_vectors(self, model: str, keys: Sequence[str]) -> dict[str, bytes]:
        return {}

    def put_vectors(self, model: str, vectors: Mapping[str, bytes]) -> None:
        pass

    def embedding_lock(self) -> AbstractContextManager[None]:
        return nullcontext()


def views(document: Document) -> Views:
    """Return the two texts that stand for a tool: all of it, and its description alone."""
    name = spell_out(clean(document.name))
    description = clean(document.description, MAX_VIEW_CHARACTERS) or clean(document.title)
    whole = f"{clean(document.server)}: {name}. {description}"
    return whole, description or whole


def to_bytes(vector: Floats) -> bytes:
    """Return a vector's stored form: little-endian 16-bit floats."""
    return vector.astype("<f2").tobytes()


def from_bytes(stored: Sequence[bytes]) -> Floats:
    """Return stored vectors of one length as the rows of a matrix."""
    return np.frombuffer(b"".join(stored), "<f2").reshape(len(stored), -1).astype(np.float32)


def embed_tools(
    tools: Sequence[Views], embedder: Embedder, cache: VectorCache | None, progress: Progress | None
) -> tuple[list[bytes], int]:
    """Return each tool's stored vector, and the number of tools that had to be embedded."""
    cache = _NoCache() if cache is None else cache
    keys = [digest((str(DESCRIPTION_WEIGHT), *tool)) for tool in tools]
    known = dict(cache.get_vectors(embedder.id, keys))
    missing = {key: tool for key, tool in zip(keys, tools, strict=True) if key not in known}
    pending = list(missing)
    embedded = 0
    for start in range(0, len(pending), BATCH_TOOLS):
        if progress:
            progress(start, len(pending))
        batch = pending[start : start + BATCH_TOOLS]
        with cache.embedding_lock():
            known.update(cache.get_vectors(embedder.id, batch))
            if batch := [key for key in batch if key not in known]:
                vectors = _embed([missing[key] for key in batch], embedder)
                fresh = dict(zip(batch, map(to_bytes, vectors), strict=True))
                cache.put_vectors(embedder.id, fresh)
                known.update(fresh)
                embedded += len(batch)
    if progress and pending:
        progress(len(pending), len(pending))
    if len({len(vector) for vector in known.values()}) > 1:
        raise EmbedderUnavailable(
            f"The vectors of {embedder.id} differ in length, so the model behind that name has "
            "changed. Give the new model's name in toolSearch.embedding.model."
        )
    return [known[key] for key in keys], embedded


def _embed(tools: Sequence[Views], embedder: Embedder) -> Floats:
    vectors = embedder.embed_documents([text for tool in tools for text in tool])
    return unit(vectors[0::2] + DESCRIPTION_WEIGHT * vectors[1::2])
