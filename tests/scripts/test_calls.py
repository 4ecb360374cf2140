"""Every call that a script asks for ends in one reported state, as its server's record shows."""

import random
import re
import threading

import psutil
import pytest

from tests.harness.clients import refusal_of, text_of, value_of
from tests.harness.processes import interpreter_of
from tests.harness.waiting import until
from tests.harness.workshop import tool

HEADINGS = {
    "ran": "Calls that had run",
    "failed": "Calls that answered with an error",
    "unknown": "Calls whose outcome is unknown",
    "notSent": "Calls that were not sent, and did not run",
}


def reported(text):
    """By a call's number, its state, as read from a note or a failure's report."""
    states = {}
    for state, heading in HEADINGS.items():
        found = re.search(rf"{heading}: (.*?)\.(?: In the order asked: ([\d, -]+)\.)?", text)
        if found:
            total = sum(
                int((re.findall(r"(\d+) times", n) or [1])[0]) for n in found[1].split(", ")
            )
            spans = [span.split("-") for span in (found[2] or f"1-{total}").split(", ")]
            numbers = [n for span in spans for n in range(int(span[0]), int(span[-1]) + 1)]
            assert len(numbers) == total and states.keys().isdisjoint(numbers)
            states |= dict.fromkeys(numbers, state)
    return states


def test_writes_left_behind_by_a_refusal_are_reported_as_not_sent(client, sent):
    code = """
writes = [call_tool("wipe" if n == 3 else "one__work", {"do": "hold"}) for n in range(100)]
try:
    await asyncio.gather(*writes)
except RuntimeError:
    pass
"saved"
"""
    answer = value_of(client.script(code))
    client.call("one__work")  # The server has read all that came before this.
    got = len(sent()) - 1
    assert answer["calls"] == got < 20
    assert answer["outcomes"] == {"ran": 0, "failed": 0, "unknown": got, "notSent": 100 - got}
    assert f"one__work ({99 - got} times)" in answer["note"].partition("not sent")[2]


@pytest.mark.parametrize(
    "dropped",
    [
        "saving = asyncio.gather(*[save(n) for n in range(5)])",
        "[save(n) for n in range(5)]",
        "for n in range(5): asyncio.create_task(save(n))",
        "class Store:\n  async def save(self, n): pass\nfor n in range(5): Store().save(n)",
    ],
)
def test_a_script_that_never_awaits_its_own_function_fails(client, dropped):
    code = f'async def save(n): await call_tool("one__work")\nsave\n{dropped}\n"saved 5 rows"'
    assert "before 5 calls of save had finished" in refusal_of(client.script(code))


@pytest.mark.slow
def test_a_call_that_waits_for_the_user_or_for_its_server_did_not_run(shop):
    asked, over, signal = threading.Event(), threading.Event(), shop.folder / "asked"
    server = shop.server(tools=["work", "drop"], entry={"confirmTools": ["drop"]})
    late = shop.server("late")
    shop.save(scripts=True)
    shop.run("index")
    late.change(at_start="hang")

    def answer(method, params):
        asked.set()
        signal.touch()
        over.wait(30)
        return {"action": "cancel"}

    code = f"""
waiting = call_tool("one__drop"), call_tool("late__work")
await call_tool("one__work", {{"do": "hold", "until": {str(signal)!r}}})
1 / 0
"""
    report = refusal_of(shop.connect(answer=answer).script(code))
    over.set()
    assert asked.is_set() and "unknown" not in report
    assert reported(report) == {1: "notSent", 2: "notSent", 3: "ran"}
    assert [call["name"] for call in server.got("tools/call")] == ["work"]


