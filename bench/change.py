"""What one changed tool costs a serving proxy that holds 12,029: `python -m bench.change`.

A server rewrites one description and says that its list has changed. The cost is all that the proxy
does until it has found that tool by meaning and is idle again. Needs Linux.
"""

import argparse
import json
import random
import secrets
import shutil
import signal
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import psutil

from bench.data.sets import load_tools
from bench.harness import contenders
from bench.harness.contenders import SERVER, search, wait_until_idle
from bench.harness.stage import INDEXES, SMITHERY, Stage, add_checkout_option, run
from bench.harness.tables import hardware, print_table
from bench.harness.targets import OTHER, OURS
from bench.harness.timing import WARM_UP_QUERY, Medians
from bench.speed import LARGE, plain_tool, stage_of
from toolsearch.errors import ToolsearchError
from toolsearch.report.probe import Probe
from toolsearch.report.sections import duration

CPU, WRITTEN = "CPU", "written"
MAX_WRITTEN = 200_000
# A description, and a query with none of its words. They alternate, so that neither keywords nor
# the tool's previous vector can find it.
SUBJECTS = (
    ("Fill a cavity in a tooth, or pull a molar.", "dentist"),
    ("Trim and shave a beard or a moustache.", "barber haircut"),
)
# Longer than the proxy waits before it saves.
_QUIET_SECONDS = 1.2


@dataclass(frozen=True)
class Serving:
    """A proxy whose server `server` is running, and can be told to change."""

    probe: Probe
    stage: Stage
    server: str

    def change_one_tool(self, description: str, query: str) -> tuple[float, int]:
        """Return the CPU seconds and the bytes written that it cost the proxy."""
        mark = secrets.token_hex(4)  # No index has a vector for the new text.
        first, *rest = self.stage.recorded_tools(self.server)
        changed = first | {"description": f"{description} {mark}"}
        recording = self.stage.recording(self.server)
        recording.write_text(json.dumps({"tools": [changed, *rest]}), encoding="utf-8")
        children = psutil.Process(self.probe.pid).children(recursive=True)
        replay = next(child for child in children if str(recording) in child.cmdline())

        seconds, written = self._used()
        replay.send_signal(signal.SIGUSR1)
        wait_until_idle(self.probe, _QUIET_SECONDS)
        if mark not in search(self.probe, query).text:
            raise ToolsearchError(f"{self.stage.checkout} did not find the tool that changed.")
        wait_until_idle(self.probe)
        after = self._used()
        return after[0] - seconds, after[1] - written

    def _used(self) -> tuple[float, int]:
        process = psutil.Process(self.probe.pid)
        return sum(process.cpu_times()[:2]), process.io_counters().write_chars


@contextmanager
def serving(stage: Stage, server: str) -> Iterator[Serving]:
    """Serve from a copy of the index, and put the server's recording back afterwards."""
    original = stage.recording(server).read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        copy = replace(stage, index=Path(shutil.copytree(stage.index, Path(folder, "index"))))
        try:
            with contenders.toolsearch(str(stage.checkout), copy).start() as probe:
                probe.open()
                search(probe, WARM_UP_QUERY)
                tool = plain_tool(stage.recorded_tools(server))
                found = probe.call("search_tools", {"query": f"select:{tool}", "server": server})
                name = json.loads(found.text)["tools"][0]["name"]
                probe.call("call_tool", {"name": name, "arguments": {}})  # Starts the server.
                wait_until_idle(probe, _QUIET_SECONDS)
                yield Serving(probe, copy, server)
        finally:
            stage.recording(server).write_bytes(original)


def time_changes(stages: Mapping[str, Stage], server: str, rounds: int) -> Medians:
    """Change a tool behind each proxy in turns."""
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    order = random.Random(0)
    with ExitStack() as stack:
        proxies = {title: stack.enter_context(serving(s, server)) for title, s in stages.items()}
        for subject in islice(cycle(SUBJECTS), rounds):
            for title in order.sample(list(proxies), len(proxies)):
                seconds, written = proxies[title].change_one_tool(*subject)
                samples[CPU, title].append(seconds)
                samples[WRITTEN, title].append(written)
    return {key: median(values) for key, values in samples.items()}


def _smithery() -> tuple[Stage, str]:
    """Return Smithery's own servers, and the one in the middle by size of those easy to call."""
    servers = load_tools(SMITHERY)
    recordings = {server: {"tools": tools} for server, tools in servers.items()}
    easy = [s for s in servers if any(not t["inputSchema"].get("required") for t in servers[s])]
    middle = sorted(easy, key=lambda server: len(servers[server]))[len(easy) // 2]
    return Stage.build(INDEXES / "change", "servers", recordings), middle


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.change", description=__doc__)
    add_checkout_option(parser)
    parser.add_argument("--rounds", type=int, default=5, help="changes for each (default 5)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if sys.platform != "linux":
        parser.error("only Linux counts the bytes that a process writes in this way")

    rows, medians = [], {}
    for stage, server in (_smithery(), (stage_of(LARGE), SERVER)):
        size, count = len(stage.recorded_tools(server)), len(stage.servers)
        case = f"in a server of {size:,} tools, " + (f"one of {count:,}" if count > 1 else "alone")
        ours, other = f"{OURS}, {case}", f"{OTHER}, {case}"
        stages = {ours: stage}
        if options.checkout:
            stages[other] = stage.run_by(options.checkout)
        for each in stages.values():
            each.prepare()
        medians |= time_changes(stages, server, options.rounds)
        for title in stages:
            written = medians[WRITTEN, title]
            verdict = "met" if written < MAX_WRITTEN else "**missed**"
            rows.append(
                [title, duration(medians[CPU, title]), f"{written / 1000:,.0f} kB", verdict]
            )

    print(f"{hardware()}.\n")
    print_table(["one changed tool", CPU, WRITTEN, f"under {MAX_WRITTEN // 1000} kB"], rows)


if __name__ == "__main__":
    run(main, [SMITHERY])
