"""A script that runs away is stopped, harms no other call, and leaves no process."""

import asyncio
import sys

import psutil
import pytest

from tests.harness.clients import refusal_of, value_of
from tests.harness.processes import interpreter_of
from tests.harness.waiting import is_running, until
from toolsearch import Proxy
from toolsearch.config.load import load_config
from toolsearch.errors import ConfigError

HOLD = 'await call_tool("one__work", {"do": "hold"})'
BEGUN = 'await call_tool("one__work")\n'
SHARED = "x = [1]\nfor _ in range(60): x = [x, x]\n"
COPIES = f"""
x, held = "x" * 5_000_000, {HOLD.removeprefix("await ")}
for _ in range(99): waiting = call_tool("one__work", {{"x": x}})
await waiting
"""
UNCHECKED = f"NameError\n{SHARED}"
"""A script that mentions `NameError` has no name checked, so it can reach the bridge."""
RUNAWAYS = {
    "while True: pass": "cpuSeconds",
    "while True:\n  try:\n    while True: pass\n  except BaseException: pass": "cpuSeconds",
    'import ast\nwhile True: ast.literal_eval("[" + "0," * 20_000 + "]")': "cpuSeconds",
    'x = []\nwhile True: x.append("a" * 100_000 + str(len(x)))': "memoryMegabytes",
    'ast.literal_eval("[" + "0," * 5_000_000 + "]")': "toolSearch.scripts.",  # In the worker.
    '"a" * 10**11': "memoryMegabytes",
    "def f(): f()\nf()": "line 1: RecursionError",
    'while True:\n  try: print("x" * 999)\n  except BaseException: pass': "maxPrintedBytes",
    '"x" * 20_000_000': "maxResultBytes",
    SHARED + "x": "toolSearch.scripts.",
    SHARED + 'await call_tool("one__work", {"x": x})': "toolSearch.scripts.",
    'await call_tool("one__work", {"x": "x" * 10_000_000})': "maxArgumentBytes",
    COPIES: "memoryMegabytes",
    "x = []\nfor _ in range(50_000): x = [x]\nx": "more than 100 levels",
    'while True:\n  try: await call_tool("one__work")\n  except BaseException: pass': "maxCalls",
    UNCHECKED + '_script_bridge.dump = lambda value: ("", x)': "Expected `str`",
    UNCHECKED + 'await _script_send(("one__work", "{}", x, False))': "Expected `str`",
    "#" * 100_001: "maxCodeBytes",
}


def workers(process):
    return [p for p in interpreter_of(process.pid).children() if p.name().startswith("monty")]


def start(client, code):
    return client.start("tools/call", name="run_script", arguments={"code": code})


@pytest.mark.slow
def test_each_runaway_names_its_limit_and_the_proxy_ends_cleanly(shop):
    shop.server()
    shop.save(
        scripts={"cpuSeconds": 0.5, "memoryMegabytes": 64, "maxCalls": 200, "maxConcurrentCalls": 1}
    )
    client, seen = shop.connect(), set()
    for code, limit in RUNAWAYS.items():
        assert limit in refusal_of(client.script(code)), code
        assert value_of(client.script(BEGUN))["calls"] == 1
        seen |= set(workers(client.process))
    assert seen
    assert client.close() == 0
    until(lambda: not any(is_running(worker.pid) for worker in seen), "the workers to end")


def test_the_proxy_does_not_keep_the_long_names_that_a_script_calls(shop):
    server = shop.server()
    shop.save(scripts={"memoryMegabytes": 32})
    client = shop.connect()
    client.script(BEGUN)
    proxy = interpreter_of(client.process.pid)
    before = proxy.memory_info().rss
    calls = 'for _ in range(50):\n  try: await call_tool("x" * 3_000_000)\n  except Exception: pass'
    running = start(client, f"{calls}\n{HOLD}")
    server.wait_for("tools/call", 2)
    assert proxy.memory_info().rss - before < 64 * 2**20
    client.cancel(running)


