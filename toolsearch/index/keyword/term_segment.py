"""A segment of the keyword index: which tool has which term how often, in each field.

It holds counts and no scores, since a score depends on the whole catalog.
"""

import hashlib
import json
from array import array
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toolsearch.catalog.language import is_english
from toolsearch.index.documents import MAX_SERVER_CHARACTERS, Document, clean, parameter_text
from toolsearch.index.keyword.notices import read_notice
from toolsearch.index.segments.files import Arrays
from toolsearch.index.segments.sections import Section
from toolsearch.index.segments.stack import Segment, Stack
from toolsearch.index.words import STEMMER_VERSION, terms

# Raise the number when the terms of a text, the notices or the arrays change.
RECIPE = (4, STEMMER_VERSION)
FIELDS = 5
NOT_ENGLISH_TERM = "<not English>"
"""No text has it. It is added to each description that is in another language."""
_MOST_REPEATS = 255


class TermSegment(Segment):
    """Postings, term by term. A term is known by its hash, so no vocabulary need be loaded."""

    def __init__(self, sizes: Mapping[str, int], arrays: Arrays) -> None:
        super().__init__(sizes, arrays)
        self.terms, self.starts = arrays["terms"], arrays["starts"]
        """The hashes in rising order, and where the postings of each begin."""
        self.rows = arrays["rows"]
        """Each posting's row."""
        self._patterns, self._pattern_of = arrays["patterns"], arrays["pattern_of"]
        self.name_terms, self.name_rows = arrays["name_terms"], arrays["name_rows"]
        """The postings of names once more, each with the place of its term in `terms`."""
        self.lengths = arrays["lengths"]
        """The number of terms of each row's fields."""
        self.notices: list[tuple[int, list[str]]] = json.loads(arrays["notices"].tobytes())
        """The row of each deprecated tool, and what `read_notice` gave for it."""

    def counts(self, postings: slice | NDArray[Any]) -> NDArray[np.uint8]:
        """Return how often each field has the term. Postings share a few thousand such patterns."""
        return self._patterns.take(self._pattern_of[postings], axis=0)

    def places(self, hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
        """Return where each term is in `terms`, or -1."""
        if not len(self.terms):
            return np.full(len(hashes), -1)
        found = np.minimum(self.terms.searchsorted(hashes), len(self.terms) - 1)
        return np.where(self.terms[found] == hashes, found, -1)


def hashes_of(words: Sequence[str]) -> NDArray[np.uint64]:
    digests = (hashlib.blake2b(word.encode(), digest_size=8).digest() for word in words)
    return np.frombuffer(b"".join(digests), "<u8")


def index_terms(sections: Sequence[Section]) -> Arrays:
    ids: dict[str, int] = {}
    found, lengths, notices = array("i"), array("i"), []
    for row, document in enumerate(chain.from_iterable(sections)):
        for field in _fields(document):
            own = [ids.setdefault(term, len(ids)) for term in field]
            found.extend(own)
            lengths.append(len(own))
        if (notice := read_notice(document)) is not None:
            notices.append((row, notice))
    # A cell is one field of one row, so sorted keys are the postings, field by field.
    cells = len(lengths)
    keys = np.array(found, np.int64) * cells + np.repeat(np.arange(cells), lengths)
    keys, repeats = np.unique(keys, return_counts=True)
    postings, places = np.unique(keys // FIELDS, return_inverse=True)
    counts = np.zeros((len(postings), FIELDS), np.uint8)
    counts[places, keys % FIELDS] = np.minimum(repeats, _MOST_REPEATS)
    term_ids, rows = np.divmod(postings, cells // FIELDS)
    by_row = np.array(lengths, np.int32).reshape(-1, FIELDS)
    return _arrays(hashes_of([*ids])[term_ids], rows, counts, by_row, notices)


def merge_terms(stack: Stack[TermSegment]) -> Arrays:
    parts, lengths = [], np.zeros((stack.size, FIELDS), np.int32)
    for number, (segment, positions) in enumerate(
        zip(stack.segments, stack.positions, strict=True)
    ):
        owners, hashes = positions[segment.rows], np.repeat(segment.terms, np.diff(segment.starts))
        live = owners >= 0
        parts.append((hashes[live], owners[live], segment.counts(live)))
        rows, places = stack.live_rows(number)
        lengths[places] = segment.lengths[rows]
    hashes, owners, counts = map(np.concatenate, zip(*parts, strict=True))
    return _arrays(hashes, owners, counts, lengths, sorted(notices_in(stack).items()))


def notices_in(stack: Stack[TermSegment]) -> dict[int, list[str]]:
    """Return the notices of the tools that are in the catalog, by position."""
    return {
        int(positions[row]): words
        for segment, positions in zip(stack.segments, stack.positions, strict=True)
        for row, words in segment.notices
        if positions[row] >= 0
    }


def _arrays(
    hashes: NDArray[Any],
    rows: NDArray[Any],
    counts: NDArray[np.uint8],
    lengths: NDArray[np.int32],
    notices: Sequence[tuple[int, list[str]]],
) -> Arrays:
    order = np.argsort(hashes, kind="stable")
    distinct, firsts = np.unique(hashes[order], return_index=True)
    rows, counts = rows[order].astype(np.int32), counts[order]
    in_name = np.flatnonzero(counts[:, 0])
    keys = np.ravel_multi_index(tuple(counts.T), (_MOST_REPEATS + 1,) * FIELDS)
    _, examples, pattern_of = np.unique(keys, return_index=True, return_inverse=True)
    return {
        "terms": distinct,
        "starts": np.append(firsts, len(rows)),
        "rows": rows,
        "patterns": counts[examples],
        "pattern_of": pattern_of.astype(np.min_scalar_type(len(examples))),
        "name_terms": (firsts.searchsorted(in_name, "right") - 1).astype(np.int32),
        "name_rows": rows[in_name],
        "lengths": lengths,
        "notices": np.frombuffer(json.dumps(notices).encode(), np.uint8),
    }


def _fields(document: Document) -> tuple[list[str], ...]:
    description = clean(document.description)
    language = [] if is_english(description) else [NOT_ENGLISH_TERM]
    return (
        terms(clean(document.name)),
        terms(clean(document.server)),
        terms(f"{clean(document.title)} {description}") + language,
        terms(parameter_text(document.schema)),
        terms(clean(document.server_description, MAX_SERVER_CHARACTERS)),
    )
