"""The queries of `bench`: read from a file or made from the tools, searched for, and scored."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolsearch.catalog.names.public import SEARCH_TOOLS, unaltered_name
from toolsearch.catalog.text import one_line, summary
from toolsearch.catalog.tool import Tool
from toolsearch.config.text import blank_comments, read_text
from toolsearch.deferral.answer import names_by_row
from toolsearch.deferral.view import View
from toolsearch.errors import ConfigError
from toolsearch.proxy.builtins.search_arguments import MAX_QUERY_CHARACTERS
from toolsearch.report.probe import Probe

SAMPLE_SIZE = 40
WARM_UP_QUERY = "what can be done here"
_EXAMPLE = '{"query": "show recent commits", "relevant": ["git__git_log"]}'
_BETWEEN_ROWS = re.compile(r"[\s,]*")


@dataclass(frozen=True)
class Label:
    """A tool that the user's file names as a right answer."""

    name: str
    server: str | None = None

    def __str__(self) -> str:
        return unaltered_name(self.server or "", self.name)

    def tools(self, view: View) -> Sequence[Tool]:
        """The tools that it means. A name alone is read as `call_tool` reads it."""
        if self.server is None:
            return view.candidates(self.name)
        servers = [server.name for server in view.servers_named(self.server)]
        return [tool for tool in view.candidates(self.name) if tool.server in servers]


@dataclass(frozen=True)
class Query:
    """One search to run. Any of `relevant` is a right answer; with none, it is only timed."""

    text: str
    relevant: tuple[Label, ...] = ()
    line: int = 0


@dataclass(frozen=True)
class Answer:
    """What one search returned: each row's names, best first. The first `whole` had a schema."""

    seconds: float
    text: str
    rows: Sequence[Sequence[str]]
    whole: int

    @property
    def hits(self) -> list[str]:
        return [name for row in self.rows for name in row]


@dataclass(frozen=True)
class Score:
    """How many labelled queries had a right tool first, in five, at all, and with its schema."""

    queries: int
    first: int
    in_five: int
    found: int
    whole: int
    misses: Sequence[tuple[Query, Answer]]
    unknown_labels: Sequence[str]


def read_queries(path: Path) -> list[Query]:
    """From JSON Lines or one JSON array. Raises `ConfigError`."""
    queries = [_query(row, path, line) for line, row in _rows(path)]
    if not queries:
        raise ConfigError(f"{path}: there is no query in it. Write one a line, as in {_EXAMPLE}.")
    return queries


def sample_queries(tools: Sequence[Tool]) -> list[Query]:
    """The opening words of tools from all over the catalog. They show time and size only."""
    count = min(len(tools), SAMPLE_SIZE)
    chosen = [tools[number * len(tools) // count] for number in range(count)]
    # Words only, so that nothing in a description is read as `select:` or `+word`.
    texts = (" ".join(re.findall(r"\w+", summary(t.description))) or t.public for t in chosen)
    return [Query(text) for text in dict.fromkeys(texts)]


def search(proxy: Probe, query: str) -> Answer:
    reply = proxy.call(SEARCH_TOOLS, {"query": query})
    answer = json.loads(reply.text)
    return Answer(reply.seconds, reply.text, names_by_row(answer), len(answer["tools"]))


def score(queries: Sequence[Query], answers: Sequence[Answer], view: View) -> Score | None:
    first = in_five = found = whole = 0
    misses = []
    for query, answer in zip(queries, answers, strict=True):
        right = {tool.public for label in query.relevant for tool in label.tools(view)}
        rank = next((at for at, row in enumerate(answer.rows) if right.intersection(row)), None)
        if rank is not None:
            first, found, whole = first + (rank == 0), found + 1, whole + (rank < answer.whole)
            in_five += rank < 5
        elif query.relevant:
            misses.append((query, answer))
    if not found and not misses:
        return None
    unknown = [
        f"line {query.line}: {one_line(str(label))}"
        for query in queries
        for label in query.relevant
        if not label.tools(view)
    ]
    return Score(found + len(misses), first, in_five, found, whole, misses, unknown)


def _rows(path: Path) -> Iterator[tuple[int, Any]]:
    """Each value and its line, however the values are laid out."""
    text = blank_comments(read_text(path)).rstrip()
    if text.lstrip().startswith("[") and text.endswith("]"):
        text = text.replace("[", " ", 1)[:-1]
    decoder, at, line = json.JSONDecoder(), 0, 1
    while (gap := _BETWEEN_ROWS.match(text, at)) and (start := gap.end()) < len(text):
        line += text.count("\n", at, start)
        try:
            row, at = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            raise ConfigError(
                f"{path}, line {line}: not valid JSON. Write one query a line, as in {_EXAMPLE}."
            ) from None
        yield line, row
        line += text.count("\n", start, at)


def _query(row: Any, path: Path, line: int) -> Query:
    def fault(cause: str) -> ConfigError:
        return ConfigError(f"{path}, line {line}: {cause}, as in {_EXAMPLE}.")

    text = row.get("query") if isinstance(row, dict) else None
    if not isinstance(text, str) or not text.strip():
        raise fault('each row needs a "query" that is text')
    if len(text) > MAX_QUERY_CHARACTERS:
        raise fault(f"a query has at most {MAX_QUERY_CHARACTERS:,} characters")
    # Required, or a misspelt key would silently take its query out of the score.
    if (relevant := row.get("relevant")) is None:
        raise fault('each row needs "relevant", the right tools ([] if there is none)')
    labels = [_label(item) for item in (relevant if isinstance(relevant, list) else [relevant])]
    if None in labels:
        raise fault('"relevant" holds tools\' names, or objects of "server" and "name"')
    return Query(text.strip(), tuple(filter(None, labels)), line)


def _label(item: Any) -> Label | None:
    name, server = (item.get("name"), item.get("server")) if type(item) is dict else (item, None)
    if isinstance(name, str) and name.strip() and isinstance(server, str | None):
        return Label(name.strip(), server)
    return None
