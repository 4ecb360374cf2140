"""Measures what the record costs: a call with and without it, and `stats` over a full one."""

import argparse
import contextlib
import json
import random
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

import psutil

from bench.stage import Stage, run
from bench.tables import hardware, megabytes, print_table
from toolsearch.errors import ToolsearchError
from toolsearch.history.events import OTHER_TOOL, Event, Query
from toolsearch.history.stats import read_stats
from toolsearch.history.tables import MAX_DAYS, MAX_EVENTS, append
from toolsearch.report.sections import duration
from toolsearch.store.opening import open_store

_SERVERS, _TOOLS_A_SERVER = 16, 40
_PROXIES_A_SIDE = 3
"""Two processes of the same program differ by a few percent, so one of each would mislead."""
_CALLS_A_TURN = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=15_000, help="with the record, and without")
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


def _variant(stage: Stage, name: str, *, history: bool) -> Stage:
    whole = json.loads(stage.config.read_bytes())
    whole["toolSearch"]["history"] = history
    variant = Stage(stage.config.with_name(f"{name}.json"), stage.index.with_name(name))
    variant.config.write_text(json.dumps(whole), encoding="utf-8")
    variant.view("all")
    return variant


def _time_calls(stage: Stage, calls: int) -> None:
    """The server answers at once, so the record's share of a call is as large as it can be."""
    sides = {on: _variant(stage, f"calls-{on}", history=on) for on in (False, True)}
    call = {"name": "server0__tool_0", "arguments": {"path": "a.txt"}}
    seconds, cpu, order = defaultdict(list), {False: 0.0, True: 0.0}, random.Random(0)
    with contextlib.ExitStack() as stack:
        # Upfront, so that no model is loaded meanwhile. `call_tool` answers in either mode.
        proxies = [
            (on, stack.enter_context(sides[on].serve("false"))) for on in [*sides] * _PROXIES_A_SIDE
        ]
        for on, proxy in proxies:
            proxy.open()
            proxy.call("call_tool", call)
            cpu[on] -= sum(psutil.Process(proxy.pid).cpu_times()[:2])
        for _ in range(max(calls // _CALLS_A_TURN // _PROXIES_A_SIDE, 1)):
            for on, proxy in order.sample(proxies, len(proxies)):
                seconds[on] += [proxy.call("call_tool", call).seconds for _ in range(_CALLS_A_TURN)]
        for on, proxy in proxies:
            cpu[on] += sum(psutil.Process(proxy.pid).cpu_times()[:2])
    for on, side in sides.items():
        with contextlib.closing(open_store(side.index)) as store:
            if (count := read_stats(store).calls) != on * (len(seconds[on]) + _PROXIES_A_SIDE):
                raise ToolsearchError(f"{side.index} has {count} calls, which is not those made.")
    measures = {
        "median": [median(seconds[on]) for on in sides],
        "mean": [fmean(seconds[on]) for on in sides],
        "the proxy's CPU, saving included": [cpu[on] / len(seconds[on]) for on in sides],
    }
    print_table(
        [f"a call ({len(seconds[True]):,} each)", "no record", "recorded", "ratio"],
        [
            [name, f"{off * 1e6:,.0f} µs", f"{on * 1e6:,.0f} µs", f"{on / off:.2f}"]
            for name, (off, on) in measures.items()
        ],
    )


def _time_stats(stage: Stage, rounds: int) -> None:
    empty, full = (_variant(stage, name, history=True) for name in ("empty", "full"))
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
