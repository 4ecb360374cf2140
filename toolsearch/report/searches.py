"""Runs searches through a proxy, and scores its answers."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from toolsearch.catalog.names import SEARCH_TOOLS
from toolsearch.deferral.view import View
from toolsearch.report.probe import Probe
from toolsearch.report.queries import Query, unknown_labels

WARM_UP_QUERY = "what can be done here"


@dataclass(frozen=True)
class Answer:
    seconds: float
    text: str
    hits: Sequence[str]
    """Public names, best first."""
    whole: int
    """How many of the hits came with their schema."""


@dataclass(frozen=True)
class Miss:
    query: Query
    hits: Sequence[str]


@dataclass(frozen=True)
class Score:
    """Of the queries that have labels, how many found a right tool."""

    queries: int
    first: int
    found: int
    whole: int
    """With its schema, so that no second search is needed."""
    misses: Sequence[Miss]
    unknown_labels: Sequence[str]


def search(proxy: Probe, query: str) -> Answer:
    reply = proxy.call(SEARCH_TOOLS, {"query": query})
    answer = json.loads(reply.text)
    hits = [hit["name"] for hit in (*answer["tools"], *answer["more"])]
    return Answer(reply.seconds, reply.text, hits, len(answer["tools"]))


def score(queries: Sequence[Query], answers: Sequence[Answer], view: View) -> Score | None:
    first = found = whole = 0
    misses = []
    for query, answer in zip(queries, answers, strict=True):
        right = {tool.public for label in query.relevant for tool in label.tools(view)}
        rank = next((at for at, name in enumerate(answer.hits) if name in right), None)
        if rank is not None:
            first, found, whole = first + (rank == 0), found + 1, whole + (rank < answer.whole)
        elif query.relevant:
            misses.append(Miss(query, answer.hits))
    if not found and not misses:
        return None
    return Score(found + len(misses), first, found, whole, misses, unknown_labels(queries, view))
