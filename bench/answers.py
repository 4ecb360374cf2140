"""What search answers find and cost, through the real proxy: `python -m bench.answers`."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from msgspec.structs import replace

from bench.data.sets import (
    INVENTORIES,
    TASKS,
    Labelled,
    keys_of,
    load_queries,
    load_tools,
    read_rows,
)
from bench.harness.catalogs import catalogs_of, right_names
from bench.harness.stage import INDEXES, Stage, run
from bench.harness.tables import print_table
from toolsearch.catalog.names.public import SEARCH_TOOLS
from toolsearch.catalog.text import tokens
from toolsearch.config.settings import EmbeddingSettings
from toolsearch.deferral.answer import ONE_QUERY
from toolsearch.deferral.view import View
from toolsearch.index.embedders import load_embedder
from toolsearch.index.ranker import Ranker
from toolsearch.report.probe import Probe

_MARGINS = (1.0, 1.5, 2.0, 2.25, 2.5, 3.0)


@dataclass(frozen=True)
class Figures:
    """Percentages of searches that have a right tool for every step, and the mean tokens."""

    first: float
    in_five: float
    in_the_answer: float
    tokens: float


def load_searches() -> dict[str, list[list[Labelled]]]:
    """Return each set's searches. A search is a list of steps, and most have one."""
    requests = read_rows(TASKS.with_name("requests.jsonl"))

    def labelled(row: dict, key: str) -> Labelled:
        return Labelled("", row[key], keys_of(row["relevant"]))

    return {
        "requests": [[labelled(row, "query")] for row in requests],
        "keyword searches": [[labelled(row, "search")] for row in requests],
        "tasks": [[task] for task in load_queries(INVENTORIES)],
        "jobs": [
            [labelled(step, "query") for step in job["steps"]]
            for job in read_rows(TASKS.with_name("jobs.jsonl"))
        ],
    }


def measure(proxy: Probe, view: View, searches: Sequence[Sequence[Labelled]]) -> Figures:
    ranks, costs = [], []
    for steps in searches:
        texts = [step.query for step in steps]
        reply = proxy.call(SEARCH_TOOLS, {"queries": texts} if texts[1:] else {"query": texts[0]})
        answer = json.loads(reply.text)
        names = [hit["name"] for hit in (*answer["tools"], *answer["more"])]
        rights = [right_names(step, view) for step in steps]
        found = [[rank for rank, name in enumerate(names) if name in right] for right in rights]
        ranks.append(max(found)[0] if all(found) else None)
        costs.append(tokens(reply.text))

    def within(count: float) -> float:
        return 100 * fmean(rank is not None and rank < count for rank in ranks)

    return Figures(within(1), within(5), within(float("inf")), fmean(costs))


def stage_inventories(folder: Path) -> Stage:
    size = sum(map(len, load_tools(INVENTORIES).values()))
    stage = Stage.build(folder, f"{size}-0", next(catalogs_of(size)).servers)
    stage.make_index()
    return stage


def _report() -> None:
    stage, rows = stage_inventories(INDEXES / "tokens"), []
    view = stage.view()
    with stage.serve("auto") as proxy:
        proxy.open()
        for name, searches in load_searches().items():
            figures = measure(proxy, view, searches)
            ranks = [f"{figures.first:.1f}", f"{figures.in_five:.1f}"]
            rest = [f"{figures.in_the_answer:.1f}", f"{figures.tokens:,.0f}"]
            rows.append(
                [f"{len(searches)} {name}", *(["", ""] if name == "jobs" else ranks), *rest]
            )
    print_table(["", "first hit", "in five", "in the answer", "mean tokens"], rows)


def _tune() -> None:
    """Print what each margin finds, and in how many hits, on servers that training never saw."""
    from training.data import load_validation

    validation, rows = load_validation(), {margin: [margin] for margin in _MARGINS}
    ranker = Ranker.build(validation.documents).with_vectors(load_embedder(EmbeddingSettings()))
    keys = [(document.server, document.name) for document in ranker.documents]
    for queries in (validation.requests, validation.searches):
        rankings = [ranker.search(query.query, ONE_QUERY.most).hits for query in queries]
        for margin, row in rows.items():
            width = replace(ONE_QUERY, margin=margin)
            shown = [hits[: width.count([score for _, score in hits])] for hits in rankings]
            found = [
                any(keys[position] in query.relevant for position, _ in hits)
                for query, hits in zip(queries, shown, strict=True)
            ]
            row += [f"{100 * fmean(found):.1f}", f"{fmean(map(len, shown)):.1f}"]
    print_table(["margin", "requests, found", "hits", "searches, found", "hits"], rows.values())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.answers", description=__doc__)
    parser.add_argument("--tune", action="store_true", help="compare margins, on validation")
    (_tune if parser.parse_args().tune else _report)()


if __name__ == "__main__":
    run(main, [INVENTORIES])
