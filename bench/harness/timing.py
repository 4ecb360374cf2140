"""Times contenders in turns, so that a busy moment on the machine falls on all of them."""

import random
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from statistics import median

from bench.harness.contenders import Contender, call, resident_bytes, search, wait_until_idle
from bench.harness.stage import clean_environment
from toolsearch.report.probe import Probe

FIRST_LIST, FIRST_SEARCH, IMPORT = "first list", "first search", "import mcp"
SEARCH, CALL, SHORTCUT, MEMORY = "search", "call", "shortcut", "memory"
EMBEDDING = "embedding"
WARM_UP_QUERY = "what is the weather in a city"
_CALL_TURNS = 25
_CALLS_A_TURN = 20
# A slow contender's turn ends early, or its 500 calls would take minutes.
_TURN_SECONDS = 0.1

# By measure and contender's title: seconds, or bytes.
Medians = dict[tuple[str, str], float]


def time_starts(contenders: Sequence[Contender], rounds: int, *, sdk: bool = False) -> Medians:
    """Time from the spawn. An unrecorded round comes first, to fill file and bytecode caches.

    With `sdk`, each round also times a Python that only imports the SDK.
    """
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    order = random.Random(0)
    for _ in range(rounds + 1):
        for contender in order.sample(contenders, len(contenders)):
            with contender.start() as probe:
                probe.open()
                samples[FIRST_LIST, contender.title].append(probe.age)
                if contender.searches:
                    search(probe, WARM_UP_QUERY)
                    samples[FIRST_SEARCH, contender.title].append(probe.age)
        if sdk:
            command, started = [sys.executable, "-c", "import mcp"], time.perf_counter()
            subprocess.run(command, env=clean_environment(), check=True)
            samples[IMPORT, ""].append(time.perf_counter() - started)
    return {key: median(seconds[1:]) for key, seconds in samples.items()}


def time_requests(
    contenders: Sequence[Contender],
    queries: Sequence[str],
    tool: str,
    embed: Callable[[Sequence[str]], object] | None = None,
) -> Medians:
    """Time searches, then read the memory, then time calls. No process gets a query twice.

    `embed` takes its turn with each query too, in this process.
    """
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    order = random.Random(0)
    with ExitStack() as stack:
        running = []
        for contender in contenders:
            probe = stack.enter_context(contender.start())
            probe.open()
            if contender.searches:
                search(probe, WARM_UP_QUERY)
                wait_until_idle(probe)
            running.append((contender, probe))

        askers = {(SEARCH, c.title): partial(_searching, p) for c, p in running if c.searches}
        if embed:
            embed([WARM_UP_QUERY])
            askers[EMBEDDING, ""] = partial(_embedding, embed)
        for query in dict.fromkeys(queries):
            for key in order.sample(list(askers), len(askers)):
                samples[key].append(askers[key](query))
        for contender, probe in running:
            samples[MEMORY, contender.title].append(resident_bytes(probe))

        ways = [
            ((measure, contender.title), probe, route)
            for contender, probe in running
            for measure, route in ((CALL, contender.route), (SHORTCUT, contender.shortcut))
            if route is not None
        ]
        for _, probe, route in ways:
            call(probe, route, tool)  # The first call may have to start the server.
        for _ in range(_CALL_TURNS):
            for key, probe, route in order.sample(ways, len(ways)):
                turn: list[float] = []
                while len(turn) < _CALLS_A_TURN and sum(turn) < _TURN_SECONDS:
                    turn.append(call(probe, route, tool))
                samples[key] += turn
    return {key: median(values) for key, values in samples.items()}


def _searching(probe: Probe, query: str) -> float:
    return search(probe, query).seconds


def _embedding(embed: Callable[[Sequence[str]], object], query: str) -> float:
    started = time.perf_counter()
    embed([query])
    return time.perf_counter() - started
