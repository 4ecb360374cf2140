"""The proxy at 120,000 tools, beside itself at 500 and 3,000: `python -m bench.scale`.

The catalog is ten servers that each offer the same 12,000 real tools. Embedding them would take a
quarter of an hour, so one server's vectors are the model's, and the others' are noisy copies.
"""

import argparse
import subprocess
import sys
from dataclasses import replace

from bench.data.sets import INVENTORIES, load_queries
from bench.harness import contenders
from bench.harness.contenders import SERVER
from bench.harness.noisy_copies import plant_vectors, share_kept
from bench.harness.stage import INDEXES, SMITHERY, Stage, add_checkout_option, one_server, run
from bench.harness.tables import hardware, print_table
from bench.harness.targets import OTHER, OURS, Target, print_verdicts, sized
from bench.harness.timing import FIRST_LIST, time_requests, time_starts
from bench.speed import COLUMNS, QUERIES, SMALL, USUAL, figures, plain_tool, stage_of
from toolsearch.errors import ToolsearchError

MIN_KEPT = 0.99
# A checkout's model and keys are its own, so its own code plants its vectors.
_PLANT = """
import pathlib, sys
from bench.scale import Stage, plant_vectors
plant_vectors(Stage(*map(pathlib.Path, sys.argv[1:])))
"""


def targets(tools: int) -> list[Target]:
    title = f"{COLUMNS[FIRST_LIST]} at {tools:,} tools / at {SMALL:,}"
    return [Target(title, (FIRST_LIST, sized(OURS, tools)), (FIRST_LIST, sized(OURS, SMALL)), 3)]


def plant_in_checkout(stage: Stage) -> None:
    command = [sys.executable, "-P", "-c", _PLANT, stage.config, stage.index]
    done = subprocess.run(command, env=stage.environment, capture_output=True, text=True)
    if done.returncode:
        raise ToolsearchError(f"{stage.checkout} could not plant vectors: {done.stderr[-600:]}")


def _all_queries() -> list[str]:
    sets = (QUERIES, (QUERIES[0],), (INVENTORIES,))
    return list(dict.fromkeys(each.query for names in sets for each in load_queries(*names)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.scale", description=__doc__)
    parser.add_argument("--servers", type=int, default=10, help="how many (default 10)")
    parser.add_argument("--tools", type=int, default=12_000, help="on each (default 12,000)")
    add_checkout_option(parser)
    parser.add_argument("--rounds", type=int, default=5, help="starts of each (default 5)")
    parser.add_argument("--no-exact", action="store_true", help="do not compare with exact search")
    options = parser.parse_args()
    if min(options.servers, options.tools, options.rounds) < 1:
        parser.error("--servers, --tools and --rounds must be at least 1")

    tools = one_server(options.tools)
    names = [SERVER, *(f"copy{number}" for number in range(1, options.servers))]
    total = len(tools) * len(names)
    if total in (SMALL, USUAL):
        parser.error(f"{total:,} tools would be compared with themselves; choose another size")
    folder = INDEXES / "scale" / f"{len(names)}x{len(tools)}"
    large = Stage.build(folder, "servers", {name: {"tools": tools} for name in names})
    large.prepare(plant_vectors)
    stages = {SMALL: stage_of(SMALL), USUAL: stage_of(USUAL), total: large}
    everyone = []
    for size, stage in stages.items():
        stage.prepare()
        everyone.append(contenders.toolsearch(sized(OURS, size), stage))
        if options.checkout:
            other = stage.run_by(options.checkout)
            other.prepare(plant_in_checkout if stage is large else None)
            everyone.append(contenders.toolsearch(sized(OTHER, size), other))

    # No ratio needs the other checkout's first search, which can take most of the run.
    started = [replace(each, searches=each.title.startswith(OURS)) for each in everyone]
    queries = [labelled.query for labelled in load_queries(*QUERIES)]
    medians = time_starts(started, options.rounds)
    medians |= time_requests(everyone, queries, plain_tool(tools))

    print(f"{hardware()}.\n")
    print_table(["", *COLUMNS.values()], figures(everyone, medians))
    print_verdicts(targets(total), medians)
    if not options.no_exact:
        kept = share_kept(large, queries := _all_queries())
        verdict = "met" if kept >= MIN_KEPT else "**missed**"
        print_table(
            ["queries", "kept of exact search's first five", "at least", "target"],
            [[len(queries), f"{kept:.2%}", f"{MIN_KEPT:.0%}", verdict]],
        )


if __name__ == "__main__":
    run(main, [SMITHERY, QUERIES[0]])
