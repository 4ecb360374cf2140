"""Servers that stop answering, and a proxy that is itself suspended."""

import asyncio
import json
import signal
import sys
import time

import psutil
import pytest

from tests.harness.clients import RemoteError, refusal_of, value_of
from tests.harness.waiting import is_running, until
from tests.harness.workshop import program_after
from toolsearch.child.program import batch_command_line
from toolsearch.downstream.timing import StartQueue


def suspend(pid):
    psutil.Process(pid).suspend()
    until(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)


def numbers_run(server):
    return {call["arguments"].get("n") for call in server.got("tools/call")}


@pytest.mark.parametrize("size", [10, 100_000], ids=["small", "larger-than-the-pipe"])
@pytest.mark.slow
def test_calls_that_time_out_unread_say_so_and_do_not_run_when_the_server_wakes(shop, era, size):
    server = shop.server(eras=[era], entry={"timeout": 1000})
    client = shop.connect()
    until(lambda: not client.call("one__work").get("isError"))
    suspend(pid := server.pids()[-1])
    calls = [client.start_call("one__work", n=n, padding="x" * size) for n in range(12)]
    refusals = [refusal_of(client.finish(call)) for call in calls]
    psutil.Process(pid).resume()
    until(lambda: not client.call("one__work").get("isError"), "the server to wake")
    unknown = {n for n, refusal in enumerate(refusals) if "outcome is unknown" in refusal}
    assert all("did not run" in refusals[n] for n in set(range(12)) - unknown)
    assert numbers_run(server) - {None} <= unknown
    if size > 10 or sys.platform == "linux":
        assert len(unknown) == (size > 10), "only a call that is half in the pipe is in doubt"


def program_with(ping=0.3, finish=1800):
    return program_after(
        "from toolsearch.downstream import liveness\n"
        f"liveness.Liveness.check.__defaults__ = ({ping},)\n"
        f"liveness.PING_SECONDS, liveness.FINISH_SECONDS = {ping}, {finish}"
    )


@pytest.mark.slow
def test_a_server_that_reads_nothing_is_restarted(shop):
    server = shop.server(entry={"stallSeconds": 1})
    client = shop.connect()
    suspend(stuck := server.pids()[0])
    assert "did not run" in refusal_of(client.call("one__work"))
    until(lambda: not is_running(stuck), "the stuck process to be ended")
    assert value_of(client.call("one__work", do="count")) == 1


@pytest.mark.parametrize("gives_up", ["proxy", "client", "proxy-and-an-edit"])
@pytest.mark.slow
def test_a_process_that_has_read_a_call_is_left_to_finish(shop, gives_up):
    server = shop.server(serial=True, tools=["work", "import_rows"], entry={"stallSeconds": 1})
    client, gate = shop.connect(), shop.folder / "gate"
    call = client.start_call("one__import_rows", do="write", until=str(gate))
    server.wait_for("tools/call")
    if gives_up == "client":
        client.cancel(call)
    else:
        assert "outcome is unknown" in refusal_of(client.finish(call))
    ping_has_failed = time.monotonic() + 6
    while time.monotonic() < ping_has_failed:
        said = refusal_of(client.call("one__work"))
        time.sleep(0.1)
    assert said.startswith("The call did not run.") and "(import_rows)" in said
    if gives_up == "proxy-and-an-edit":
        shop.entries["one"]["env"] = {"EDITED": "1"}
        shop.save()
        until(lambda: "edited config" in client.process.log(), "the edit")
        time.sleep(2.5)  # Ending a process takes two seconds at most.
    gate.touch()
    server.wait_for("written")
    until(lambda: not client.call("one__work").get("isError"), "the server to be free")
    assert len(server.got("tools/call")) == 2
    assert len(server.pids()) == (2 if gives_up == "proxy-and-an-edit" else 1)


@pytest.mark.slow
def test_a_process_that_never_finishes_is_restarted_in_the_end(shop):
    server = shop.server(serial=True, entry={"stallSeconds": 1})
    shop.program = program_with(finish=2)
    client = shop.connect()
    refusal_of(client.call("one__work", do="write", until=str(shop.folder / "never")))
    until(lambda: not is_running(server.pids()[0]), "the stuck process to be ended")
    assert value_of(client.call("one__work", do="count")) == 1


@pytest.mark.slow
def test_the_shell_lets_a_write_that_has_stalled_finish(shop):
    server, gate = shop.server(serial=True, entry={"stallSeconds": 1}), shop.folder / "gate"
    command = shop.start("call", "one__work", json.dumps({"do": "write", "until": str(gate)}))
    until(lambda: "still working" in command.log(), "the command to say that it waits")
    gate.touch()
    assert command.wait(60) == 1 and server.got("written")


@pytest.mark.slow
def test_an_earlier_calls_answer_does_not_end_the_wait_for_a_later_one(shop):
    server = shop.server(serial=True, entry={"stallSeconds": 3})
    shop.program = program_with()
    client, gates = shop.connect(), [shop.folder / name for name in "ab"]
    suspend(pid := server.pids()[0])  # So that it reads both calls at once.
    first, second = (client.start_call("one__work", do="write", until=str(g)) for g in gates)
    time.sleep(0.5)
    psutil.Process(pid).resume()
    server.wait_for("tools/call")
    client.cancel(second)
    client.request("ping")
    gates[0].touch()
    client.finish(first)
    until(lambda: "still working" in refusal_of(client.call("one__work")), "the refusal")
    assert server.pids() == [pid]


@pytest.mark.slow
def test_a_server_that_only_ignores_pings_is_not_taken_for_a_busy_one(shop):
    server = shop.server(ignores_pings=True, entry={"stallSeconds": 1})
    shop.program = program_with()
    client = shop.connect()
    refusal_of(client.call("one__work", do="hold"))
    until(lambda: not client.call("one__work").get("isError"), "a call to be let through")
    assert len(server.pids()) == 1


