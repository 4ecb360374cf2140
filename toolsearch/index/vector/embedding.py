"""From documents to vectors, embedding only the texts that no process has embedded before."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

import numpy as np

from toolsearch.index.arrays import Floats, unit
from toolsearch.index.documents import MAX_SERVER_CHARACTERS, Document, clean
from toolsearch.index.embedders import Embedder, EmbedderUnavailable
from toolsearch.index.segments.derived import digest
from toolsearch.index.weights import Weights
from toolsearch.index.words import spell_out

Progress = Callable[[int, int], None]
WeightedTexts = tuple[tuple[str, float], ...]

# What a kill can lose, and how long another process waits for the lock: about half a second.
BATCH_TOOLS = 32
# The opening of a description says what a tool is for; the rest is mostly how to call it.
MAX_DESCRIPTION_CHARACTERS = 1000
_SENTENCE_END = re.compile(r"(?<=[.!?])\s")


class VectorCache(Protocol):
    """Vectors that outlive the process, by model and text hash. No method raises."""

    def get_vectors(self, model: str, keys: Sequence[str]) -> dict[str, bytes]:
        """Return the vectors that are known."""

    def put_vectors(self, model: str, vectors: Mapping[str, bytes]) -> None:
        """Keep vectors, if that is possible."""

    def embedding_lock(self) -> AbstractContextManager[None]:
        """Keep other processes from embedding meanwhile."""


class _NoCache:
    """The `VectorCache` of an index that lives only in memory."""

    def get_vectors(self, model: str, keys: Sequence[str]) -> dict[str, bytes]:
        return {}

    def put_vectors(self, model: str, vectors: Mapping[str, bytes]) -> None:
        pass

    def embedding_lock(self) -> AbstractContextManager[None]:
        return nullcontext()


def embedding_texts(document: Document, weights: Weights) -> WeightedTexts:
    """Return the texts whose weighted sum is a tool's vector."""
    name = f"{spell_out(clean(document.server))}: {spell_out(clean(document.name))}"
    description = clean(document.description, MAX_DESCRIPTION_CHARACTERS) or clean(document.title)
    weighted = (
        (f"{name}. {description}", weights.whole),
        (name, weights.name),
        (description, weights.description),
        (first_sentence(description), weights.first_sentence),
        (clean(document.server_description, MAX_SERVER_CHARACTERS), weights.server_description),
    )
    return tuple((text, weight) for text, weight in weighted if text and weight)


def first_sentence(text: str) -> str:
    """Return the opening of a text that is on one line."""
    return _SENTENCE_END.split(text, maxsplit=1)[0]


def vector_key(tool: WeightedTexts) -> str:
    """Return the hash under which a tool's vector is kept."""
    return digest(f"{weight} {text}" for text, weight in tool)


def to_bytes(vector: Floats) -> bytes:
    """Return a vector's stored form: little-endian 16-bit floats."""
    return vector.astype("<f2").tobytes()


def from_bytes(stored: Sequence[bytes]) -> Floats:
    """Return stored vectors of one length as the rows of a matrix."""
    return np.frombuffer(b"".join(stored), "<f2").reshape(len(stored), -1).astype(np.float32)


def embed_tools(
    tools: Mapping[str, WeightedTexts],
    embedder: Embedder,
    cache: VectorCache | None,
    progress: Progress | None,
) -> tuple[dict[str, bytes], int]:
    """Return each tool's stored vector, by key, and how many of them had to be embedded."""
    cache = _NoCache() if cache is None else cache
    known = dict(cache.get_vectors(embedder.id, list(tools)))
    pending = [key for key in tools if key not in known]
    embedded = 0
    for start in range(0, len(pending), BATCH_TOOLS):
        if progress:
            progress(start, len(pending))
        batch = pending[start : start + BATCH_TOOLS]
        with cache.embedding_lock():
            known.update(cache.get_vectors(embedder.id, batch))
            if batch := [key for key in batch if key not in known]:
                vectors = _embed([tools[key] for key in batch], embedder)
                fresh = dict(zip(batch, map(to_bytes, vectors), strict=True))
                cache.put_vectors(embedder.id, fresh)
                known.update(fresh)
                embedded += len(batch)
    if progress and pending:
        progress(len(pending), len(pending))
    check_lengths(map(len, known.values()), embedder)
    return known, embedded


def check_lengths(lengths: Iterable[int], embedder: Embedder) -> None:
    """Raise unless all vectors are of one length."""
    if len(set(lengths)) > 1:
        raise EmbedderUnavailable(
            f"The vectors of {embedder.id} differ in length, so the model behind that name has "
            "changed. Give the new model's name in toolSearch.embedding.model."
        )


def _embed(tools: Sequence[WeightedTexts], embedder: Embedder) -> Floats:
    texts = list(dict.fromkeys(text for tool in tools for text, _ in tool))
    vectors = dict(zip(texts, embedder.embed_documents(texts), strict=True))
    return unit([sum(weight * vectors[text] for text, weight in tool) for tool in tools])
