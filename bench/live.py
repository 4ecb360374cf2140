"""Which tool a model picks for each task, upfront and deferred: `python -m bench.live`.

The model may search as often as it likes, within a bound. Its first call of any other tool is its
pick, whatever the arguments. That call is scored and never run.
"""

import argparse
import os
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median

from bench.data.sets import INVENTORIES, Labelled
from bench.harness.catalogs import Catalog, catalogs_of, right_names
from bench.harness.chat import Chat, Rejected, ToolCall
from bench.harness.stage import INDEXES, SMITHERY, Stage, run
from bench.harness.tables import print_table
from bench.tokens import DEFERRED, SIZES, UPFRONT
from toolsearch.catalog.names.public import CALL_TOOLS, SEARCH_TOOLS
from toolsearch.catalog.text import one_line
from toolsearch.deferral.view import View
from toolsearch.protocol.messages import Json
from toolsearch.report.probe import Probe
from toolsearch.report.sections import duration

MAX_REQUESTS = 6
MODES = {UPFRONT: "false", DEFERRED: "true"}
RIGHT, WRONG, NO_PICK, REJECTED = "right", "wrong", "no pick", "rejected"
_SYSTEM = (
    "Do what the user asks by calling the one tool that does it. Do not ask questions or look "
    "things up first: make up any value that you lack."
)


@dataclass(frozen=True)
class Attempt:
    strategy: str
    task: str
    outcome: str
    detail: str
    """The name that was picked, or why the endpoint rejected the request."""
    input_tokens: Sequence[int | None]
    """Of each request that was answered."""
    seconds: float


class _Client:
    """What stands between a model and the proxy."""

    def __init__(self, strategy: str, proxy: Probe, view: View, chat: Chat) -> None:
        self._strategy, self._proxy, self._view, self._chat = strategy, proxy, view, chat
        self._tools, instructions = proxy.open()
        self._system = {"role": "system", "content": f"{_SYSTEM}\n\n{instructions}"}

    def attempt(self, task: Labelled) -> Attempt:
        started = time.perf_counter()
        counts: list[int | None] = []
        try:
            picked = self._pick(task, counts)
        except Rejected as error:
            outcome, detail = REJECTED, str(error)
        else:
            # As the proxy reads a name: one that several servers have runs nothing.
            meant = [tool.public for tool in self._view.candidates(picked or "")]
            is_right = len(meant) == 1 and meant[0] in right_names(task, self._view)
            outcome = NO_PICK if picked is None else RIGHT if is_right else WRONG
            detail = picked or ""
        seconds = time.perf_counter() - started
        return Attempt(self._strategy, task.id, outcome, detail, counts, seconds)

    def _pick(self, task: Labelled, counts: list[int | None]) -> str | None:
        messages: list[Json] = [self._system, {"role": "user", "content": task.query}]
        for _ in range(MAX_REQUESTS):
            completion = self._chat.complete(messages, self._tools)
            counts.append(completion.input_tokens)
            if not completion.calls:
                break
            messages.append(completion.message)
            for call in completion.calls:
                if (name := _tool_meant(call)) != SEARCH_TOOLS:
                    return name
                params = {"name": call.name, "arguments": call.arguments}
                answer = self._proxy.request("tools/call", params).text
                messages.append({"role": "tool", "tool_call_id": call.id, "content": answer})
        return None


def _tool_meant(call: ToolCall) -> str:
    return str(call.arguments.get("name", "")).strip() if call.name in CALL_TOOLS else call.name


def attempts(folder: Path, name: str, catalog: Catalog, chat: Chat) -> Iterator[Attempt]:
    stage = Stage.build(folder, name, catalog.servers)
    stage.make_index()
    view = stage.view()
    for strategy, mode in MODES.items():
        with stage.serve(mode) as proxy:
            yield from map(_Client(strategy, proxy, view, chat).attempt, catalog.tasks)


def summary(strategy: str, made: Sequence[Attempt]) -> list[str]:
    outcomes = [attempt.outcome for attempt in made]
    row = [strategy, f"{outcomes.count(RIGHT)} of {len(made)}"]
    row += [str(outcomes.count(outcome)) for outcome in (WRONG, NO_PICK, REJECTED)]
    answered = [attempt for attempt in made if attempt.outcome != REJECTED]
    if not answered:
        return [*row, "-", "-", "-"]
    counts = [count for attempt in answered for count in attempt.input_tokens]
    sent = "-" if None in counts else f"{sum(filter(None, counts)) / len(answered):,.0f}"
    requests = fmean(len(attempt.input_tokens) for attempt in answered)
    return [*row, f"{requests:.1f}", sent, duration(median(a.seconds for a in answered))]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.live", description=__doc__)
    parser.add_argument("--url", required=True, help="such as http://localhost:11434/v1")
    parser.add_argument("--model", required=True)
    parser.add_argument("--key-variable", metavar="NAME", help="the variable with the API key")
    parser.add_argument("--tools", type=int, default=100, help="the catalog's size (default 100)")
    options = parser.parse_args()
    if not SIZES[0] <= options.tools <= SIZES[-1]:
        parser.error(f"--tools must be from {SIZES[0]} to {SIZES[-1]}")
    key = os.environ.get(options.key_variable, "").strip() if options.key_variable else None
    if key == "":
        parser.error("--key-variable takes the name of a variable that is set, not the key itself")

    chat, made = Chat(options.url, options.model, key), []
    for number, catalog in enumerate(catalogs_of(options.tools)):
        for attempt in attempts(INDEXES / "tokens", f"{options.tools}-{number}", catalog, chat):
            line = f"{attempt.strategy} {attempt.task}: {attempt.outcome} {attempt.detail}"
            print(one_line(line, 400), file=sys.stderr)
            made.append(attempt)
    head = [f"{options.model}, {options.tools:,} tools", RIGHT, WRONG, NO_PICK, REJECTED]
    print_table(
        [*head, "requests a task", "input tokens a task", "median time"],
        [summary(strategy, [a for a in made if a.strategy == strategy]) for strategy in MODES],
    )


if __name__ == "__main__":
    run(main, [INVENTORIES, SMITHERY])
