"""`toolsearch wrap` shows one server as that server would show itself."""

import json
import os
import subprocess
import sys
import threading
import time

import psutil
import pytest

from tests.harness.clients import RemoteError, StdioClient, refusal_of, value_of
from tests.harness.processes import KILLED
from tests.harness.waiting import is_running, until
from tests.harness.workshop import tool

BOTH_ERAS = ["legacy", "modern"]
NAMES = ("search_tools", "call_tool", "read_result", "rerank", "a.b", "a_b", "größe x", "n" * 200)
TOOLS = [
    *map(tool, NAMES),
    tool("for_an_app", _meta={"ui": {"visibility": ["app"]}}),
    tool("careful", _meta={"anthropic/requiresUserInteraction": True}),
]
INSTRUCTIONS = "  <Read> this.\n" * 3000


@pytest.fixture
def wrap(shop):
    def wrap(server, modern=False, *, options=(), python=(), cwd=shop.folder, opens=True, **client):
        entry = server.entry
        words = ["wrap", "--name", "one", "--index", str(shop.index), *options, "--"]
        process = shop.spawn(
            [sys.executable, *python, "-m", "toolsearch", *words, entry["command"], *entry["args"]],
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if python else None,
        )
        made = StdioClient(process, modern=modern, **client)
        return made.open() if opens else made

    return wrap


@pytest.mark.slow(but="legacy-client")
def test_every_name_and_the_instructions_are_the_server_s_own(shop, wrap, modern):
    offer = {"tools": TOOLS, "prompts": [{"name": "p.q"}], "instructions": INSTRUCTIONS}
    server = shop.server(**offer, eras=BOTH_ERAS)
    wrap(server, modern).close()
    starts = len(server.pids())
    client = wrap(server, modern)
    assert client.opening["instructions"] == INSTRUCTIONS
    assert client.request("tools/list")["tools"] == TOOLS
    assert client.request("prompts/list")["prompts"] == [{"name": "p.q"}]
    assert len(server.pids()) == starts
    for definition in TOOLS:
        assert not client.direct(definition["name"], name="a_b").get("isError")
    called = [call["name"] for call in server.got("tools/call")]
    assert called == [definition["name"] for definition in TOOLS]


@pytest.fixture
def listed(shop, wrap):
    """A server that a wrapper has listed and left, and a new wrapper's client."""

    def listed(modern=False, client=None, **spec):
        server = shop.server(**{"eras": BOTH_ERAS, **spec})
        leave(wrap(server, modern))
        return server, wrap(server, modern, **(client or {}))

    return listed


def leave(client):
    names = list(client.tools())
    assert client.close() == 0
    return names


def start(client, name="work", **arguments):
    return client.start("tools/call", name=name, arguments=arguments)


def saved_files(shop):
    return [path for path in (shop.index / "wrapped").rglob("*") if path.is_file()]


def test_it_imports_little_when_idle_and_no_library_in_use(shop, wrap):
    def imported(use):
        client = wrap(server, python=["-X", "importtime"])
        use(client)
        client.close()
        with client.process.stderr as lines:
            return {line.split()[-1].decode() for line in lines}

    server, heavy = shop.server(), {"asyncio", "click", "msgspec", "ssl", "sqlite3", "logging"}
    in_use = imported(lambda client: client.direct("work", do="print", line="hello"))
    assert "subprocess" in in_use and not in_use & heavy
    idle = imported(lambda client: client.tools())
    assert "json" in idle and not idle & {*heavy, "typing", "subprocess", "hashlib", "pathlib"}


def test_the_server_gets_the_client_s_handshake_and_any_method(listed):
    able = {"experimental": {"x": {}}}
    server, client = listed(client={"name": "editor", "capabilities": able})
    assert client.opening["serverInfo"]["name"] == "scripted"
    assert client.request("ping") == client.request("logging/setLevel", level="error") == {}
    assert client.request("prompts/list") == {"prompts": []}
    assert len(server.pids()) == 1
    with pytest.raises(RemoteError, match="Method not found"):
        client.request("acme/thing", size=1)
    hello = server.got("initialize")[-1]
    assert (hello["clientInfo"]["name"], hello["capabilities"]) == ("editor", able)
    assert server.got("acme/thing") == [{"size": 1}]
    assert server.got("logging/setLevel") == [{"level": "error"}]
    assert len(server.got("notifications/initialized")) == 2


@pytest.mark.parametrize("on_probe", [None, "ignore", "exit"])
def test_a_legacy_server_is_not_started_to_refuse_the_probe_again(shop, wrap, on_probe):
    server = shop.server(on_probe=on_probe)
    for window in range(2):
        starts, client = len(server.pids()), wrap(server, True, opens=False)
        probe = client.start("server/discover")
        if window or on_probe != "ignore":
            with pytest.raises(RemoteError):
                client.finish(probe)
        client.modern = False
        assert leave(client.open()) == ["work"]
    assert len(server.pids()) == starts


