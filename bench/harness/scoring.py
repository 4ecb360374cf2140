"""Scores rankings against labels. Shared by the quality and learning benchmarks and the CI gate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from bench.data.sets import Labelled, ToolKey
from toolsearch.index.arrays import Floats
from toolsearch.index.embedders import Embedder
from toolsearch.index.ranker import Ranker
from toolsearch.index.signals.memory import QueryMemory

LIMIT = 5
# Weights are chosen on the even rows, so the odd ones show whether they carry over.
ROWS = {"all": slice(None), "even": slice(0, None, 2), "odd": slice(1, None, 2)}


@dataclass(frozen=True)
class Answer:
    """The first hits for a query, and whether they were flagged as weak."""

    query: Labelled
    hits: Sequence[ToolKey]
    weak: bool = False

    def right_within(self, count: int) -> bool:
        """Tell whether one of the first `count` hits is labelled as relevant."""
        return not self.query.relevant.isdisjoint(self.hits[:count])


class RememberingEmbedder:
    """Embeds each query once, however many rankers are asked it."""

    def __init__(self, embedder: Embedder) -> None:
        self.id = embedder.id
        self.embed_documents = embedder.embed_documents
        self._embedder = embedder
        self._vectors: dict[str, Floats] = {}

    def embed_queries(self, texts: Sequence[str]) -> Floats:
        """Embed requests."""
        for text in texts:
            if text not in self._vectors:
                self._vectors[text] = self._embedder.embed_queries([text])[0]
        return np.array([self._vectors[text] for text in texts])


def ask(
    ranker: Ranker,
    queries: Sequence[Labelled],
    memory: QueryMemory | None = None,
    use: Mapping[str, int] | None = None,
) -> list[Answer]:
    """Search for each query."""
    answers = []
    for query in queries:
        ranking = ranker.search(query.query, LIMIT, memory=memory, use=use)
        found = [ranker.documents[position] for position, _ in ranking.hits]
        answers.append(Answer(query, [(tool.server, tool.name) for tool in found], ranking.weak))
    return answers


def hit_rate(answers: Sequence[Answer], count: int) -> float:
    """Return the percentage of queries with a relevant tool among the first `count` hits."""
    return 100 * fmean(answer.right_within(count) for answer in answers)


def recall(answers: Sequence[Answer]) -> float:
    """Return the mean percentage of a query's relevant tools that are among its hits."""
    return 100 * fmean(
        len(answer.query.relevant.intersection(answer.hits)) / len(answer.query.relevant)
        for answer in answers
    )


def weak_rate(answers: Sequence[Answer]) -> float:
    """Return the percentage of answers that were flagged as weak."""
    return 100 * fmean(answer.weak for answer in answers)


def false_alarm_rate(answers: Sequence[Answer]) -> float:
    """Return the percentage flagged as weak, of the answers whose first hit is right."""
    return weak_rate([answer for answer in answers if answer.right_within(1)])