@pytest.mark.slow(but="legacy-server")
def test_a_server_that_answers_the_ping_keeps_its_state(shop, era):
    server = shop.server(eras=[era], entry={"stallSeconds": 1})
    client = shop.connect()
    client.call("one__work", do="count")
    ping = "ping" if era == "legacy" else "server/discover"
    before = len(server.got(ping))
    refusal_of(client.call("one__work", do="hold"))
    assert value_of(client.call("one__work", do="count")) == 2
    assert len(server.got(ping)) > before


@pytest.mark.slow
def test_a_server_that_reports_progress_is_not_restarted_over_a_call_that_waited(shop):
    server = shop.server(serial=True, entry={"stallSeconds": 3})
    shop.program = program_with(ping=0.1)
    client, gate = shop.connect(), shop.folder / "gate"
    long = client.start_call("one__work", do="hold", until=str(gate), every=1.2)
    server.wait_for("tools/call")
    assert "timed out" in refusal_of(client.call("one__work"))
    time.sleep(0.5)  # The ping fails.
    gate.touch()
    assert [value_of(client.finish(long))] == server.pids()


@pytest.mark.slow
def test_a_server_that_is_busy_with_a_call_is_not_restarted_over_a_subscription(shop):
    server = shop.server(serial=True, resources=[{"uri": "a://b", "name": "b"}])
    shop.program = program_with(ping=0.1)
    shop.entries["one"]["startSeconds"] = 3
    shop.save()
    client, gate = shop.connect(), shop.folder / "gate"
    long = client.start_call("one__work", do="hold", until=str(gate))
    server.wait_for("tools/call")
    with pytest.raises(RemoteError, match="no answer"):
        client.request("resources/subscribe", uri="a://b")
    time.sleep(0.5)  # A brief ping would fail.
    gate.touch()
    assert [value_of(client.finish(long))] == server.pids()


@pytest.mark.posix
@pytest.mark.slow
def test_a_remote_server_that_is_in_doubt_is_sent_no_more_calls(shop):
    server = shop.server(http=True, entry={"timeout": 1000})
    client = shop.connect()
    suspend(server.process.pid)
    first, second = (refusal_of(client.call("one__work", n=n)) for n in (1, 2))
    server.process.send_signal(signal.SIGCONT)
    assert "outcome is unknown" in first and "did not run" in second
    until(lambda: not client.call("one__work", n=3).get("isError"), "the server to wake")
    assert 2 not in numbers_run(server)


def test_text_with_no_line_end_does_not_swallow_an_answer(shop):
    shop.server()
    client = shop.connect()
    for text in ("50% {'rows': 3}", '{"rows": 3}', '{"id": 7}\r' * 500, '[{"id": ', 'é "{', "{"):
        assert value_of(client.call("one__work", do="chatter", before=text)) == "heard"
    assert value_of(client.call("one__work", do="chatter", after="100% {done}")) == "heard"


@pytest.mark.posix
@pytest.mark.parametrize("http", [False, True])
@pytest.mark.slow
def test_an_answer_that_came_while_the_proxy_was_suspended_is_delivered(shop, http):
    server = shop.server(http=http, entry={"timeout": 2000, "stallSeconds": 2})
    client, gate = shop.connect(), shop.folder / "gate"
    call = client.start_call("one__work", do="hold", until=str(gate))
    server.wait_for("tools/call")
    suspend(client.process.pid)
    gate.touch()
    time.sleep(2.5)
    client.process.send_signal(signal.SIGCONT)
    assert value_of(client.finish(call)) == server.pids()[0]


@pytest.mark.posix
@pytest.mark.slow
def test_servers_that_hang_at_start_do_not_keep_sound_ones_from_being_listed(shop):
    for n in range(36):
        shop.entries[f"hung{n}"] = {"command": "sleep", "args": ["600"], "startSeconds": 600}
    shop.server("sound")
    shop.save(openingWaitSeconds=1)
    client = shop.connect()
    until(lambda: "sound__work" in client.tools(), "the sound server")


@pytest.mark.slow
def test_the_start_queue_makes_room_only_while_no_start_ends():
    async def most_at_once(seconds):
        queue, running, most = StartQueue(), set(), 0

        async def start(number):
            nonlocal most
            async with queue.place():
                running.add(number)
                most = max(most, len(running))
                await asyncio.sleep(seconds)
                running.remove(number)

        await asyncio.gather(*map(start, range(36)))
        return most

    assert asyncio.run(most_at_once(0.01)) == 32
    assert asyncio.run(most_at_once(1.2)) == 36


@pytest.mark.parametrize(
    ("argument", "written"),
    [
        ("@scope/server-1.2", "@scope/server-1.2"),
        ("https://h/mcp?a=1&b=2", '"https://h/mcp?a=1&b=2"'),
        ("a|b <c> ^d (e)", '"a|b <c> ^d (e)"'),
        ("", '""'),
        ('{"a":"x&y"}', '"{""a"":""x&y""}"'),
        ("C:\\my files\\", '"C:\\my files\\\\"'),
        ('a\\"b', '"a\\\\""b"'),
        ("%PATH%", '"%%cd:~,%PATH%%cd:~,%"'),
    ],
)
def test_an_argument_of_a_windows_batch_file_stays_text(argument, written):
    program = "C:\\Program Files\\nodejs\\npx.cmd"
    assert batch_command_line(program, ["-y", argument]) == f'"{program}" -y {written}'


def test_a_line_break_cannot_be_given_to_a_batch_file():
    with pytest.raises(ValueError, match="line break"):
        batch_command_line("npx.cmd", ["a\nb"])
