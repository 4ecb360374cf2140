"""What learning from use gains, and what it costs unused tools: `python -m bench.learning`."""

import argparse
import random
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from bench.data.sets import ToolKey, data_folder, has_set, load_documents, load_queries
from bench.harness.scoring import ROWS, Answer, RememberingEmbedder, ask, hit_rate
from toolsearch.config.settings import EmbeddingSettings
from toolsearch.index.embedders import load_embedder
from toolsearch.index.ranker import Ranker
from toolsearch.index.signals.memory import QueryMemory

SET = "metatool"
NEVER_USED_SHARE = 0.25


@dataclass(frozen=True)
class Change:
    """hit@1 on the same queries, without the memory and with it."""

    before: float
    after: float


def trial(
    ranker: Ranker, plain: Sequence[Answer], pairs: int, seed: int, wrong: float = 0
) -> tuple[Change, Change]:
    """Learn from `pairs` of the queries, and return the change on the rest.

    A quarter of the tools is kept out of the pairs. The first change is for the queries of the
    other tools, and the second for theirs. `plain` holds every query's answer with no memory.
    The share `wrong` of the pairs names a tool at random, as a stray call would.
    """
    chance = random.Random(seed)
    tools = [(document.server, document.name) for document in ranker.documents]
    never_used = set(chance.sample(tools, round(len(tools) * NEVER_USED_SHARE)))
    shuffled = chance.sample(plain, len(plain))
    used = [answer for answer in shuffled if never_used.isdisjoint(answer.query.relevant)]
    unused = [answer for answer in shuffled if answer.query.relevant <= never_used]
    others = [tool for tool in tools if tool not in never_used]
    learned = [
        (query.query, chance.choice(others) if number < wrong * pairs else min(query.relevant))
        for number, query in enumerate(answer.query for answer in used[:pairs])
    ]
    memory = _memory(ranker, learned)

    def change(answers: Sequence[Answer]) -> Change:
        again = ask(ranker, [answer.query for answer in answers], memory)
        return Change(hit_rate(answers, 1), hit_rate(again, 1))

    return change(used[pairs:]), change(unused)


def _memory(ranker: Ranker, pairs: Sequence[tuple[str, ToolKey]]) -> QueryMemory:
    """Each pair rests on one call, as those that the proxy learns do."""
    examples = (ranker.example(query, *tool) for query, tool in pairs)
    return QueryMemory([replace(example, tentative=True) for example in examples if example])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.learning", description=__doc__)
    parser.add_argument("--rows", choices=ROWS, default="odd", help="which queries of the set")
    parser.add_argument("--pairs", type=int, default=600, help="earlier searches and calls")
    parser.add_argument("--wrong", type=float, default=0, help="the share of wrong pairs")
    parser.add_argument("--seeds", type=int, default=10, help="trials, with seeds from 0")
    parser.add_argument("--model", help="an embedding model other than the default")
    options = parser.parse_args()
    if not has_set(SET):
        sys.exit(f"There is no {SET} in {data_folder()}. Run `python -m bench.fetch_sets`.")
    embedder = load_embedder(EmbeddingSettings(options.model), show_progress=True)
    ranker = Ranker.build(load_documents(SET)).with_vectors(RememberingEmbedder(embedder))
    plain = ask(ranker, load_queries(SET)[ROWS[options.rows]])
    trials = [
        trial(ranker, plain, options.pairs, seed, options.wrong) for seed in range(options.seeds)
    ]

    print("| queries for | hit@1 before | after | change | range over the seeds |")
    print("|---|---|---|---|---|")
    for title, changes in zip(
        ("used tools", "never-used tools"), zip(*trials, strict=True), strict=True
    ):
        gains = [change.after - change.before for change in changes]
        print(
            f"| {title} | {fmean(c.before for c in changes):.1f} "
            f"| {fmean(c.after for c in changes):.1f} | {fmean(gains):+.1f} "
            f"| {min(gains):+.1f} to {max(gains):+.1f} |"
        )


if __name__ == "__main__":
    main()
