"""Measures what the record costs: a call with and without it, and `stats` over a full one."""

import argparse
import contextlib
import json
import os
import random
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

import psutil

from bench.harness.stage import Stage, run
from bench.harness.tables import hardware, megabytes, print_table
from toolsearch.errors import ToolsearchError
from toolsearch.history.events import OTHER_TOOL, Event, Query
from toolsearch.history.stats import read_stats
from toolsearch.history.tables import MAX_DAYS, MAX_EVENTS, append
from toolsearch.report.probe import Probe
from toolsearch.report.sections import duration
from toolsearch.store.opening import open_store

_SERVERS, _TOOLS_A_SERVER = 16, 40
_PHASES, _CALLS_A_TURN = 4, 5
_RELOAD_SECONDS, _SAVE_SECONDS = 3, 1.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=10_000, help="with the record, and without")
    parser.add_argument("--rounds", type=int, default=9, help="runs of `stats` over each record")
    options = parser.parse_args()
    print(f"{hardware()}\n")
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    tools = [{"name": f"tool_{n}", "inputSchema": schema} for n in range(_TOOLS_A_SERVER)]
    with tempfile.TemporaryDirectory() as folder:
        servers = {f"server{n}": {"tools": tools} for n in range(_SERVERS)}
        stage = Stage.build(Path(folder), "servers", servers)
        _time_calls(stage, options.calls)
        _time_stats(stage, options.rounds)


def _variant(stage: Stage, name: str) -> Stage:
    """A copy with a config and an index of its own."""
    variant = Stage(stage.config.with_name(f"{name}.json"), stage.index.with_name(name))
    variant.config.write_bytes(stage.config.read_bytes())
    variant.view("all")
    return variant


def _switch(stage: Stage, *, history: bool) -> None:
    whole = json.loads(stage.config.read_bytes())
    whole["toolSearch"]["history"] = history
    stage.config.write_text(json.dumps(whole), encoding="utf-8")


def _time_calls(stage: Stage, calls: int) -> None:
    """Two proxies take turns, one recording and one not. The server answers at once.

    Two processes of one program differ by as much as is being measured, so they swap roles.
    """
    stages = [_variant(stage, name) for name in ("first", "second")]
    call = {"name": "server0__tool_0", "arguments": {"path": "a.txt"}}
    seconds: dict[bool, list[float]] = {False: [], True: []}
    cpu, order = {False: 0.0, True: 0.0}, random.Random(0)
    with contextlib.ExitStack() as stack:
        # On one core, saving cannot hide on another, and it does not matter where a process lands.
        if hasattr(os, "sched_setaffinity"):
            stack.callback(os.sched_setaffinity, 0, cores := os.sched_getaffinity(0))
            os.sched_setaffinity(0, [max(cores)])
        # Upfront, so that no model is loaded meanwhile. `call_tool` answers in either mode.
        proxies = [stack.enter_context(each.serve("false")) for each in stages]
        for proxy in proxies:
            proxy.open()
            proxy.call("call_tool", call)
        for phase in range(_PHASES):
            roles = [(phase % 2 == number, proxy) for number, proxy in enumerate(proxies)]
            for each, (on, _) in zip(stages, roles, strict=True):
                _switch(each, history=on)
            time.sleep(_RELOAD_SECONDS)
            before = {on: _cpu_seconds(proxy) for on, proxy in roles}
            for _ in range(max(calls // _CALLS_A_TURN // _PHASES, 1)):
                for on, proxy in order.sample(roles, 2):
                    turn = [proxy.call("call_tool", call) for _ in range(_CALLS_A_TURN)]
                    seconds[on] += [reply.seconds for reply in turn]
            time.sleep(_SAVE_SECONDS)
            for on, proxy in roles:
                cpu[on] += _cpu_seconds(proxy) - before[on]
    recorded = 0
    for each in stages:
        with contextlib.closing(open_store(each.index)) as store:
            recorded += read_stats(store).calls
    if recorded != len(seconds[True]):
        raise ToolsearchError(f"{recorded} calls were recorded, not {len(seconds[True])}.")
    measures = {
        "median": [median(seconds[on]) for on in seconds],
        "mean": [fmean(seconds[on]) for on in seconds],
        "the proxy's CPU, saving included": [cpu[on] / len(seconds[on]) for on in seconds],
    }
    print_table(
        [f"a call ({len(seconds[True]):,} each)", "no record", "recorded", "ratio"],
        [
            [name, f"{off * 1e6:,.0f} µs", f"{on * 1e6:,.0f} µs", f"{on / off:.2f}"]
            for name, (off, on) in measures.items()
        ],
    )


def _cpu_seconds(proxy: Probe) -> float:
    return float(sum(psutil.Process(proxy.pid).cpu_times()[:2]))


def _time_stats(stage: Stage, rounds: int) -> None:
    empty, full = (_variant(stage, name) for name in ("empty", "full"))
    with contextlib.closing(open_store(full.index)) as store:
        append(store, _month())
    seconds = defaultdict(list)
    for _ in range(rounds + 1):
        for side, events in ((empty, 0), (full, MAX_EVENTS)):
            started = time.perf_counter()
            printed = subprocess.check_output(side.command("stats", "--json"), env=side.environment)
            seconds[events].append(time.perf_counter() - started)
            if (stats := json.loads(printed))["calls"] + stats["searches"] != events:
                raise ToolsearchError(f"`stats` did not count {events} events.")
    none, all_ = (median(samples[1:]) for samples in seconds.values())
    size = megabytes((full.index / "index.sqlite").stat().st_size)
    print_table(
        ["", "no event", f"{MAX_EVENTS:,} events ({size})", "ratio"],
        [["`toolsearch stats`", duration(none), duration(all_), f"{all_ / none:.2f}"]],
    )


def _month() -> list[Event]:
    """A made-up month that uses every tool. A third is searches, and a fifth of them miss."""
    pick, now, events = random.Random(0), time.time(), []
    names = [f"server{s}__tool_{t}" for s in range(_SERVERS) for t in range(_TOOLS_A_SERVER)]
    for number in range(MAX_EVENTS):
        tool = pick.choice(names)
        event = Event(
            now - (MAX_DAYS - 1) * 86_400 * (1 - number / MAX_EVENTS),
            tool,
            tool.partition("__")[0],
            "ok" if pick.random() < 0.9 else pick.choice(["error", "refused", "failed"]),
            seconds=pick.lognormvariate(-3, 1.5),
            tokens=pick.randrange(2000),
            client="editor",
            conversation=number // 20,
            sent=3000,
            upfront=90_000,
        )
        if number % 3 == 0:
            miss = OTHER_TOOL if pick.random() < 0.2 else ""
            query = Query(
                f"find the thing of number {number}",
                tuple(pick.sample(names, 10)),
                miss,
                tool,
                number,
            )
            event = event._replace(tool="search_tools", server="", upfront=0, queries=(query,))
        events.append(event)
    return events


if __name__ == "__main__":
    run(main)
