"""Start-up, search, calls, memory and indexing beside other proxies: `python -m bench.speed`."""

import argparse
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.data.sets import load_queries
from bench.harness import contenders
from bench.harness.contenders import BARE, SERVER, Contender
from bench.harness.stage import INDEXES, SMITHERY, Stage, add_checkout_option, one_server, run
from bench.harness.tables import hardware, megabytes, print_table
from bench.harness.targets import OTHER, OURS, Target, print_verdicts, sized
from bench.harness.timing import (
    CALL,
    EMBEDDING,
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
from toolsearch.config.settings import EmbeddingSettings
from toolsearch.errors import ToolsearchError
from toolsearch.index.embedders import load_embedder
from toolsearch.protocol.messages import Json
from toolsearch.report.sections import duration

SMALL, USUAL, LARGE = 500, 3000, 12_029
INDEXED = (100, 1100, 3100)
QUERIES = ("livemcpbench", "queries-agent.jsonl")
MAX_SLOWDOWN = 1.3
"""Of a search and of a call, beside the other checkout."""
COLUMNS = {
    FIRST_LIST: "spawn to first `tools/list`",
    FIRST_SEARCH: "spawn to first search",
    SEARCH: "a search",
    CALL: "a call",
    MEMORY: "memory",
}


def _target(measure: str, tools: int, name: str, under: tuple[str, str], limit: float) -> Target:
    title = f"{COLUMNS[measure]} at {tools:,} tools / {name}"
    return Target(title, (measure, sized(OURS, tools)), under, limit)


def _beside(peer: str, measure: str, limit: float, tools: int = USUAL) -> Target:
    return _target(measure, tools, peer, (measure, peer), limit)


TARGETS = (
    _beside("FastMCP", FIRST_LIST, 0.2),
    _target(FIRST_LIST, LARGE, f"at {SMALL:,}", (FIRST_LIST, sized(OURS, SMALL)), 1.3),
    _beside(BARE, FIRST_LIST, 7, LARGE),
    _beside("FastMCP", FIRST_SEARCH, 0.75),
    _beside("minimal SDK proxy", CALL, 1.25, SMALL),
    _beside("minimal SDK proxy", CALL, 1.25, LARGE),
    _beside("mcp-compressor", CALL, 1.5),
    _beside("FastMCP", SEARCH, 1 / 50),
    _beside("FastMCP", MEMORY, 1.25),
)


def stage_of(size: int) -> Stage:
    """Return one server with so many tools."""
    recording = {SERVER: {"tools": one_server(size)}}
    return Stage.build(INDEXES / "speed" / str(size), "servers", recording)


def plain_tool(tools: Sequence[Json]) -> str:
    """Return the name of the first tool that needs no arguments."""
    for tool in tools:
        if not tool["inputSchema"].get("required"):
            return str(tool["name"])
    raise ToolsearchError(f"All {len(tools)} tools need arguments, so none is called. Use more.")


def against_checkout(medians: Medians, tools: int) -> Iterator[list[str]]:
    """Yield each median at one size as a ratio to the other checkout's."""
    for measure, column in COLUMNS.items():
        ratio = medians[measure, sized(OURS, tools)] / medians[measure, sized(OTHER, tools)]
        verdict = "met" if ratio <= MAX_SLOWDOWN else "**missed**"
        target = [f"{MAX_SLOWDOWN:g}", verdict] if measure in (SEARCH, CALL) else ["", ""]
        yield [column, f"{ratio:.3f}", *target]


def figures(everyone: Sequence[Contender], medians: Medians) -> Iterator[list[str]]:
    def cell(measure: str, title: str) -> str:
        if (measure, title) not in medians:
            return "-"
        text = (megabytes if measure == MEMORY else duration)(medians[measure, title])
        if measure == CALL and (SHORTCUT, title) in medians:
            text += f"; {duration(medians[SHORTCUT, title])} by its own name"
        return text

    for contender in everyone:
        yield [contender.title, *(cell(measure, contender.title) for measure in COLUMNS)]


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


def _contenders(options: argparse.Namespace, sizes: Sequence[int], tool: str) -> list[Contender]:
    """Return the checkouts at each size, then the others at the first size."""
    stages = {}
    for size in sizes:
        stage = stages[sized(OURS, size)] = stage_of(size)
        if options.checkout:
            stages[sized(OTHER, size)] = stage.run_by(options.checkout)
    for stage in stages.values():
        stage.prepare()
    everyone = [contenders.toolsearch(title, stage) for title, stage in stages.items()]
    shared = stages[sized(OURS, sizes[0])]
    if options.fastmcp:
        everyone.append(contenders.fastmcp(options.fastmcp, shared))
    if options.compressor:
        everyone.append(contenders.compressor(options.compressor, shared))
    if not options.short:
        recording = {SERVER: {"tools": [{"name": tool, "inputSchema": {"type": "object"}}]}}
        bare = contenders.bare_server(Stage.build(INDEXES / "speed", "bare", recording))
        everyone += [contenders.sdk_proxy(shared), contenders.direct(shared), bare]
    return everyone


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.speed", description=__doc__)
    parser.add_argument("--fastmcp", type=_program, metavar="PYTHON", help="a Python with fastmcp")
    parser.add_argument("--compressor", type=_program, metavar="PROGRAM", help="mcp-compressor")
    add_checkout_option(parser)
    parser.add_argument(
        "--short", action="store_true", help=f"only {SMALL} tools; no targets and no indexing"
    )
    parser.add_argument("--rounds", type=int, default=9, help="starts of each (default 9)")
    parser.add_argument("--no-indexing", action="store_true", help="leave out the last table")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    sizes = (SMALL,) if options.short else (USUAL, SMALL, LARGE)
    tool = plain_tool(one_server(SMALL))
    everyone = _contenders(options, sizes, tool)
    queries = [labelled.query for labelled in load_queries(*QUERIES)]
    medians = time_starts(everyone, options.rounds, sdk=True)
    embed = load_embedder(EmbeddingSettings()).embed_queries
    medians |= time_requests(everyone, queries, tool, embed)

    print(
        f'{hardware()}. `python -c "import mcp"` takes {duration(medians[IMPORT, ""])}, '
        f"and embedding a query {duration(medians[EMBEDDING, ''])}.\n"
    )
    print_table([f"{sizes[0]:,} tools", *COLUMNS.values()], figures(everyone, medians))
    if options.checkout:
        head = [f"this checkout / {options.checkout}", "measured", "at most", "target"]
        print_table(head, against_checkout(medians, sizes[0]))
    if options.short:
        return
    print_verdicts(TARGETS, medians)
    if not options.no_indexing:
        head = ["`toolsearch index`", "embedded", "time", "for each tool added"]
        print_table(head, list(indexing(INDEXED)))


if __name__ == "__main__":
    run(main, [SMITHERY, QUERIES[0]])
