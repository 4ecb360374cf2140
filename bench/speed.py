"""Start-up, search, calls, memory and indexing beside other proxies: `python -m bench.speed`."""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import contenders
from bench.contenders import SERVER, Contender
from bench.sets import load_queries
from bench.stage import INDEXES, SMITHERY, Stage, one_server, run
from bench.tables import hardware, megabytes, print_table
from bench.timing import (
    CALL,
    FIRST_LIST,
    FIRST_SEARCH,
    IMPORT,
    MEMORY,
    SEARCH,
    SHORTCUT,
    Medians,
    time_requests,
    time_starts,
)
from toolsearch.protocol.messages import Json
from toolsearch.report.sections import duration

SMALL, USUAL, LARGE = 500, 3000, 12_029
INDEXED = (100, 1100, 3100)
QUERIES = ("livemcpbench", "queries-agent.jsonl")
OTHER, MAX_SLOWDOWN = "the other checkout", 1.1
_COLUMNS = {
    FIRST_LIST: "spawn to first `tools/list`",
    FIRST_SEARCH: "spawn to first search",
    SEARCH: "a search",
    CALL: "a call",
    MEMORY: "memory",
}


def ours(tools: int) -> str:
    return "toolsearch" if tools == USUAL else f"toolsearch, {tools:,} tools"


@dataclass(frozen=True)
class Target:
    """One median may be at most `limit` times another."""

    title: str
    over: tuple[str, str]
    under: tuple[str, str]
    limit: float


def _beside(peer: str, measure: str, limit: float, tools: int = USUAL) -> Target:
    size = "" if tools == USUAL else f" at {tools:,} tools"
    title = f"{_COLUMNS[measure]}{size} / {peer}"
    return Target(title, (measure, ours(tools)), (measure, peer), limit)


TARGETS = (
    _beside("FastMCP", FIRST_LIST, 0.2),
    Target(f"{_COLUMNS[FIRST_LIST]} / `import mcp`", (FIRST_LIST, ours(USUAL)), (IMPORT, ""), 0.5),
    _beside("FastMCP", FIRST_SEARCH, 0.75),
    _beside("minimal SDK proxy", CALL, 1.25, SMALL),
    _beside("minimal SDK proxy", CALL, 1.25, LARGE),
    _beside("FastMCP", SEARCH, 1 / 50),
    Target(
        f"a search at {LARGE:,} tools / at {USUAL:,}",
        (SEARCH, ours(LARGE)),
        (SEARCH, ours(USUAL)),
        2,
    ),
    _beside("FastMCP", MEMORY, 1.25),
)


def verdicts(medians: Medians) -> Iterator[list[str]]:
    for target in TARGETS:
        if target.under in medians:
            ratio = medians[target.over] / medians[target.under]
            verdict = "met" if ratio <= target.limit else "**missed**"
            yield [target.title, f"{ratio:.3g}", f"{target.limit:g}", verdict]
        else:
            yield [target.title, "not run", f"{target.limit:g}", ""]


def against_checkout(medians: Medians, title: str) -> Iterator[list[str]]:
    """Yield each median of the contender `title` as a ratio to the other checkout's."""
    for measure, column in _COLUMNS.items():
        ratio = medians[measure, title] / medians[measure, OTHER]
        verdict = "met" if ratio <= MAX_SLOWDOWN else "**missed**"
        yield [column, f"{ratio:.3f}", f"{MAX_SLOWDOWN:g}", verdict]


def figures(everyone: Sequence[Contender], medians: Medians) -> Iterator[list[str]]:
    def cell(measure: str, title: str) -> str:
        if (measure, title) not in medians:
            return "-"
        text = (megabytes if measure == MEMORY else duration)(medians[measure, title])
        if measure == CALL and (SHORTCUT, title) in medians:
            text += f"; {duration(medians[SHORTCUT, title])} by its own name"
        return text

    for contender in everyone:
        yield [contender.title, *(cell(measure, contender.title) for measure in _COLUMNS)]


