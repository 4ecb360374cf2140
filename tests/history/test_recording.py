"""What real proxies record of their clients' searches and calls."""

import contextlib
import time

import psutil
import pytest

from tests.harness.clients import RemoteError, refusal_of, value_of
from tests.harness.waiting import until
from tests.harness.workshop import tool
from toolsearch.history.events import Event
from toolsearch.history.stats import read_stats
from toolsearch.history.tables import MAX_DAYS, append, read_events
from toolsearch.store.opening import open_store

LOG = tool("log", "Show commits.", {"type": "object", "properties": {"path": {}}})
SECRET = "hush-7f3a"


def recorded(shop, count=0):
    def read():
        with contextlib.closing(open_store(shop.index)) as store:
            return read_events(store)

    until(lambda: len(read()) >= count, f"{count} events")
    return read()


def text(words, **fields):
    return {"content": [{"type": "text", "text": words}], **fields}


@pytest.mark.parametrize("http", [False, True], ids=["stdio", "http"])
@pytest.mark.slow(but="legacy-client-stdio")
def test_each_outcome_is_recorded_with_no_argument_and_no_result(shop, modern, http):
    server = shop.server(tools=["work", LOG])
    options = {"modern": modern, "name": "ed\0itor"}
    client = (shop.serve_http() if http else shop).connect(**options)
    client.call("one__work", do="return", result=text(SECRET.ljust(400)))
    client.call("one__work", do="return", result=text(SECRET, isError=True))
    client.direct("one__log", path=SECRET, limit=2)
    refusal_of(client.call("one__log", paths=SECRET))
    refusal_of(client.call("one__wrok\0", token=SECRET))
    with pytest.raises(RemoteError):
        client.call("one__work", do="fail", error={"code": -32602, "message": SECRET})
    client.call("one__work", do="print", line=SECRET)
    assert SECRET in refusal_of(client.call("one__work", do="die"))

    ok, error, extra, slip, unknown, failed, _, died = events = recorded(shop, 8)
    assert [event.outcome for event in events] == [
        *("ok", "error", "ok", "refused", "refused", "failed", "ok", "failed")
    ]
    assert (ok.server, ok.tool, ok.tokens, ok.client) == ("one", "one__work", 100, "ed itor")
    assert ok.seconds > 0 and not error.reason and len({e.conversation for e in events}) == 1
    assert [event.undeclared for event in events if event.undeclared] == [extra.undeclared]
    assert extra.undeclared == "limit" and server.got("tools/call")[2]["arguments"]["limit"] == 2
    assert slip.reason == 'one__log was not run: "paths" is not an argument; it is "path".'
    assert (unknown.server, unknown.tool) == ("", "one__wrok\u2026")
    assert "Did you mean: one__work" in unknown.reason
    assert failed.reason == "The server answered error -32602."
    assert 'Server "one"' in died.reason
    assert not any(SECRET.encode() in file.read_bytes() for file in shop.index.glob("index.*"))


def test_a_refusal_that_quotes_an_argument_or_a_server_is_recorded_without_it(shop):
    skill = shop.folder / "skills" / "recap" / "SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: recap\ndescription: Sum up.\n---\nBe brief.")
    shop.server()
    shop.entries["gone"] = {"command": f"absent-{SECRET}"}
    shop.save(mode=True, skills=["skills"])
    client = shop.connect()
    for result in (
        client.call(f'one__work(token="{SECRET}")'),
        client.call("gone__work"),
        client.call("skills__recap", file=SECRET),
        client.direct("search_tools", query="work", server=SECRET),
    ):
        assert SECRET in refusal_of(result)
    whole_call, down, *_ = events = recorded(shop, 4)
    assert all(event.reason and SECRET not in repr(event) for event in events)
    assert whole_call.tool == "one__work\u2026"
    assert down.reason.endswith('Server "gone" could not start: its command was not found.')


def test_forget_leaves_no_query_in_the_files_while_a_proxy_has_them_open(shop):
    def on_disk():
        return any(SECRET.encode() in file.read_bytes() for file in shop.index.glob("index.*"))

    shop.server()
    shop.save(mode=True)
    shop.connect().search(f"select:{SECRET}")
    until(on_disk)
    shop.run("forget", "--yes")
    assert not on_disk()


def test_use_from_the_shell_alone_also_drops_old_events(shop):
    shop.server()
    with contextlib.closing(open_store(shop.index)) as store:
        append(store, [Event(time.time() - (MAX_DAYS + 1) * 86_400, "old")])
        shop.run("call", "one__work")
        with store.database.transaction(write=False) as db:
            assert db.run("SELECT tool FROM events") == [("one__work",)]


@pytest.mark.posix
def test_a_call_that_the_end_of_the_proxy_cuts_off_is_recorded(shop):
    server, client = shop.server(), shop.connect()
    client.start_call("one__work", do="hold")
    server.wait_for("tools/call")
    client.process.terminate()
    client.process.wait()
    assert [event.outcome for event in recorded(shop)] == ["cancelled"]


@pytest.mark.parametrize(
    ("settings", "events"),
    [({"learn": False}, 0), ({"history": False}, 0), ({"learn": False, "history": True}, 1)],
)
@pytest.mark.slow(but="settings0-0")
def test_the_key_follows_learn_unless_it_is_set(shop, settings, events):
    shop.server()
    shop.save(**settings)
    shop.run("call", "one__work")
    assert [(e.client, e.sent) for e in recorded(shop)] == [("shell", 0)] * events


