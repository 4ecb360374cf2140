"""Several windows, and one process for a server that is marked `shared`."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.harness.clients import refusal_of, text_of, value_of
from tests.harness.waiting import is_running, until

FORM = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}


def work(client, **arguments):
    return value_of(client.direct("one__work", **arguments))


def begin(client, **arguments):
    return client.start("tools/call", name="one__work", arguments=arguments)


def pid_of(client):
    return work(client, do="introspect")["pid"]


def window(shop, cwd=None, **variables):
    before = dict(shop.env)
    shop.env |= variables
    try:
        return shop.connect(cwd=cwd)
    finally:
        shop.env = before


@pytest.mark.slow(but="legacy-client-modern-server")
def test_windows_of_either_era_share_a_process_that_outlives_the_first(shop, shared, modern, era):
    shared.change(eras=[era])
    first = shop.connect(modern=modern)
    assert work(first, do="count") == 1
    second = shop.connect(modern=not modern)
    assert work(second, do="count") == 2
    first.close()
    assert work(second, do="count") == 3


@pytest.mark.posix
def test_a_server_that_is_not_marked_stays_a_child_of_its_window(shop, hosts):
    shop.server("one")
    shop.save(mode="false")
    for client in (shop.connect(), shop.connect()):
        assert psutil.Process(pid_of(client)).ppid() == client.process.pid
    assert hosts.status() is None


@pytest.mark.slow
def test_state_lasts_between_commands_and_everything_ends_within_a_minute(shop, shared, hosts):
    shop.save(scripts=True)
    assert "1" in shop.run("call", "one__work", '{"do": "count"}').stdout
    script = shop.folder / "count.py"
    script.write_text('await call_tool("one__work", {"do": "count"})')
    assert "2" in shop.run("run", script).stdout
    client = shop.connect()
    assert work(client, do="count") == 3
    client.close()
    assert is_running(shared.pids()[-1])
    until(lambda: not is_running(shared.pids()[-1]) and not hosts.processes(), "the end", 60)
    assert not [*(hosts.state / "host").glob("*.json")]


@pytest.mark.slow
def test_twenty_windows_that_start_at_once_leave_one_host_and_one_process(shop, shared, hosts):
    with ThreadPoolExecutor(20) as threads:
        clients = list(threads.map(lambda n: shop.connect(modern=n % 2 == 1), range(20)))
        counts = list(threads.map(lambda client: work(client, do="count"), clients))
    assert sorted(counts) == list(range(1, 21))
    assert len(until(lambda: len(found := hosts.processes()) == 1 and found, "one host")) == 1
    assert [server["windows"] for server in hosts.status()["servers"]] == [20]


def test_a_process_has_the_variables_that_its_entry_names_and_no_windows_others(shop, shared):
    shop.entries["one"]["env"] = {"KEY": "${CHOSEN}"}
    shop.entries["one"]["args"] = [*shared.entry["args"], "-e", "PASSED"]
    shop.save()

    def seen(**variables):
        return work(window(shop, **{"CHOSEN": "a", "PASSED": "p", **variables}), do="introspect")

    first = seen(OWN="first", TMPDIR=str(shop.folder))
    assert (first["env"]["KEY"], first["env"]["PASSED"]) == ("a", "p")
    assert "OWN" not in first["env"]
    # What clients and terminals set for each window is no reason for another process.
    path = f"{shop.folder / 'random'}{os.pathsep}{os.environ['PATH']}"
    assert seen(OWN="second", SESSION_ID="2", PATH=path, TMPDIR="/tmp")["pid"] == first["pid"]
    assert seen(CHOSEN="b")["env"]["KEY"] == "b"
    assert seen(PASSED="q")["env"]["PASSED"] == "q"
    assert seen(NODE_PATH="/elsewhere")["env"]["NODE_PATH"] == "/elsewhere"


def test_each_folder_has_a_process_of_its_own(shop, shared):
    (other := shop.folder / "other").mkdir()
    seen = [work(window(shop, folder), do="introspect") for folder in (shop.folder, other)]
    assert [each["cwd"] for each in seen] == [str(shop.folder), str(other)]
    other.rename(shop.folder / "old")
    other.mkdir()
    assert work(window(shop, other), do="introspect")["cwd"] == str(other)


@pytest.mark.posix
@pytest.mark.slow
def test_a_command_that_is_another_program_on_each_path_is_not_shared(shop, shared):
    shop.entries["one"] |= {"command": "srv", "args": []}
    shop.save()
    for name in "ab":
        (program := shop.folder / name / "srv").parent.mkdir()
        words = " ".join([shared.entry["command"], *shared.entry["args"]])
        program.write_text(f"#!/bin/sh\nWHO={name} exec {words}\n")
        program.chmod(0o755)
        client = window(shop, PATH=f"{program.parent}{os.pathsep}{os.environ['PATH']}")
        assert work(client, do="introspect")["env"]["WHO"] == name


def test_a_cancellation_reaches_only_its_own_call_though_the_ids_are_equal(shop, shared):
    clients, release = [shop.connect(), shop.connect()], shop.folder / "release"
    for client in clients:
        work(client)
    held = [begin(c, do="hold", until=str(release / str(n))) for n, c in enumerate(clients)]
    assert held[0].id == held[1].id
    shared.wait_for("tools/call", 4)
    clients[0].cancel(held[0])
    shared.wait_for("notifications/cancelled")
    [cancelled] = shared.got("notifications/cancelled")
    calls = {e["id"]: e["params"] for e in shared.journal() if e.get("method") == "tools/call"}
    assert calls[cancelled["requestId"]]["arguments"]["until"].endswith("0")
    release.mkdir()
    (release / "1").touch()
    assert value_of(clients[1].finish(held[1])) == shared.pids()[-1]


@pytest.mark.slow(but="legacy-client-legacy-server")
def test_a_question_and_progress_reach_only_the_window_that_called(shop, shared, modern, era):
    shared.change(eras=[era])
    clients = [
        shop.connect(
            modern=modern, answer=lambda *_, n=n: {"action": "accept", "content": {"n": n}}
        )
        for n in range(2)
    ]
    for client in clients:
        work(client)
    for n, client in enumerate(clients):
        answer = work(client, do="ask", method="elicitation/create", params=FORM)
        assert answer["result"]["content"] == {"n": n}
        client.direct("one__work", {"progressToken": "t"}, do="progress", steps=n + 1)
    assert [len(client.questions) for client in clients] == [1, 1]
    assert [len(client.heard("progress")) for client in clients] == [1, 2]


@pytest.mark.parametrize("cancels", [False, True], ids=["under-way", "cancelled"])
@pytest.mark.slow(but="under-way")
def test_a_question_that_could_be_for_either_window_reaches_neither(shop, shared, cancels):
    clients = [shop.connect(answer=lambda *_: {"action": "accept"}) for _ in range(2)]
    held = begin(clients[0], do="hold")
    shared.wait_for("tools/call")
    if cancels:
        clients[0].cancel(held)
        shared.wait_for("notifications/cancelled")
    answer = work(clients[1], do="ask", method="elicitation/create", params=FORM)
    assert "cannot tell which client" in answer["error"]["message"]
    assert [client.questions for client in clients] == [[], []]


def test_every_window_hears_of_a_changed_list_and_only_a_subscriber_of_an_update(shop, shared):
    shared.change(resources=[{"uri": "notes://a", "name": "a"}])
    first, second = shop.connect(), shop.connect()
    work(first)
    second.request("resources/subscribe", uri="notes://a")
    work(first, do="update", uri="notes://a")
    assert second.wait_to_hear("resources/updated") == [{"uri": "notes://a"}]
    shared.change(tools=[*shared.spec["tools"], {"name": "new", "inputSchema": {"type": "object"}}])
    work(first, do="announce")
    for client in (first, second):
        client.wait_to_hear("tools/list_changed")
        assert "one__new" in client.tools()
    assert not first.heard("resources/updated")
    second.close()
    shared.wait_for("resources/unsubscribe")


@pytest.mark.system
def test_each_window_learns_that_the_server_has_died(shop, shared):
    first, second = shop.connect(), shop.connect()
    work(second)
    said = refusal_of(first.direct("one__work", do="die"))
    assert "outcome is unknown" in said
    assert "exited with code 7" in said
    assert "out of cheese" in said
    assert "was lost" in refusal_of(second.direct("one__work"))
    assert work(second, do="count") == 1


def has_unread_input(host):
    port = f":{host.net_connections()[0].laddr.port:04X}"
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    return any(row[1].endswith(port) and int(row[4].partition(":")[2], 16) for row in rows)


def call_as_the_server_dies(shared, hosts, client, name):
    """The host is held back, so that the call leaves its window before that hears of the death."""
    host = psutil.Process(hosts.pid())
    host.suspend()
    psutil.Process(pid := shared.pids()[-1]).kill()
    until(lambda: not is_running(pid))
    call = client.start("tools/call", name=name, arguments={"do": "count"})
    until(lambda: has_unread_input(host), "the call to reach the host")
    host.resume()
    return client.finish(call)


@pytest.mark.linux
def test_a_call_that_a_dead_server_never_got_is_not_called_unknown(shop, shared, hosts):
    client = shop.connect()
    work(client)
    said = refusal_of(call_as_the_server_dies(shared, hosts, client, "one__work"))
    assert said.startswith("The call did not run.")
    assert work(client, do="count") == 1


@pytest.mark.slow
def test_a_server_that_cannot_start_gives_its_cause(shop, shared):
    shared.change(at_start="exit")
    said = shop.run("call", "one__work", "{}", status=1)
    assert "could not start: it exited with code 1" in said.stdout + said.stderr
    assert "no licence key" in said.stdout + said.stderr


@pytest.mark.slow
def test_a_call_that_its_last_window_has_left_is_finished(shop, shared):
    shared.change(serial=True)
    client, release = shop.connect(), shop.folder / "release"
    begin(client, do="write", until=str(release))
    shared.wait_for("tools/call")
    client.process.kill()
    client.process.wait()
    release.touch()
    shared.wait_for("written")
    assert json.loads(text_of(shop.connect().direct("one__work", do="count"))) == 1
    assert len({event["pid"] for event in shared.journal() if "tools/call" in str(event)}) == 1


@pytest.mark.parametrize("cancels", [False, True], ids=["under-way", "cancelled"])
@pytest.mark.slow(but="under-way")
def test_a_call_with_an_open_question_may_be_the_one_that_asks_again(shop, shared, cancels):
    answered = threading.Event()
    first = shop.connect(answer=lambda *_: answered.wait(60) and {"action": "decline"})
    second = shop.connect(answer=lambda *_: {"action": "accept"})
    question = {"method": "elicitation/create", "params": FORM}
    work(first, do="later", until=str(again := shop.folder / "again"), **question)
    asking = begin(first, do="ask", **question)
    until(lambda: first.questions, "the question")
    begin(second, do="hold")
    shared.wait_for("tools/call", 3)
    if cancels:
        first.cancel(asking)
        shared.wait_for("notifications/cancelled")
    again.touch()
    shared.wait_for("was told")
    answered.set()
    assert (second.questions, second.heard("message")) == ([], [])
