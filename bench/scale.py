"""Search time and memory at 120,000 tools, through the real proxy: `python -m bench.scale`.

The catalog is ten servers that each offer the same 12,000 real tools. Embedding them would take a
quarter of an hour, so their vectors are random. FAISS compares a query with every vector, so its
time does not depend on their values; the hits mean nothing.
"""

import argparse
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from bench import contenders
from bench.contenders import SERVER
from bench.sets import load_queries
from bench.speed import QUERIES
from bench.stage import SMITHERY, Stage, one_server, run
from bench.tables import hardware, megabytes, print_table
from bench.timing import (
    CALL,
    FIRST_LIST,
    FIRST_SEARCH,
    MEMORY,
    SEARCH,
    time_requests,
    time_starts,
)
from toolsearch.config.settings import EmbeddingSettings
from toolsearch.errors import ToolsearchError
from toolsearch.index.arrays import unit
from toolsearch.index.documents import Document
from toolsearch.index.embedders import load_embedder
from toolsearch.index.vectors import to_bytes, vector_key, views
from toolsearch.index.weights import TUNED
from toolsearch.report.sections import duration
from toolsearch.store.opening import open_store

_STARTS = 3


def plant_vectors(stage: Stage) -> None:
    """Save a random vector for each tool, where the proxy will take it for the model's."""
    tools = stage.view(start="all").tools.values()
    keys = [
        vector_key(views(Document.from_tool(tool.server, tool.raw, ""), TUNED)) for tool in tools
    ]
    embedder = load_embedder(EmbeddingSettings())
    shape = len(keys), embedder.embed_queries(["any text"]).shape[1]
    vectors = unit(np.random.default_rng(0).standard_normal(shape, dtype=np.float32))
    with closing(open_store(stage.index)) as store:
        store.save_vectors(embedder.id, dict(zip(keys, map(to_bytes, vectors), strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.scale", description=__doc__)
    parser.add_argument("--servers", type=int, default=10, help="how many (default 10)")
    parser.add_argument("--tools", type=int, default=12_000, help="on each (default 12,000)")
    options = parser.parse_args()
    if min(options.servers, options.tools) < 1:
        parser.error("--servers and --tools must be at least 1")

    tools = one_server(options.tools)
    names = [SERVER, *(f"copy{number}" for number in range(1, options.servers))]
    queries = [labelled.query for labelled in load_queries(*QUERIES)]
    tool = next(t["name"] for t in one_server(100) if not t["inputSchema"].get("required"))
    # Not under indexes/, where nothing should hold vectors that are not the model's.
    with tempfile.TemporaryDirectory() as folder:
        stage = Stage.build(Path(folder), "servers", {name: {"tools": tools} for name in names})
        plant_vectors(stage)
        if embedded := stage.make_index():
            raise ToolsearchError(f"The proxy missed {embedded:,} planted vectors. Fix their keys.")
        ours = contenders.toolsearch(f"{len(tools) * len(names):,}", stage)
        medians = time_starts([ours], _STARTS) | time_requests([ours], queries, tool)

    times = [duration(medians[m, ours.title]) for m in (FIRST_LIST, FIRST_SEARCH, SEARCH, CALL)]
    print(f"{hardware()}.\n")
    print_table(
        ["tools", "spawn to first `tools/list`", "to first search", "a search", "a call", "memory"],
        [[ours.title, *times, megabytes(medians[MEMORY, ours.title])]],
    )


if __name__ == "__main__":
    run(main, [SMITHERY, QUERIES[0]])