def test_a_scripts_calls_carry_it_and_results_that_no_model_read_are_counted(shop):
    shop.server(entry={"maxResultTokens": 200})
    shop.save(scripts=True)
    client, large = shop.connect(), {"do": "return", "result": text("x" * 4000)}
    for _ in range(2):
        client.script(f'len(await call_tool("one__work", {large}))')
    client.call("one__work", **large)
    inner, outer, second, _, cut = recorded(shop, 5)
    assert outer.tool == "run_script" and inner.script == outer.script != second.script
    assert (inner.tokens, inner.withheld, inner.sent) == (1000, 1000, 0) and outer.sent
    assert (cut.script, cut.tokens) == ("", 1000) and 800 <= cut.withheld < 900


def test_a_search_that_was_reworded_missed_and_the_steps_of_a_job_did_not(shop):
    shop.server(tools=["a", "b", "c", "d", "e"], entry={"prefix": ""})
    shop.save(mode=True)
    client = shop.connect()
    for step in ["select:a", "select:b", "b", "a", "select:c", "a", "select:d", "d", "e"]:
        client.search(step) if ":" in step else client.call(step)
    events = recorded(shop, 9)
    assert [(q.text[-1], q.miss, q.led_to) for event in events for q in event.queries] == [
        ("a", "", "a"),
        ("b", "", "b"),
        ("c", "other tool", "d"),
        ("d", "", "d"),
    ]
    assert [event.tool for event in events if event.searched] == ["b", "a", "d"]


@pytest.mark.slow
def test_the_service_records_each_identity_apart(shop):
    shop.server()
    shop.save(tokens={name: {"token": name * 16} for name in ("ann", "bob")})
    service = shop.serve_http()
    for name in ("ann", "bob", "ann"):
        headers = {"authorization": f"Bearer {name * 16}"}
        service.connect(modern=True, headers=headers).call("one__work")
    ann, bob, again = recorded(shop, 3)
    assert "ann" in ann.identity and "bob" in bob.identity
    assert ann.conversation == again.conversation != bob.conversation


@pytest.mark.linux
@pytest.mark.slow
def test_a_full_disk_costs_no_call_and_the_record_catches_up(shop):
    server, client = shop.server(), shop.connect()
    client.call("one__work")
    recorded(shop, 1)
    unlimited = psutil.RLIM_INFINITY
    # The index's log is past this size already. The server is running, and keeps its own limit.
    psutil.Process(client.process.pid).rlimit(psutil.RLIMIT_FSIZE, (8000, unlimited))
    assert [value_of(client.call("one__work", do="count")) for _ in range(3)] == [1, 2, 3]
    until(lambda: "goes on from memory" in client.process.log())
    assert value_of(client.call("one__work", do="count")) == 4
    assert len(recorded(shop)) == 1
    psutil.Process(client.process.pid).rlimit(psutil.RLIMIT_FSIZE, (unlimited, unlimited))
    until(lambda: "can be used again" in client.process.log())
    assert client.close() == 0
    assert len(recorded(shop)) == len(server.got("tools/call")) == 5


@pytest.mark.slow
def test_a_forbidden_call_is_recorded_with_its_server_and_the_true_reason(shop):
    names = ["work", "denied", "unlisted", "narrowed", "changed"]
    server = shop.server(tools=names, entry={"onChange": "hold"})
    shop.server("two")
    shop.run("call", "one__denied")
    shop.run("status", "two")
    server.change(tools=[*map(tool, names[:-1]), tool("changed", "Something else.")])
    shop.entries["one"] |= {"denyTools": ["denied"], "allowTools": ["w*", "d*", "n*", "c*"]}
    shop.entries["off"] = {"command": "c", "disabled": True}
    shop.save(mode=True, profiles={"p": {"servers": ["one"], "denyTools": ["narrowed"]}})
    client = shop.connect("--profile", "p")
    client.call("one__work")
    expected = {
        "one__denied": ("one", "one__denied", "denyTools"),
        "denied": ("one", "one__denied", "denyTools"),
        "one__unlisted": ("one", "one__unlisted", "allowTools"),
        "one__narrowed": ("one", "one__narrowed", 'profile "p"'),
        "two__work": ("two", "two__work", 'profile "p"'),
        "one__changed": ("one", "one__changed", "is held"),
        "off__work": ("off", "off__work", "is disabled"),
        "one__absent": ("", "one__absent", "There is no tool"),
    }
    for name in expected:
        told = refusal_of(client.call(name))
        assert told.startswith(f'There is no tool "{name}".') != (name == "one__changed")
        assert not any(word in told for word in ("denyTools", "allowTools", "profile"))
    events = recorded(shop, 2 + len(expected))[2:]
    for event, (owner, public, cause) in zip(events, expected.values(), strict=True):
        assert (event.server, event.tool, event.outcome) == (owner, public, "refused")
        assert cause in event.reason
    with contextlib.closing(open_store(shop.index)) as store:
        append(store, [Event(time.time(), "one__denied", outcome="refused")])  # As 0.1.0 kept it.
        [use] = (use for use in read_stats(store).tools if use.tool == "one__denied")
    assert (use.server, use.outcomes) == ("one", {"ok": 1, "refused": 3})
