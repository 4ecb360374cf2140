"""Wrappers whose server is marked `--shared`."""

import subprocess

import psutil
import pytest

from tests.harness.clients import StdioClient, refusal_of, value_of
from tests.harness.waiting import is_running, until
from tests.harness.workshop import tool
from tests.host.test_shared_servers import FORM, call_as_the_server_dies, pid_of


@pytest.fixture
def wrap(shop, shared):
    def wrap(**client):
        words = ["wrap", "--name", "one", "--shared", "--index", str(shop.index), "--"]
        words += [shared.entry["command"], *shared.entry["args"]]
        process = shop.spawn([*shop.program, *words], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        return StdioClient(process, **client).open()

    return wrap


def work(client, **arguments):
    return value_of(client.direct("work", **arguments))


def test_wrappers_and_a_proxy_share_one_process_and_status_shows_it(shop, shared, hosts, wrap):
    first, second = wrap(), wrap()
    assert first.opening["serverInfo"]["name"] == "scripted"
    assert [work(client, do="count") for client in (first, second)] == [1, 2]
    pid = pid_of(shop.connect())
    first.close()
    assert work(second, do="introspect")["pid"] == pid
    held = {"name": "one", "folder": str(shop.folder), "pid": pid, "windows": 2}
    until(lambda: hosts.status()["servers"] == [held])
    assert shop.report("status", "--saved")["host"]["servers"] == [held]
    assert f"host (process {hosts.pid()}) runs: one." in shop.run("status", "--saved").stdout


@pytest.mark.slow(but="legacy-client")
def test_a_client_keeps_its_era_whichever_started_the_server(shop, shared, hosts, wrap, modern):
    shared.change(eras=["legacy", "modern"])
    saving = wrap(modern=not modern)
    saving.tools()
    saving.close()
    until(lambda: not hosts.status()["servers"], "the end of a server that was only listed")
    assert work(wrap(modern=modern), do="introspect")["modern"] == modern
    other = wrap(modern=not modern, answer=lambda *_: {"action": "decline"})
    assert work(other, do="introspect")["modern"] == modern
    answer = work(other, do="ask", method="elicitation/create", params=FORM)
    assert answer["result"] == {"action": "decline"}


@pytest.mark.linux
def test_a_read_that_a_dead_server_never_got_goes_to_the_next(shared, hosts, wrap):
    shared.change(tools=[tool("work", annotations={"readOnlyHint": True})])
    client = wrap()
    work(client, do="count")
    assert value_of(call_as_the_server_dies(shared, hosts, client, "work")) == 1
    assert len(shared.got("tools/call")) == 2


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["kill", "suspend"])
def test_a_wrapper_loses_only_its_call_under_way_with_the_host(shared, hosts, wrap, fate):
    client = wrap()
    work(client)
    held = client.start("tools/call", name="work", arguments={"do": "hold"})
    shared.wait_for("tools/call", 2)
    getattr(psutil.Process(hosts.pid()), fate)()
    said = refusal_of(client.finish(held))
    assert said.startswith("The outcome is unknown")
    assert "background host" in said
    assert "was lost" in refusal_of(client.direct("work"))
    assert work(client, do="count") == 1
    assert len(shared.got("tools/call")) == 3


def test_a_server_that_hangs_in_its_list_ends_with_its_window(shared, wrap):
    shared.change(serial=True, tools_seconds=600)
    client = wrap()
    shared.wait_for("tools/list")
    client.process.kill()
    until(lambda: not is_running(shared.pids()[-1]), "the server's end")
    shared.change(tools_seconds=0)
    assert work(wrap(), do="count") == 1


@pytest.mark.slow
def test_a_call_that_is_left_to_finish_does_not_keep_new_windows_out(shop, shared, hosts, wrap):
    shared.change(serial=True)
    client, release = wrap(), shop.folder / "release"
    client.start("tools/call", name="work", arguments={"do": "write", "until": str(release)})
    shared.wait_for("tools/call")
    client.process.kill()
    until(lambda: not hosts.status()["servers"], "the server's retirement", 60)
    assert work(wrap(), do="count") == 1
    release.touch()
    shared.wait_for("written")


@pytest.mark.posix
def test_a_window_whose_folder_is_deleted_gets_no_server_in_another(shop, shared, hosts, wrap):
    (folder := shop.folder / "project").mkdir()
    shop.program = ["sh", "-c", 'cd "$0" && rmdir "$0" && exec "$@"', str(folder), *shop.program]
    client = wrap()
    work(client)
    assert psutil.Process(shared.pids()[-1]).ppid() == client.process.pid
