"""Search quality on every labelled set: `python -m bench.quality`."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from bench.data.sets import ROOT, Labelled, data_folder, has_set, load_documents, load_queries
from bench.harness.scoring import (
    LIMIT,
    ROWS,
    Answer,
    RememberingEmbedder,
    ask,
    false_alarm_rate,
    hit_rate,
    recall,
    weak_rate,
)
from toolsearch.config.settings import EmbeddingSettings
from toolsearch.index.documents import Document
from toolsearch.index.embedders import DEFAULT_MODEL, Embedder, EmbedderUnavailable, load_embedder
from toolsearch.index.ranker import Ranker
from toolsearch.index.segments.sections import Documents
from toolsearch.index.vector.semantic import SemanticIndex

# FAISS files are saved here, so that a second run embeds no tools.
INDEXES = ROOT / "indexes" / "quality"

# The model and the weights have seen even rows of these, so only the odd rows are a fair test.
PARTLY_TRAINED_ON = ("etom", "metatool")

# Answers queries over the set of the given name.
Search = Callable[[str, Sequence[Labelled]], list[Answer]]


@dataclass(frozen=True)
class Column:
    """One set of queries, and what is measured on their answers."""

    title: str
    set_name: str
    file: str
    measures: tuple[Callable[[Sequence[Answer]], float], ...]
    by_steps: bool = False


_HITS = (partial(hit_rate, count=1), partial(hit_rate, count=LIMIT))
RANKING = (
    Column("etom, hit@1 / hit@5", "etom", "queries.jsonl", _HITS),
    Column("etom multi, recall@5", "etom", "queries-multi.jsonl", (recall,)),
    Column("metatool, hit@1 / hit@5", "metatool", "queries.jsonl", _HITS),
    Column("livemcpbench, recall@5", "livemcpbench", "queries.jsonl", (recall,)),
    Column("livemcpbench by steps", "livemcpbench", "queries.jsonl", (recall,), by_steps=True),
    Column("tasks, hit@1 / hit@5", "inventories", "queries.jsonl", _HITS),
)
WEAK = (
    Column("etom, unanswerable", "etom", "unanswerable.jsonl", (weak_rate,)),
    Column("etom, first hit right", "etom", "queries.jsonl", (false_alarm_rate,)),
    Column("metatool, first hit right", "metatool", "queries.jsonl", (false_alarm_rate,)),
    Column("livemcpbench, first hit right", "livemcpbench", "queries.jsonl", (false_alarm_rate,)),
    Column("tasks, first hit right", "inventories", "queries.jsonl", (false_alarm_rate,)),
)


def our_search(embedder: Embedder | None, *, described: bool = False) -> Search:
    """Return the ranker of the proxy; with no embedder, as it is before the model has loaded."""

    @cache
    def ranker(name: str) -> Ranker:
        lexical = Ranker.build(load_documents(name, described=described))
        return lexical.with_vectors(embedder, folder=INDEXES / name) if embedder else lexical

    return lambda name, queries: ask(ranker(name), queries)


def dense_search(embedder: Embedder) -> Search:
    """Return the nearest vectors, with no other evidence."""

    def search(name: str, queries: Sequence[Labelled]) -> list[Answer]:
        documents = load_documents(name)
        index = SemanticIndex.build(Documents.of(documents), embedder, None, INDEXES / name).dense
        vectors = embedder.embed_queries([query.query for query in queries])
        return _answers(documents, queries, [list(index.nearest(v, LIMIT, None)) for v in vectors])

    return search


def fastmcp_search(python: Path) -> Search:
    """Return FastMCP's BM25, over tools named as it names those of mounted servers."""

    def search(name: str, queries: Sequence[Labelled]) -> list[Answer]:
        documents = load_documents(name)
        tools = [
            {"name": f"{d.server}_{d.name}", "description": d.description, "parameters": d.schema}
            for d in documents
        ]
        request = {"tools": tools, "queries": [query.query for query in queries], "limit": LIMIT}
        with tempfile.TemporaryDirectory() as home:
            output = subprocess.run(
                [python, "-I", Path(__file__).with_name("peers") / "fastmcp_ranker.py"],
                input=json.dumps(request).encode(),
                stdout=subprocess.PIPE,
                check=True,
                cwd=home,
                env={
                    "PATH": os.defpath,
                    "HOME": home,
                    "FASTMCP_CHECK_FOR_UPDATES": "off",
                    "FASTMCP_TELEMETRY_MODE": "off",
                },
            ).stdout
        return _answers(documents, queries, json.loads(output))

    return search


