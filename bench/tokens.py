"""Tokens and tools found, upfront, deferred and with `alwaysLoad`: `python -m bench.tokens`."""

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from bench.data.sets import INVENTORIES
from bench.harness.catalogs import Catalog, catalogs_of, right_names
from bench.harness.chart import draw
from bench.harness.stage import INDEXES, SMITHERY, Stage, run
from bench.harness.tables import print_table
from toolsearch.catalog.text import compact, tokens
from toolsearch.deferral.view import View
from toolsearch.protocol.messages import Json
from toolsearch.report.costs import Conversation, Prices, Strategy, bill
from toolsearch.report.queries import search

SIZES = (10, 30, 100, 300, 623, 3000, 12_029)
UPFRONT, DEFERRED, PINNED = "upfront", "deferred", "alwaysLoad"
# What a programmer would keep at hand.
PINNED_SERVERS = ("filesystem", "git")

Count = Callable[[str], float]


@dataclass(frozen=True)
class Trial:
    """One task under one strategy."""

    resident: Sequence[str]
    """The texts that stand in every request."""
    answer: str
    """Of the search, if the right tool was not listed."""
    found: bool
    """A right tool was listed, or was among the hits of one search for the task's words."""
    named: bool
    """A right tool was listed, or its name was, so that the model can ask for it by name."""


# By size and strategy.
Results = dict[int, dict[str, list[Trial]]]


def try_catalog(folder: Path, name: str, catalog: Catalog) -> dict[str, list[Trial]]:
    """Run every task under each strategy, through a real proxy."""
    plain = Stage.build(folder, name, catalog.servers)
    plain.make_index()
    return {
        UPFRONT: _try(plain, "false", catalog),
        DEFERRED: _try(plain, "true", catalog),
        PINNED: _try(plain.always_loading(PINNED_SERVERS), "true", catalog),
    }


def _try(stage: Stage, mode: str, catalog: Catalog) -> list[Trial]:
    view, trials = stage.view(), []
    with stage.serve(mode) as proxy:
        tools, instructions = proxy.open()
        shown = ("name", "description", "inputSchema")
        resident = [compact({key: tool[key] for key in shown if key in tool}) for tool in tools]
        resident.append(instructions)
        listed = {tool["name"]: tool for tool in tools}
        for task in catalog.tasks:
            right = right_names(task, view)
            if right & listed.keys():
                trials.append(Trial(resident, "", found=True, named=True))
            else:
                answer = search(proxy, task.query)
                named = any(_is_named(view, name, listed["search_tools"]) for name in right)
                trials.append(Trial(resident, answer.text, bool(right & set(answer.hits)), named))
    return trials


def _is_named(view: View, public: str, search_tool: Json) -> bool:
    tool = view.tools[public]
    line = re.search(
        rf"^{re.escape(view.label(tool.server))}: .*", search_tool["description"], re.M
    )
    return bool(line) and tool.short_name in re.split(r"[,;]? ", line[0])


def resident_tokens(trials: Sequence[Trial], count: Count = tokens) -> float:
    """Return the mean over the tasks, which at a small size are spread over several catalogs."""
    each = {id(trial.resident): trial.resident for trial in trials}
    counted = {key: sum(map(count, texts)) for key, texts in each.items()}
    return fmean(counted[id(trial.resident)] for trial in trials)


def answer_tokens(trials: Sequence[Trial], count: Count = tokens) -> float:
    return fmean(count(trial.answer) for trial in trials if trial.answer)


def found_rate(trials: Sequence[Trial]) -> float:
    return 100 * fmean(trial.found for trial in trials)


def _print_tokens(results: Results) -> None:
    head = ["tools", "upfront", "deferred", "`alwaysLoad`", "a search answer"]
    head += ["found, upfront", "found, deferred", "found, `alwaysLoad`", "named, deferred"]
    rows = []
    for size, each in results.items():
        counts = [size, *map(resident_tokens, each.values()), answer_tokens(each[DEFERRED])]
        named = 100 * fmean(trial.named for trial in each[DEFERRED])
        rates = [*map(found_rate, each.values()), named]
        rows.append([*(f"{n:,.0f}" for n in counts), *(f"{rate:.0f}%" for rate in rates)])
    print_table(head, rows)


def _print_costs(results: Results) -> None:
    """Price the default conversation of `toolsearch bench`."""
    rows = []
    for size, each in results.items():
        upfront = Strategy(UPFRONT, resident_tokens(each[UPFRONT]))
        hidden = each[DEFERRED]
        deferred = Strategy(DEFERRED, resident_tokens(hidden), size, answer_tokens(hidden))
        row = [f"{size:,}"]
        for prices in (Prices(), Prices().uncached):
            before, after = (bill(s, Conversation()).cost(prices) for s in (upfront, deferred))
            row += [f"${before:,.2f}", f"${after:,.2f} ({after / before - 1:+.0%})"]
        rows.append(row)
    head = [f"{name}, {how}" for how in ("cached", "uncached") for name in (UPFRONT, DEFERRED)]
    print_table(["tools", *head], rows)


def _print_estimate(results: Results) -> None:
    try:
        import bpe_openai
    except ImportError:
        print("To check the estimate against a real tokenizer, install bpe-openai.")
        return
    encoding = bpe_openai.get_encoding("o200k_base")

    def real(text: str) -> float:
        return len(encoding.encode_ordinary(text))

    def cell(measure: Callable[[Sequence[Trial], Count], float], trials: Sequence[Trial]) -> str:
        counted = measure(trials, real)
        return f"{counted:,.0f} ({measure(trials, tokens) / counted - 1:+.0%})"

    columns = ((resident_tokens, UPFRONT), (resident_tokens, DEFERRED), (answer_tokens, DEFERRED))
    print_table(
        ["tools", "upfront, o200k (error of the estimate)", "deferred", "a search answer"],
        [
            [f"{size:,}", *(cell(measure, each[strategy]) for measure, strategy in columns)]
            for size, each in results.items()
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.tokens", description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, metavar="TOOLS")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the chart, as SVG")
    options = parser.parse_args()
    if not all(SIZES[0] <= size <= SIZES[-1] for size in options.sizes):
        parser.error(f"--sizes must be from {SIZES[0]} to {SIZES[-1]}")

    results: Results = {}
    for size in sorted(set(options.sizes)):
        print(f"{size:,} tools", file=sys.stderr)
        for number, catalog in enumerate(catalogs_of(size)):
            tried = try_catalog(INDEXES / "tokens", f"{size}-{number}", catalog)
            for strategy, trials in tried.items():
                results.setdefault(size, {}).setdefault(strategy, []).extend(trials)
    _print_tokens(results)
    _print_costs(results)
    _print_estimate(results)
    if options.chart:
        resident, found = (
            {
                s: [(n, of(each[s])) for n, each in results.items()]
                for s in (UPFRONT, DEFERRED, PINNED)
            }
            for of in (resident_tokens, found_rate)
        )
        options.chart.write_text(draw(resident, found), encoding="utf-8")


if __name__ == "__main__":
    run(main, [INVENTORIES, SMITHERY])