def test_an_older_client_is_answered_in_its_own_revision(listed):
    server, client = listed(client={"version": "2025-03-26"})
    assert (client.opening["protocolVersion"], len(server.pids())) == ("2025-03-26", 1)


def test_a_server_that_has_left_the_client_s_era_is_asked_by_the_next_window(listed, wrap):
    server, client = listed(True)
    server.change(eras=["legacy"])
    assert "Reconnect" in refusal_of(client.direct("work"))
    with pytest.raises(RemoteError, match="Method not found"):
        wrap(server, True)


def test_a_listing_is_for_its_variables_capabilities_and_folder(shop, wrap):
    server, host = shop.server(app_tools=[tool("show")]), {"io.modelcontextprotocol/ui": {}}

    def starts(value="a", **options):
        shop.env["FLAVOUR"], before = value, len(server.pids())
        leave(wrap(server, options=["--env", "FLAVOUR"], **options))
        return len(server.pids()) - before

    assert [starts("a"), starts("b"), starts("a")] == [1, 1, 0]
    folders = [shop.folder / name for name in "xy"]
    assert [folder.mkdir() or starts(cwd=folder) for folder in folders] == [1, 0]

    client = wrap(server, options=["--env", "FLAVOUR"], capabilities={"extensions": host})
    client.direct("work")
    client.wait_to_hear("tools/list_changed")
    client.close()
    for able, names in (({}, ["work"]), ({"extensions": host}, ["show"])):
        assert leave(wrap(server, options=["--env", "FLAVOUR"], capabilities=able)) == names


def test_a_day_old_listing_is_served_and_then_renewed(shop, listed, wrap, modern):
    server, _ = listed(modern)
    server.change(tools=[tool("new")])
    for path in saved_files(shop):
        os.utime(path, (time.time() - 90_000,) * 2)
    client = wrap(server, modern)
    client.listen(toolsListChanged=True)
    assert list(client.tools()) == ["work"]
    client.wait_to_hear("tools/list_changed")
    until(lambda: not any(map(is_running, server.pids())), "the server's end")
    assert list(client.tools()) == leave(wrap(server, modern)) == ["new"]
    assert len(server.pids()) == 2
    assert len(client.heard("subscriptions/acknowledged")) == modern


@pytest.mark.parametrize("damage", [b"", b"[]\n", b'{"lists": ["tools/list"]}\n[{"na', b"\xff"])
def test_a_damaged_listing_costs_a_start(shop, wrap, damage):
    server = shop.server()
    leave(wrap(server))
    saved_files(shop)[0].write_bytes(damage)
    assert leave(wrap(server)) == leave(wrap(server)) == ["work"]
    assert len(server.pids()) == 2


def test_secrets_are_in_no_file_and_no_error(shop, wrap):
    key, value = "k9Xq72hhPz41", "plain-value"
    server = shop.server()
    server.entry["args"] += ["--api-key", key]
    shop.env["SETTING"] = value
    client = wrap(server, options=["--env", "SETTING"])
    client.direct("work", do="print", line=f"using {key} and {value}")
    assert "using *** and ***" in refusal_of(client.direct("work", do="die"))
    client.close()
    log = shop.folder / "state" / "logs" / "one.log"
    assert "using *** and ***" in log.read_text()
    stored = "".join(f"{path}{path.read_text()}" for path in (log, *saved_files(shop)))
    assert key not in stored and value not in stored


def test_after_a_death_only_the_handshake_and_the_subscriptions_are_repeated(listed, modern):
    tools, uri = ["work", tool("read", annotations={"readOnlyHint": True})], "notes://a"
    server, client = listed(modern, tools=tools, resources=[])
    if not client.listen(resourceSubscriptions=[uri]):
        client.request("resources/subscribe", uri=uri)
        client.request("logging/setLevel", level="error")
    client.direct("work")
    held = start(client, do="hold")
    server.wait_for("tools/call", 2)
    psutil.Process(server.pids()[-1]).kill()
    said = refusal_of(client.finish(held))
    assert said.startswith("The outcome is unknown") and KILLED in said
    assert value_of(client.direct("read", do="update", uri=uri)) == "updated"
    assert len(client.wait_to_hear("resources/updated")) == 1
    assert "state that they set up was lost" in refusal_of(client.direct("work"))
    assert value_of(client.direct("work"))["tool"] == "work"
    assert len(server.got("tools/call")) == 4
    assert len(server.got("logging/setLevel")) == (0 if modern else 2)
    assert (len(client.heard("subscriptions/acknowledged")), client.strays) == (modern, [])


