"""What search answers find and cost, through the real proxy: `python -m bench.answers`."""

import argparse
import json
import math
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
from toolsearch.deferral.answer import names_in
from toolsearch.deferral.view import View
from toolsearch.deferral.width import width_for
from toolsearch.index.embedders import load_embedder
from toolsearch.index.ranker import Ranker, Ranking
from toolsearch.proxy.builtins.search_arguments import MAX_HITS
from toolsearch.report.probe import Probe

OTHER_LANGUAGES = "searches in other languages"
_MARGINS = (2.5, 2.75, 3.0, 3.25, 3.5, 4.0)


@dataclass(frozen=True)
class Figures:
    """Percentages of searches that have a right tool for every step, and the mean tokens."""

    first: float
    in_five: float
    in_the_answer: float
    tokens: float
    most_tokens: float


@dataclass(frozen=True)
class Outcome:
    """One search. `rank` is that of the right tool, for the step that has it lowest."""

    rank: float
    tokens: float
    asks_for_english: bool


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
        OTHER_LANGUAGES: [
            [labelled(row, "query")] for row in read_rows(TASKS.with_name("languages.jsonl"))
        ],
    }


def search(proxy: Probe, view: View, steps: Sequence[Labelled]) -> Outcome:
    texts = [step.query for step in steps]
    reply = proxy.call(SEARCH_TOOLS, {"queries": texts} if texts[1:] else {"query": texts[0]})
    answer = json.loads(reply.text)
    ranks = {name: rank for rank, name in enumerate(names_in(answer))}
    rights = [right_names(step, view) for step in steps]
    rank = max(min(ranks.get(name, math.inf) for name in right) for right in rights)
    return Outcome(rank, tokens(reply.text), "search in English" in answer.get("note", ""))


def figures_of(outcomes: Sequence[Outcome]) -> Figures:
    def within(count: float) -> float:
        return 100 * fmean(outcome.rank < count for outcome in outcomes)

    costs = [outcome.tokens for outcome in outcomes]
    return Figures(within(1), within(5), within(math.inf), fmean(costs), max(costs))


def stage_inventories(folder: Path) -> Stage:
    size = sum(map(len, load_tools(INVENTORIES).values()))
    stage = Stage.build(folder, f"{size}-0", next(catalogs_of(size)).servers)
    stage.make_index()
    return stage


def _report() -> None:
    stage, rows = stage_inventories(INDEXES / "tokens"), []
    view, outcomes = stage.view(), {}
    with stage.serve("auto") as proxy:
        proxy.open()
        for name, searches in load_searches().items():
            outcomes[name] = [search(proxy, view, steps) for steps in searches]
    for name, own in outcomes.items():
        figures = figures_of(own)
        ranks = ["", ""] if name == "jobs" else [f"{figures.first:.1f}", f"{figures.in_five:.1f}"]
        costs = [f"{figures.tokens:,.0f}", f"{figures.most_tokens:,.0f}"]
        told = sum(outcome.asks_for_english for outcome in own)
        rows.append([f"{len(own)} {name}", *ranks, f"{figures.in_the_answer:.1f}", *costs, told])
    columns = ["first hit", "in five", "in the answer", "mean tokens", "most", "told: in English"]
    print_table(["", *columns], rows)
    if misses := [outcome for outcome in outcomes[OTHER_LANGUAGES] if outcome.rank > 0]:
        print(
            f"\nOf the {len(misses)} {OTHER_LANGUAGES} whose first hit is wrong, "
            f"{sum(miss.asks_for_english for miss in misses)} say to search in English. "
            f"They take {fmean(miss.tokens for miss in misses):.0f} tokens on average."
        )


def _shown(ranking: Ranking, margin: float) -> list[tuple[int, float]]:
    width = replace(width_for(weak=ranking.weak, lead=ranking.lead), margin=margin)
    return ranking.hits[: width.count([score for _, score in ranking.hits], ranking.lead)]


def _tune() -> None:
    """Print what each margin finds, and in how many hits, on servers that training never saw."""
    from training.data import load_validation

    validation, rows = load_validation(), {margin: [margin] for margin in _MARGINS}
    ranker = Ranker.build(validation.documents).with_vectors(load_embedder(EmbeddingSettings()))
    keys = [(document.server, document.name) for document in ranker.documents]
    for queries in (validation.requests, validation.searches):
        rankings = [ranker.search(query.query, MAX_HITS) for query in queries]
        for margin, row in rows.items():
            shown = [_shown(ranking, margin) for ranking in rankings]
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
