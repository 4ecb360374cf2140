"""Weighs a user's windows with the 16 inventories, and times what their lightness could cost.

Memory is the PSS of all our processes, also of those that have left their window. It needs Linux.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import psutil

from bench.data.sets import INVENTORIES, TASKS, data_folder, read_rows
from bench.harness.contenders import processes_in, search
from bench.harness.stage import INDEXES, PROGRAM, REPLAY, Stage, add_checkout_option, run
from bench.harness.tables import hardware, megabytes, print_table
from bench.harness.timing import WARM_UP_QUERY
from toolsearch.errors import ToolsearchError
from toolsearch.report.probe import Probe

WINDOWS = 5
IDLE, SEARCHED = "five idle windows", "five that have each searched"
KEEP_NAMES = "one idle window with `--keep-names`"
FIRST, SPAWN = "the first search, with nothing loaded", "from spawn to the first search's answer"
LATER, CALL = "a later search", "a call through a wrapper"
_LIMITS = {
    IDLE: 0.35,
    SEARCHED: 0.75,
    KEEP_NAMES: 0.35,
    FIRST: 1.5,
    SPAWN: None,
    LATER: 1.5,
    CALL: 1,
}
_SETTLE_SECONDS, _END_SECONDS = 3, 10
_QUERIES, _CALL_TURNS, _CALLS_A_TURN = 50, 25, 20

Figures = dict[str, float]


class User:
    """One checkout's windows. They share a state folder, by which their processes are known."""

    def __init__(self, stage: Stage, home: Path) -> None:
        self.stage, self._home = stage, home
        home.mkdir()
        places = {"HOME": str(home), "TOOLSEARCH_STATE": str(home / "state")}
        self._variables = stage.environment | places
        self.figures: Figures = {}

    def window(self) -> Probe:
        return Probe("toolsearch", self.stage.command("serve", "--mode", "true"), self._variables)

    def install_wrappers(self) -> None:
        file = self._home / ".claude.json"
        file.write_text(json.dumps({"mcpServers": self.stage.servers}))
        words = ["install", "claude-code", "--keep-names", "--yes", "--scope", "user"]
        done = subprocess.run(
            [*PROGRAM, *words, "--index", self.stage.index],
            env=self._variables,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise ToolsearchError(f"{self.stage.checkout} could not install: {done.stderr[-600:]}")
        self.entries = json.loads(file.read_text())["mcpServers"]

    def wrapper(self, name: str) -> Probe:
        """Start an entry as the client would."""
        entry = self.entries[name]
        return Probe(
            name, [entry["command"], *entry["args"]], self._variables | entry.get("env", {})
        )

    def processes(self) -> list[psutil.Process]:
        return processes_in(self._variables["TOOLSEARCH_STATE"])

    def weigh(self) -> float:
        """Return the PSS once every process has come to rest."""
        spent = None
        while spent is None or self._cpu_seconds() - spent > 0.05 * _SETTLE_SECONDS:
            spent = self._cpu_seconds()
            time.sleep(_SETTLE_SECONDS)
        processes = self.processes()
        if any(str(REPLAY) in process.cmdline()[:3] for process in processes):
            raise ToolsearchError("A server was started though no tool was called.")
        return float(sum(process.memory_full_info().pss for process in processes))

    def _cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self.processes())

    @contextlib.contextmanager
    def session(self) -> Iterator[Callable[[Probe], Probe]]:
        """Give a function that opens a window. At the end, no process is left to hold a model."""

        def opened(probe: Probe) -> Probe:
            windows.enter_context(probe).open()
            return probe

        try:
            with ExitStack() as windows:
                yield opened
        finally:
            for process in (left := self.processes()):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.terminate()
            psutil.wait_procs(left, _END_SECONDS)


def weigh_windows(user: User) -> None:
    with user.session() as opened:
        windows = [opened(user.window()) for _ in range(WINDOWS)]
        user.figures[IDLE] = user.weigh()
        for window in windows:
            search(window, WARM_UP_QUERY)
        user.figures[SEARCHED] = user.weigh()
    with user.session() as opened:
        for name in user.entries:
            opened(user.wrapper(name))
        user.figures[KEEP_NAMES] = user.weigh()


def time_windows(users: Sequence[User], rounds: int) -> None:
    """The checkouts take turns, so that a busy moment falls on both."""
    samples: dict[tuple[User, str], list[float]] = defaultdict(list)
    for user in [*users] * rounds:
        with user.session() as opened:
            window = opened(user.window())
            samples[user, FIRST].append(search(window, WARM_UP_QUERY).seconds)
            samples[user, SPAWN].append(window.age)
    server = next(iter(users[0].stage.servers))
    tool = users[0].stage.recorded_tools(server)[0]["name"]
    with ExitStack() as sessions:
        running = []
        for user in users:
            opened = sessions.enter_context(user.session())
            running.append((user, opened(user.window()), opened(user.wrapper(server))))
        for _, window, wrapper in running:
            search(window, WARM_UP_QUERY)
            wrapper.call(tool, {})
        time.sleep(_SETTLE_SECONDS)
        for query in dict.fromkeys(row["query"] for row in read_rows(TASKS)[:_QUERIES]):
            for user, window, _ in running:
                samples[user, LATER].append(search(window, query).seconds)
        for user, _, wrapper in running * _CALL_TURNS:
            samples[user, CALL] += [wrapper.call(tool, {}).seconds for _ in range(_CALLS_A_TURN)]
    for (user, measure), seconds in samples.items():
        user.figures[measure] = median(seconds)


def rows(ours: Figures, other: Figures | None) -> Iterator[list[str]]:
    for measure, limit in _LIMITS.items():
        is_memory = measure in (IDLE, SEARCHED, KEEP_NAMES)
        sides = [side[measure] for side in (ours, other) if side]
        row = [measure, *(megabytes(n) if is_memory else f"{n * 1000:,.2f} ms" for n in sides)]
        if other:
            # A checkout that loads the model at its start has done part of that before the search.
            ratio = ours[measure] / other[SPAWN if measure == FIRST else measure]
            verdict = (
                [f"{limit:g}", "met" if ratio <= limit else "**missed**"] if limit else ["", ""]
            )
            row += [f"{ratio:.2f}", *verdict]
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="starts to time the first search by")
    add_checkout_option(parser)
    options = parser.parse_args()
    if sys.platform != "linux":
        raise ToolsearchError("PSS is measured only on Linux.")
    files = sorted((data_folder() / INVENTORIES).glob("*.json"))
    recordings = {file.stem: json.loads(file.read_bytes()) for file in files}
    stage = Stage.build(INDEXES / "windows", "inventories", recordings)
    stages = [stage, *([stage.run_by(options.checkout)] if options.checkout else [])]
    with tempfile.TemporaryDirectory() as folder:
        users = [User(each, Path(folder, str(number))) for number, each in enumerate(stages)]
        for user in users:
            user.stage.prepare()
            with user.session():
                user.install_wrappers()
            weigh_windows(user)
        time_windows(users, options.rounds)
    print(f"{len(files)} servers; {hardware()}\n")
    other = users[1].figures if options.checkout else None
    beside = [str(options.checkout), "ratio", "at most", "target"] if other else []
    print_table(["PSS or median", "this checkout", *beside], rows(users[0].figures, other))
    if other:
        print("The first search's ratio is to the other checkout's time from spawn.")


if __name__ == "__main__":
    run(main, [INVENTORIES])
