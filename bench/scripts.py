"""What scripts save in tokens and round trips, and cost in time: `python -m bench.scripts`."""

import argparse
import json
import random
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from bench.data.script_jobs import JOBS, Job, make_data
from bench.harness.stage import TOOLS, Stage, clean_environment, run
from bench.harness.tables import hardware, print_table
from toolsearch.catalog.text import compact, counted
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import Json
from toolsearch.report.probe import Probe

PLAIN, INSIDE = "a plain call", "a call inside a script"
ONE, CODE_MODE = "a script of one call", "the same in FastMCP's `CodeMode`"
_CALLS_A_SCRIPT = 40
_BULK_SHARE = 50
_SERVER_SIZES = (1, 100)
"""FastMCP lists the server again for each script, so one tool is its best case."""
_RATIOS = {
    "inside a script / plain (target: at most 1.5)": (INSIDE, PLAIN),
    "`CodeMode` / ours (target: at least 10)": (CODE_MODE, ONE),
}

Count = Callable[[str], float]


@dataclass
class Conversation:
    """Stands in for a model, and counts what it would write and read."""

    probe: Probe
    count: Count
    written: float = 0
    read: float = 0
    round_trips: int = 0

    @property
    def tokens(self) -> float:
        return self.written + self.read

    def turn(self, *calls: tuple[str, Json]) -> list[str]:
        """Calls that do not depend on each other share a round trip."""
        texts = [self.probe.call(name, arguments).text for name, arguments in calls]
        self.written += sum(self.count(name + compact(arguments)) for name, arguments in calls)
        self.read += sum(map(self.count, texts))
        self.round_trips += 1
        return texts


def published_servers(folder: Path, data: Path, more: bool = False) -> Stage:
    """Return servers that work on `data`. Raises if `.ci/install-servers` has not run."""
    node, modules = TOOLS / "node/bin/node", TOOLS / "npm/node_modules/@modelcontextprotocol"
    commands = {
        "sqlite": [TOOLS / "sqlite/bin/mcp-server-sqlite", "--db-path", data / "shop.db"],
        "excel": [TOOLS / "excel/bin/excel-mcp-server", "stdio", "--allow-dir", data],
        "files": [node, modules / "server-filesystem/dist/index.js", data],
        "git": [TOOLS / "python/bin/mcp-server-git"],
        "time": [TOOLS / "python/bin/mcp-server-time"],
    }
    for name in ("memory", "everything") if more else ():
        commands[name] = [node, modules / f"server-{name}/dist/index.js"]
    servers: Json = {}
    for name, (program, *arguments) in commands.items():
        if not Path(program).exists():
            raise ToolsearchError(f"{program} is missing: run .ci/install-servers")
        servers[name] = {"command": str(program), "args": list(map(str, arguments))}
    if more:
        servers["memory"]["env"] = {"MEMORY_FILE_PATH": str(data / "memory.jsonl")}
    return _with_scripts(Stage(folder / "config.json", folder / "index"), servers)


def do_both_ways(job: Job, probe: Probe, folder: Path, count: Count) -> list[Conversation]:
    """Call by call, then as a script. Raises unless both have the outcome that is expected."""

    def as_script(turn: Callable[..., list[str]], folder: Path) -> Any:
        [answer] = turn(("run_script", {"code": job.script.replace("FOLDER", str(folder))}))
        return json.loads(answer)["result"]

    expected, conversations = job.expected(folder), []
    for way, do in (("call by call", job.by_calls), ("as a script", as_script)):
        conversations.append(Conversation(probe, count))
        outcome = do(conversations[-1].turn, folder)
        if job.left_behind:
            outcome = job.left_behind(Conversation(probe, len).turn, folder)
        if not expected or outcome != expected:
            raise ToolsearchError(f"{job.title}: the outcome {way} is wrong: {outcome!s:.200}")
    return conversations


def job_rows(folder: Path, count: Count) -> Iterator[list[str]]:
    stage = published_servers(folder, folder)
    make_data(folder)
    with serve(stage) as probe:
        probe.open()
        for job in JOBS:
            calls, script = do_both_ways(job, probe, folder, count)
            ratio = calls.tokens / script.tokens
            verdict = ("met" if ratio > _BULK_SHARE else "**missed**") if job.bulk else "-"
            yield [
                job.title,
                *(f"{way.read:,.0f} + {way.written:,.0f}" for way in (calls, script)),
                f"{ratio:,.1f}",
                verdict,
                f"{calls.round_trips} / {script.round_trips}",
            ]