def indexing(sizes: Sequence[int]) -> Iterator[list[str]]:
    """Index from nothing at each size, then again with one tool changed.

    Start-up is the same at every size, so it is the time for each added tool that shows whether
    indexing is linear.
    """
    before: tuple[int, float] | None = None
    for size in sizes:
        tools = one_server(size)
        with tempfile.TemporaryDirectory() as folder:
            embedded, seconds = _index(Path(folder), tools)
            each = duration((seconds - before[1]) / (size - before[0])) if before else "-"
            yield [f"{size:,} new tools", f"{embedded:,}", duration(seconds), each]
            before = size, seconds
            if size == sizes[-1]:
                changed = tools[0] | {"description": "Fold a paper crane."}
                embedded, seconds = _index(Path(folder), [changed, *tools[1:]])
                yield [f"one of {size:,} changed", f"{embedded:,}", duration(seconds), "-"]


def _index(folder: Path, tools: list[Json]) -> tuple[int, float]:
    stage = Stage.build(folder, "servers", {SERVER: {"tools": tools}})
    started = time.perf_counter()
    return stage.make_index(), time.perf_counter() - started


def _program(text: str) -> Path:
    if not shutil.which(text):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return Path(shutil.which(text) or text).absolute()


def _checkout(text: str) -> Path:
    # Without this check, Python would fall back on the installed package and compare it to itself.
    if not Path(text, "toolsearch", "__main__.py").is_file():
        raise argparse.ArgumentTypeError(f"{text} is not the root of a checkout of toolsearch")
    return Path(text).resolve()


def _contenders(options: argparse.Namespace, sizes: Sequence[int]) -> list[Contender]:
    """Return this checkout at each size, then the others at the first size."""
    stages = {}
    for size in sizes:
        recording = {SERVER: {"tools": one_server(size)}}
        stages[ours(size)] = Stage.build(INDEXES / "speed" / str(size), "servers", recording)
    shared = stages[ours(sizes[0])]
    if options.checkout:
        stages[OTHER] = shared.run_by(options.checkout)
    for title, stage in stages.items():
        print(f"Indexing for {title}, if that was not done before.", file=sys.stderr)
        stage.make_index()
    everyone = [contenders.toolsearch(title, stage) for title, stage in stages.items()]
    if options.fastmcp:
        everyone.append(contenders.fastmcp(options.fastmcp, shared))
    if options.compressor:
        everyone.append(contenders.compressor(options.compressor, shared))
    if not options.short:
        everyone += [contenders.sdk_proxy(shared), contenders.direct(shared)]
    return everyone


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.speed", description=__doc__)
    parser.add_argument("--fastmcp", type=_program, metavar="PYTHON", help="a Python with fastmcp")
    parser.add_argument("--compressor", type=_program, metavar="PROGRAM", help="mcp-compressor")
    parser.add_argument(
        "--checkout", type=_checkout, metavar="DIR", help="another checkout, such as a release"
    )
    parser.add_argument(
        "--short", action="store_true", help=f"only {SMALL} tools; no targets and no indexing"
    )
    parser.add_argument("--rounds", type=int, default=9, help="starts of each (default 9)")
    parser.add_argument("--no-indexing", action="store_true", help="leave out the last table")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    sizes = (SMALL,) if options.short else (USUAL, SMALL, LARGE)
    everyone = _contenders(options, sizes)
    queries = [labelled.query for labelled in load_queries(*QUERIES)]
    tool = next(t["name"] for t in one_server(SMALL) if not t["inputSchema"].get("required"))
    medians = time_starts(everyone, options.rounds) | time_requests(everyone, queries, tool)

    print(f'{hardware()}. `python -c "import mcp"` takes {duration(medians[IMPORT, ""])}.\n')
    print_table([f"{sizes[0]:,} tools", *_COLUMNS.values()], figures(everyone, medians))
    if options.checkout:
        head = [f"this checkout / {options.checkout}", "measured", "at most", "target"]
        print_table(head, against_checkout(medians, ours(sizes[0])))
    if options.short:
        return
    print_table(["ratio of medians", "measured", "at most", "target"], verdicts(medians))
    if not options.no_indexing:
        head = ["`toolsearch index`", "embedded", "time", "for each tool added"]
        print_table(head, list(indexing(INDEXED)))


if __name__ == "__main__":
    run(main, [SMITHERY, QUERIES[0]])