@pytest.mark.system
def test_an_answer_to_a_dead_server_s_question_does_not_reach_the_next(listed):
    late, old_reply = threading.Event(), []
    question = {"do": "ask", "method": "elicitation/create"}

    def answer(_, params):
        if params["message"] == "old":
            old_reply.append(threading.current_thread())
            late.wait()
        else:
            late.set()
            until(lambda: not old_reply[0].is_alive(), "the late answer")
        return {"action": params["message"]}

    server, client = listed(client={"answer": answer})
    first = start(client, **question, params={"message": "old"})
    until(lambda: old_reply, "the question")
    psutil.Process(server.pids()[-1]).kill()
    assert client.finish(first)["isError"]
    assert client.heard("cancelled") == [{"requestId": client.questions[0]["id"]}]
    second = client.direct("work", **question, params={"message": "new"})
    assert value_of(second) == {"result": {"action": "new"}}


def test_a_hung_start_fails_all_who_wait_and_holds_up_nothing_else(shop, listed):
    shop.env["MCP_TIMEOUT"] = "3000"
    server, client = listed()
    server.change(at_start="hang")
    calls = [start(client) for _ in range(3)]
    client.cancel(calls[1])
    assert list(client.tools()) == ["work"] and client.request("ping") == {}
    assert not calls[0].done()
    for call in (calls[0], calls[2]):
        assert "no answer within 3 s" in refusal_of(client.finish(call))
    assert (len(server.pids()), calls[1].done()) == (2, False)
    until(lambda: not is_running(server.pids()[-1]), "the end of the hung server")


@pytest.mark.parametrize("how", ["close", "kill", "terminate"])
def test_no_process_outlives_the_wrapper(shop, wrap, how):
    server = shop.server(at_start="stubborn")
    client = wrap(server)
    client.direct("work")
    getattr(client if how == "close" else client.process, how)()
    assert len(server.pids()) == 2
    until(lambda: not any(map(is_running, server.pids())), "the end of the server and its child")


@pytest.mark.system
def test_odd_lines_from_either_side_break_nothing(listed):
    _, client = listed(at_start="banner")
    client.write(b'nonsense\n\n7\n{"id": [], "method": "ping"}\n')
    call = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "work"}}
    client.write(json.dumps([{**call, "id": "a"}, {**call, "id": "b"}]).encode() + b"\n")
    until(lambda: len(client.strays) == 5, "an answer to each")
    assert [stray["error"]["code"] for stray in client.strays[:3]] == [-32700, -32600, -32600]
    assert {stray["id"] for stray in client.strays if "result" in stray} == {"a", "b"}
    for text in ({"before": "Working... "}, {"after": " done"}):
        assert value_of(client.direct("work", do="chatter", **text)) == "heard"


@pytest.mark.system
def test_a_missing_command_is_named_and_a_wrong_option_is_refused(shop, wrap):
    server = shop.server()
    server.entry["command"] = "no-such-program"
    with pytest.raises(RemoteError, match='"no-such-program" was not found'):
        wrap(server, options=["--env=READ_BY_CLICK"])
    assert wrap(server, options=["--nonsense"], opens=False).close() == 2


def test_a_first_handshake_is_completed_whatever_comes_before_initialized(shop, wrap):
    server = shop.server()
    client = wrap(server, opens=False)
    client.request("initialize", protocolVersion="2025-11-25", capabilities={})
    client.tools()
    client.notify("notifications/initialized")
    client.direct("work")
    assert len(server.got("notifications/initialized")) == 1


def test_a_change_that_is_announced_during_the_handshake_is_read_after_it(shop, wrap):
    server = shop.server(announces_early=True)
    client = wrap(server, opens=False)
    client.request("initialize", protocolVersion="2025-11-25", capabilities={})
    client.request("ping")
    client.wait_to_hear("tools/list_changed")
    client.notify("notifications/initialized")
    until(lambda: saved_files(shop), "the saved listing")
    methods = [event["method"] for event in server.journal() if "method" in event]
    assert methods == ["initialize", "ping", "notifications/initialized", "tools/list"]


def test_a_server_that_quotes_ids_starts_and_each_call_has_one_answer(shop, listed):
    shop.env["MCP_TIMEOUT"] = "10000"
    server, client = listed()
    server.change(quotes_ids=True)
    call = start(client)
    until(lambda: client.strays or call.done(), "the answer")
    assert client.close() == 0
    with pytest.raises(EOFError):
        client.finish(call)
    assert [stray["id"] for stray in client.strays] == [str(call.id)]


def test_a_question_is_withdrawn_under_the_id_that_the_client_knows(listed):
    never = threading.Event()
    server, client = listed(client={"answer": lambda *_: never.wait(60) and {}})
    question = {"do": "ask", "method": "elicitation/create", "params": {}}
    first = start(client, **question)
    until(lambda: client.questions, "the question")
    psutil.Process(server.pids()[-1]).kill()
    client.finish(first)
    start(client, **question)
    until(lambda: len(client.questions) == 2, "the next run's question")
    client.direct("work", do="withdraw")
    client.direct("work", do="die")
    assert client.heard("cancelled") == [{"requestId": each["id"]} for each in client.questions]
    never.set()