@pytest.mark.slow
def test_the_arguments_of_waiting_calls_stay_near_the_memory_limit(shop):
    shop.server()
    shop.save(scripts={"memoryMegabytes": 16, "maxConcurrentCalls": 1})
    client = shop.connect()
    client.script('await call_tool("one__work")')
    proxy = interpreter_of(client.process.pid)
    sizes, over = [proxy.memory_info().rss], threading.Event()

    def watch():
        while not over.wait(0.01):
            sizes.append(proxy.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    code = """
rows = [{"id": n, "city": "Oslo"} for n in range(5000)]
held = call_tool("one__work", {"do": "hold"})
await asyncio.gather(*[call_tool("one__work", {"rows": rows}) for _ in range(900)])
"""
    report = text_of(client.script(code))
    over.set()
    assert max(sizes) - sizes[0] < 48 * 2**20
    assert "memoryMegabytes" in report


KINDS = {
    "ok": {},
    "error": {"do": "return", "result": {"content": [], "isError": True}},
    "rpc": {"do": "fail", "error": {"code": 1, "message": "no"}},
    "death": {"do": "die"},
    "hold": {"do": "hold"},
    "denied": {},
    "unsendable": {"x": b""},
}
MAX_CALLS = 12


def random_script(pick, rare):
    """Each call goes to a tool of its own, so the server's record has its number."""
    kinds, lines = [], []

    def call():
        [kind] = pick.choices([*KINDS], [12, 2, 1, rare, rare, 2, 1])
        kinds.append(kind)
        return f"ask({kind == 'denied'}, {KINDS[kind]}, {kind!r})"

    for _ in range(pick.randint(1, 4)):
        calls = ", ".join(call() for _ in range(pick.randint(1, 5)))
        forms = ["await asyncio.gather(%s)", "await asyncio.gather(%s, return_exceptions=True)"]
        step = pick.choice([*forms, "dropped = [%s]", "for c in [%s]: await c"]) % calls
        lines.append(f"try:\n  {step}\nexcept Exception: pass" if pick.random() < 0.7 else step)
    prelude = """
asked = []
def ask(denied, arguments, kind):
    asked.append(kind)
    print("asked", kind)
    return call_tool("one__denied" if denied else f"one__t{len(asked)}", arguments)
"""
    return prelude + "\n".join([*lines, pick.choice(["1", "1", "1 / 0"])])


@pytest.mark.parametrize(
    ("seed", "scripts", "rare"),
    [(0, 25, 0), *(pytest.param(n, 15, 0.7, marks=pytest.mark.slow) for n in (1, 2))],
)
def test_the_report_of_calls_equals_the_servers_own_record(shop, seed, scripts, rare):
    pick, seen = random.Random(seed), set()
    tools = [tool(f"t{n}") for n in range(21)]
    server = shop.server(tools=[*tools, "denied"], entry={"denyTools": ["denied"]})
    shop.save(scripts={"maxConcurrentCalls": 3, "maxCalls": MAX_CALLS, "timeoutSeconds": 1})
    client = shop.connect()

    def record():
        until(lambda: not client.call("one__t0").get("isError"), "the server to answer")
        return [int(call["name"][1:]) for call in server.got("tools/call") if call["name"] != "t0"]

    for _ in range(scripts):
        before, code = len(record()), random_script(pick, rare)
        result = client.script(code)
        got, text = record()[before:], text_of(result)
        kinds = re.findall(r"asked (\w+)", text.replace("In the order asked", ""))
        states = reported(text)
        if not result.get("isError"):
            answer = value_of(result)
            states = states or dict.fromkeys(range(1, answer["calls"] + 1), "ran")
            assert answer["calls"] == sum(state != "notSent" for state in states.values())
        # Past the limit, the script is stopped somewhere between printing and asking.
        assert min(len(kinds), MAX_CALLS + 1) <= len(states), text
        assert sorted(states) == list(range(1, len(states) + 1)) and len(got) == len(set(got))
        assert set(got) <= set(states)
        for number, kind in enumerate(kinds[: len(states)], 1):
            if number in got:
                right = {"unknown", {"ok": "ran", "error": "failed", "rpc": "failed"}.get(kind)}
            else:  # A server that dies may leave a call unread in its pipe.
                lost = "death" in kinds and kind not in ("denied", "unsendable")
                right = {"notSent", "unknown"} if lost else {"notSent"}
            assert states[number] in right, (number, code, text)
        seen |= set(states.values())
    assert seen >= set(HEADINGS) - (set() if rare else {"unknown"})


@pytest.mark.linux
def test_a_cancelled_call_that_was_taken_back_unread_was_not_sent(shop):
    server = shop.server(tools=["work", "save"])
    shop.save(scripts=True)
    client = shop.connect()
    client.call("one__work")
    process = psutil.Process(server.pids()[-1])
    process.suspend()
    try:
        until(lambda: process.status() == psutil.STATUS_STOPPED, "the server to stop")
        report = refusal_of(client.script('saving = call_tool("one__save")\n1 / 0'))
    finally:
        process.resume()
    client.call("one__work")
    assert [call["name"] for call in server.got("tools/call")] == ["work", "work"]
    assert reported(report) == {1: "notSent"}
