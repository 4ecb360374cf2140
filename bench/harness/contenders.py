"""The programs that the speed benchmark compares, and how each is asked to search and to call."""

import contextlib
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from bench.harness.stage import REPLAY, Stage, clean_environment
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import Json
from toolsearch.report.probe import Probe, Reply

SERVER = "catalog"
BARE = "bare Python server of one tool"
_PEERS = Path(__file__).parent.with_name("peers")
_IDLE_CHECKS, _IDLE_SECONDS, _IDLE_PERCENT = 240, 0.5, 5

# From a tool's own name, the name and the arguments of the request that runs it.
Route = Callable[[str], tuple[str, Json]]


@dataclass(frozen=True)
class Contender:
    title: str
    command: Sequence[str | Path]
    environment: Mapping[str, str]
    route: Route
    searches: bool = False
    # A way to call that needs no call tool, where that is much quicker.
    shortcut: Route | None = None

    def start(self) -> Probe:
        """Each start has a state folder of its own, so that it finds no host with a model."""
        state = {"TOOLSEARCH_STATE": tempfile.mkdtemp(dir=self.environment["HOME"])}
        return Probe(self.title, self.command, {**self.environment, **state})


def _through_call_tool(prefix: str) -> Route:
    return lambda tool: ("call_tool", {"name": prefix + tool, "arguments": {}})


def toolsearch(title: str, stage: Stage) -> Contender:
    command = stage.command("serve")
    route = _through_call_tool(f"{SERVER}__")
    return Contender(title, command, stage.environment, route, searches=True)


def fastmcp(python: Path, stage: Stage) -> Contender:
    return Contender(
        "FastMCP",
        [python, "-I", _PEERS / "fastmcp_proxy.py", stage.config],
        clean_environment(),
        _through_call_tool(f"{SERVER}_"),
        searches=True,
        shortcut=lambda tool: (f"{SERVER}_{tool}", {}),
    )


def compressor(program: Path, stage: Stage) -> Contender:
    return Contender(
        "mcp-compressor",
        [program, "-c", "max", "--config", stage.config],
        clean_environment(),
        lambda tool: ("invoke_tool", {"tool_name": tool, "tool_input": {}}),
    )


def sdk_proxy(stage: Stage) -> Contender:
    command = [sys.executable, "-I", _PEERS / "sdk_proxy.py", *stage.launch(SERVER)]
    return Contender("minimal SDK proxy", command, clean_environment(), _through_call_tool(""))


def direct(stage: Stage) -> Contender:
    return Contender("no proxy", stage.launch(SERVER), clean_environment(), lambda tool: (tool, {}))


def bare_server(stage: Stage) -> Contender:
    """Return a server on the standard library alone, started as plain `python FILE`."""
    command = [sys.executable, REPLAY, stage.recording(SERVER)]
    return Contender(BARE, command, clean_environment(), lambda tool: (tool, {}))


def search(probe: Probe, query: str) -> Reply:
    return probe.call("search_tools", {"query": query})


def call(probe: Probe, route: Route, tool: str) -> float:
    """Return the seconds of one call, having checked that the server's own answer came back."""
    reply = probe.call(*route(tool))
    if f'"tool": "{tool}"' not in reply.text:
        raise ToolsearchError(f"A call of {tool} did not reach the server: {reply.text[:200]}")
    return reply.seconds


def wait_until_idle(probe: Probe, seconds: float = _IDLE_SECONDS) -> None:
    """Wait for work in the background to end, and for `seconds` of quiet.

    Until its vectors are loaded, toolsearch may answer by keyword alone. On a very large catalog
    that lasts past the first search, and timing it would be timing something else.
    """
    process = psutil.Process(probe.pid)
    for _ in range(_IDLE_CHECKS):
        if process.cpu_percent(seconds) < _IDLE_PERCENT:
            return
    raise ToolsearchError("A proxy stayed busy with nothing to answer, so it cannot be timed.")


def processes_in(state: str) -> list[psutil.Process]:
    """Return the processes that have a state folder: those of any checkout, and their host."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("TOOLSEARCH_STATE") == state:
                found.append(process)
    return found


def resident_bytes(probe: Probe) -> int:
    """Return the resident memory of a proxy, its helpers and its host, without its servers."""
    process = psutil.Process(probe.pid)
    apart = processes_in(process.environ()["TOOLSEARCH_STATE"])
    every = {process, *process.children(recursive=True), *apart}
    return sum(p.memory_info().rss for p in every if p == process or str(REPLAY) not in p.cmdline())