@pytest.mark.parametrize("rest", ["while True: pass", HOLD], ids=["computing", "calling"])
@pytest.mark.slow
def test_a_script_can_be_cancelled_killed_or_left_while_other_calls_go_on(shop, rest):
    server = shop.server()
    shop.save(scripts={"cpuSeconds": 200, "maxConcurrentScripts": 1})
    client = shop.connect()

    def begin():
        calls = len(server.got("tools/call")) + 1 + (rest == HOLD)
        running = start(client, BEGUN + rest)
        server.wait_for("tools/call", calls)
        assert value_of(client.call("one__work"))["tool"] == "work"
        assert "maxConcurrentScripts" in refusal_of(client.script("1"))
        [worker] = [worker for worker in workers(client.process) if is_running(worker.pid)]
        return running, worker

    running, worker = begin()
    client.cancel(running)
    until(lambda: not is_running(worker.pid), "the worker to end")
    until(lambda: not client.script("1").get("isError"), "room for the next script")

    running, worker = begin()
    worker.kill()
    report = refusal_of(client.finish(running))
    assert "worker process died" in report and "Calls that had run: one__work." in report
    if rest == HOLD:
        assert "outcome is unknown: one__work." in report
        server.wait_for("notifications/cancelled", 2)

    running, worker = begin()
    assert client.close() == 0
    until(lambda: not is_running(worker.pid), "the worker to end")


@pytest.mark.slow
def test_the_clock_stops_a_wait_but_not_for_the_user(shop):
    server = shop.server(tools=["work", "drop"], entry={"confirmTools": ["drop"]})
    shop.save(scripts={"timeoutSeconds": 3})

    def answer(method, params):
        # The user takes until two later scripts have run out of time.
        late = [start(client, code) for code in (HOLD, "import time\ntime.sleep(500)")]
        reports.extend(refusal_of(client.finish(script)) for script in late)
        return {"action": "accept"}

    client, reports = shop.connect(answer=answer), []
    client.script(BEGUN)
    assert value_of(client.script('await call_tool("one__drop")'))["calls"] == 1
    assert [report.count("timeoutSeconds") for report in reports] == [1, 1]
    assert "outcome is unknown: one__work." in reports[0]
    server.wait_for("notifications/cancelled")


def test_calls_run_together_up_to_the_limit(shop):
    server, release = shop.server(), shop.folder / "release"
    shop.save(scripts={"maxConcurrentCalls": 3})
    client = shop.connect()
    held = f'call_tool("one__work", {{"do": "hold", "until": {str(release)!r}}})'
    running = start(client, f"import asyncio\nawait asyncio.gather(*[{held} for _ in range(7)])")
    server.wait_for("tools/call", 3)
    client.script(BEGUN)
    assert len(server.got("tools/call")) == 4
    release.touch()
    assert len(value_of(client.finish(running))["result"]) == 7


@pytest.mark.anyio
async def test_closing_a_python_proxy_ends_its_scripts_and_workers(shop):
    server = shop.server()
    shop.save(scripts=True)
    async with Proxy.open(shop.config, index=shop.index) as proxy:
        running = asyncio.create_task(proxy.call("run_script", {"code": HOLD}))
        await asyncio.to_thread(server.wait_for, "tools/call")
        assert value_of(await proxy.call("run_script", {"code": "1"}))["result"] == 1
        started = workers(psutil.Process())
    assert len(started) == 2 and not any(is_running(worker.pid) for worker in started)
    assert "proxy is stopping" in refusal_of(await running)


@pytest.mark.anyio
async def test_a_platform_without_the_sandbox_is_told_so(shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    monkeypatch.delitem(sys.modules, "toolsearch.scripts.sandbox", raising=False)
    async with Proxy.open({"toolSearch": {"scripts": True}}, index=shop.index) as proxy:
        assert "need pydantic-monty" in refusal_of(await proxy.call("run_script", {"code": "1"}))


@pytest.mark.parametrize(
    ("scripts", "said"),
    [
        ("yes", "scripts: must be true, false or an object"),
        ({"cpuSeconds": 0}, "scripts.cpuSeconds: must be a number of at least"),
        ({"maxCall": 5}, 'Did you mean "maxCalls"'),
    ],
)
def test_a_wrong_limit_is_refused_by_name(shop, scripts, said):
    shop.save(scripts=scripts)
    with pytest.raises(ConfigError, match=said):
        load_config([shop.config])