def each_step(search: Search) -> Search:
    """Return a search whose hits are those of each of a request's steps, searched alone."""

    def search_steps(name: str, queries: Sequence[Labelled]) -> list[Answer]:
        steps = [replace(query, query=step) for query in queries for step in query.steps]
        hits = defaultdict(list)
        for answer in search(name, steps):
            hits[answer.query.id] += answer.hits
        return [Answer(query, hits[query.id]) for query in queries]

    return search_steps


def _answers(
    documents: Sequence[Document], queries: Sequence[Labelled], found: Sequence[Sequence[int]]
) -> list[Answer]:
    return [
        Answer(query, [(documents[p].server, documents[p].name) for p in positions])
        for query, positions in zip(queries, found, strict=True)
    ]


def table(columns: Sequence[Column], searches: dict[str, Search], rows: slice) -> Iterator[str]:
    """Yield the lines of a Markdown table, each as soon as it is measured."""
    columns = [column for column in columns if has_set(column.set_name)]
    yield f"| ranker | {' | '.join(column.title for column in columns)} |"
    yield "|---" * (len(columns) + 1) + "|"
    for title, search in searches.items():
        cells = []
        for column in columns:
            queries = load_queries(column.set_name, column.file)
            if column.set_name in PARTLY_TRAINED_ON:
                queries = queries[rows]
            answers = (each_step(search) if column.by_steps else search)(column.set_name, queries)
            cells.append(" / ".join(f"{measure(answers):.1f}" for measure in column.measures))
        yield f"| {title} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.quality", description=__doc__)
    parser.add_argument("--rows", choices=ROWS, default="odd", help="of etom and metatool")
    parser.add_argument("--fastmcp", type=Path, metavar="PYTHON", help="a Python with fastmcp")
    parser.add_argument(
        "--model",
        action="append",
        default=[],
        help=f"also measure with this embedding model, such as {DEFAULT_MODEL}; repeatable",
    )
    options = parser.parse_args()
    if not any(has_set(column.set_name) for column in RANKING):
        sys.exit(f"There are no sets in {data_folder()}. Run `python -m bench.fetch_sets`.")
    if options.fastmcp and not options.fastmcp.is_file():
        parser.error(f"--fastmcp: {options.fastmcp} is not a Python interpreter")
    try:
        default, *others = (
            RememberingEmbedder(load_embedder(EmbeddingSettings(model), show_progress=True))
            for model in (None, *options.model)
        )
    except EmbedderUnavailable as error:
        sys.exit(str(error))

    ours = {"toolsearch": our_search(default), "BM25 alone": our_search(None)}
    for model, embedder in zip(options.model, others, strict=True):
        ours[f"toolsearch, {model.rpartition('/')[2]}"] = our_search(embedder)
    every = {
        **ours,
        "toolsearch, with server descriptions": our_search(default, described=True),
        "dense alone": dense_search(default),
    }
    if options.fastmcp:
        every["FastMCP"] = fastmcp_search(options.fastmcp.absolute())
    for heading, columns, searches in (("Found", RANKING, every), ("Flagged as weak", WEAK, ours)):
        print(f"\n{heading}, in percent, with the {options.rows} rows of etom and metatool:\n")
        for line in table(columns, searches, ROWS[options.rows]):
            print(line, flush=True)


if __name__ == "__main__":
    main()