def time_calls(folder: Path, fastmcp: Path | None, tools: int, turns: int) -> dict[str, float]:
    """Median seconds, behind a server that answers at once. The first turn only warms up."""
    option = {"type": "string", "description": "An option that the server ignores."}
    schema = {"type": "object", "properties": dict.fromkeys(("path", "name", "format"), option)}
    listed = [
        {"name": f"work{n or ''}", "description": "Answers at once.", "inputSchema": schema}
        for n in range(tools)
    ]
    stage = Stage.build(folder, f"speed{tools}", {"one": {"tools": listed}})
    _with_scripts(stage, json.loads(stage.config.read_bytes())["mcpServers"])
    call = 'await call_tool("one__work", {})'
    many = f"[{call} for _ in range({_CALLS_A_SCRIPT})]"
    samples: dict[str, list[float]] = defaultdict(list)
    with ExitStack() as stack:
        ours = stack.enter_context(serve(stage))
        ours.open()
        # Each is a probe, a request, how often it is sent in a turn, and the calls that it makes.
        ways = {
            PLAIN: (ours, ("call_tool", {"name": "one__work"}), _CALLS_A_SCRIPT, 1),
            INSIDE: (ours, ("run_script", {"code": many}), 1, _CALLS_A_SCRIPT),
            ONE: (ours, ("run_script", {"code": call}), 5, 1),
        }
        if fastmcp:
            peer = Path(__file__).with_name("peers") / "fastmcp_proxy.py"
            command = [fastmcp, "-I", peer, stage.config, "--code-mode"]
            theirs = stack.enter_context(Probe("FastMCP", command, clean_environment()))
            theirs.open()
            code = 'return await call_tool("one_work", {})'
            ways[CODE_MODE] = (theirs, ("execute", {"code": code}), 5, 1)
        order = random.Random(0)
        for turn in range(turns + 1):
            for title in order.sample(list(ways), len(ways)):
                probe, request, times, calls = ways[title]
                replies = [probe.call(*request) for _ in range(times)]
                if any(reply.text.count('"work"') != calls for reply in replies):
                    raise ToolsearchError(f"{title} did not reach the server: {replies[0].text}")
                # A script's time is a sum, so the others are summed in the same way.
                if turn:
                    samples[title].append(sum(r.seconds for r in replies) / times / calls)
    return {title: median(samples[title]) for title in ways}


def speed_rows(folder: Path, fastmcp: Path | None) -> list[list[str]]:
    runs = [time_calls(folder, fastmcp, tools, turns=30) for tools in _SERVER_SIZES]
    rows = [[title, *(f"{each[title] * 1e3:.2f} ms" for each in runs)] for title in runs[0]]
    for title, (slow, quick) in _RATIOS.items():
        if slow in runs[0]:
            rows.append([title, *(f"{each[slow] / each[quick]:.1f}" for each in runs)])
    return rows


def _with_scripts(stage: Stage, servers: Json) -> Stage:
    settings = {"scripts": True, "learn": False, "openingWaitSeconds": 120}
    stage.config.write_text(json.dumps({"mcpServers": servers, "toolSearch": settings}))
    return stage


def serve(stage: Stage) -> Probe:
    environment = clean_environment() | {"PYTHONPATH": str(stage.checkout)}
    return Probe("toolsearch", stage.command("serve", "--mode", "false"), environment)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.scripts", description=__doc__)
    parser.add_argument(
        "--fastmcp", type=Path, metavar="PYTHON", help="a Python with fastmcp[code-mode]"
    )
    parser.add_argument("--only", choices=("jobs", "speed"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        if options.only != "speed":
            import bpe_openai

            encoding = bpe_openai.get_encoding("o200k_base")
            head = ["job", "call by call: read + written", "script", "times fewer"]
            rows = job_rows(folder, lambda text: len(encoding.encode_ordinary(text)))
            print_table([*head, f"over {_BULK_SHARE}", "round trips"], list(rows))
        if options.only != "jobs":
            sizes = [f"server of {counted(tools, 'tool')}" for tools in _SERVER_SIZES]
            print_table([hardware(), *sizes], speed_rows(folder, options.fastmcp))


if __name__ == "__main__":
    run(main)
