"""The host itself: whom it serves, which code it runs, and what its loss costs."""

import contextlib
import itertools
import shutil
import socket
import stat
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import toolsearch
from tests.harness.clients import text_of, value_of
from tests.harness.waiting import PATIENCE, is_running, until
from tests.host.test_shared_servers import pid_of, window, work
from toolsearch.sharing import link as links
from toolsearch.sharing.address import address_file, installation
from toolsearch.sharing.link import greet, read_answer


@pytest.mark.posix
def test_only_the_owner_can_read_the_key_and_nothing_works_without_it(shop, shared, hosts):
    work(shop.connect())
    path, address = hosts.address()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700
    [listener] = [c for c in psutil.Process(hosts.pid()).net_connections() if c.status == "LISTEN"]
    assert tuple(listener.laddr) == ("127.0.0.1", address["port"])
    with socket.create_connection(tuple(listener.laddr), PATIENCE) as stranger:
        stranger.sendall(b"0" * 64 + b'\n{"use": "status"}\n')
        assert stranger.recv(1000) == b""


def test_a_program_on_a_dead_hosts_port_is_told_nothing(shop, shared, hosts):
    work(shop.connect())
    port, pid = hosts.address()[1]["port"], hosts.pid()
    psutil.Process(pid).kill()
    squatter = until(lambda: _listen_on(port), "the dead host's port")
    with squatter, ThreadPoolExecutor(1) as thread:
        heard = thread.submit(_hear_out, squatter)
        assert work(shop.connect(), do="count") == 1
        assert heard.result(PATIENCE).count(b"\n") == 1


def _listen_on(port):
    with contextlib.suppress(OSError):
        return socket.create_server(("127.0.0.1", port))


def _hear_out(listener):
    with listener.accept()[0] as link, link.makefile("rb") as lines:
        link.sendall(b"1" * 64 + b"\n")
        return lines.read()


@pytest.mark.slow
def test_asking_for_its_status_does_not_keep_the_host(hosts):
    def has_gone():
        if (link := greet(str(hosts.state))) is None:
            return True
        with link, link.makefile("rb") as lines:
            lines.readline()  # At each beat the host looks whether it is needed.
            link.sendall(b'{"use": "status"}\n')
            read_answer(lines)
        time.sleep(1.5 * links.BEAT_SECONDS)  # So every other beat finds the question open.
        return False

    links.open_link(str(hosts.state), {"use": "status"}).close()
    until(has_gone, "the host to end")


def test_the_host_is_no_descendant_of_a_window(shop, shared, hosts):
    client = shop.connect()
    server = pid_of(client)
    family = {child.pid for child in psutil.Process(client.process.pid).children(recursive=True)}
    assert family.isdisjoint({server, hosts.pid()})


@pytest.mark.slow
def test_a_long_state_path_and_another_temporary_folder_make_no_difference(shop, shared, hosts):
    hosts.state = shop.folder / ("long" * 50) / "state"
    shop.env["TOOLSEARCH_STATE"] = str(hosts.state)
    assert len({pid_of(window(shop, TMPDIR=each)) for each in ("/tmp", str(shop.folder))}) == 1


@pytest.mark.slow
def test_another_checkout_and_an_upgrade_each_get_a_host_of_their_own(shop, shared, hosts):
    copy = shop.folder / "checkout" / "toolsearch"
    shutil.copytree(Path(toolsearch.__file__).parent, copy)
    pids = [pid_of(shop.connect())]
    pids += [pid_of(window(shop, PYTHONPATH=str(copy.parent))) for _ in range(2)]
    with (copy / "version.py").open("a") as file:
        file.write("# Upgraded.\n")
    pids.append(pid_of(window(shop, PYTHONPATH=str(copy.parent))))
    assert pids[1] == pids[2]
    assert len(set(pids)) == len(hosts.processes()) == 3


@pytest.mark.parametrize(("system", "files"), [("darwin", 1), ("linux", 2)])
def test_a_window_and_a_new_host_agree_after_the_machine_is_renamed(monkeypatch, system, files):
    monkeypatch.setattr(sys, "platform", system)
    names, paths = set(), set()
    for machine in ("at-home", "at-work"):
        monkeypatch.setattr(socket, "gethostname", lambda name=machine: name)
        names.add(installation.__wrapped__())  # As a process that starts now finds it.
        paths.add(address_file("state"))
    assert (len(names), len(paths)) == (1, files)


@pytest.mark.posix
@pytest.mark.slow
def test_a_host_that_ends_leaves_the_address_of_its_successor(shop, shared, hosts):
    work(shop.connect())
    old = psutil.Process(hosts.pid())
    shutil.rmtree(hosts.state / "host")
    work(second := shop.connect())
    new = hosts.pid()
    old.terminate()
    until(lambda: not is_running(old.pid), "the old host's end")
    assert hosts.pid() == new != old.pid
    assert pid_of(shop.connect()) == pid_of(second)


@pytest.mark.posix
@pytest.mark.slow
def test_a_window_that_comes_while_the_host_is_ending_starts_the_next(shop, shared, hosts):
    shared.change(at_start="stubborn")
    work(shop.connect())
    old, client = hosts.pid(), shop.connect()
    psutil.Process(old).terminate()
    until(lambda: hosts.status() is None, "the address to go")
    assert psutil.Process(pid_of(client)).ppid() == hosts.pid() != old


@pytest.mark.slow
def test_a_host_that_has_greeted_a_window_stays_for_its_request(shop, shared, hosts):
    client = shop.connect()
    client.tools()
    with greet(str(hosts.state)) as link, link.makefile("rb") as lines:
        client.close()
        beats = [lines.readline() for _ in range(6)]  # Twice the time after which it would end.
        link.sendall(b'{"use": "status"}\n')
        assert beats == [b"\n"] * 6
        assert read_answer(lines)["servers"] == []


@pytest.mark.posix
def test_a_window_works_where_no_host_can_start(shop, shared, hosts):
    hosts.state.mkdir(exist_ok=True)
    (hosts.state / "host").touch()
    client = shop.connect()
    assert psutil.Process(pid_of(client)).ppid() == client.process.pid
    (hosts.state / "host").unlink()


def test_a_window_gives_up_on_a_host_that_hangs_as_it_starts(tmp_path, monkeypatch):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", "input()"], **pipes) as starter:
        monkeypatch.setattr(links, "run_module", lambda *_, **__: starter)
        monkeypatch.setattr(links, "START_SECONDS", 0.1)
        assert links.open_link(str(tmp_path), {"use": "status"}) is None
        assert starter.poll() is None
        starter.kill()


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["kill", "suspend"])
def test_no_call_is_doubled_or_crossed_when_the_host_is_lost_under_load(shop, shared, hosts, fate):
    clients = [shop.connect(modern=n == 0) for n in range(3)]
    outcomes, lost, stop = {}, threading.Event(), threading.Event()
    well_again = [threading.Event() for _ in range(6)]

    def keep_calling(lane):
        for n in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            mark, was_lost = f"{lane}-{n}", lost.is_set()
            outcomes[mark] = result = clients[lane % 3].direct("one__work", mark=mark)
            if was_lost and not result.get("isError"):
                well_again[lane].set()

    with ThreadPoolExecutor(6) as threads:
        lanes = [threads.submit(keep_calling, lane) for lane in range(6)]
        try:
            until(lambda: len({mark[0] for mark in [*outcomes]}) == 6 and len(outcomes) > 100)
            getattr(host := psutil.Process(hosts.pid()), fate)()
            until(
                lambda: (
                    host.status() == "stopped" if fate == "suspend" else not is_running(host.pid)
                )
            )
            lost.set()
            assert all(event.wait(PATIENCE) for event in well_again)
        finally:
            stop.set()
    for lane in lanes:
        lane.result()
    before = len(shared.got("tools/call"))
    with contextlib.suppress(psutil.NoSuchProcess):
        host.resume()
        until(lambda: not any(s["windows"] for s in hosts.status()["servers"]) or fate == "kill")
    runs = Counter(params["arguments"]["mark"] for params in shared.got("tools/call"))
    assert max(runs.values()) == 1
    assert runs.total() == before, "A host that woke ran a call that its window had given up."
    failures = {mark: text_of(result) for mark, result in outcomes.items() if result.get("isError")}
    for mark, result in outcomes.items():
        if mark not in failures:
            assert value_of(result)["arguments"] == {"mark": mark}
        elif "outcome is unknown" not in failures[mark]:
            assert "did not run" in failures[mark]
            assert mark not in runs
    unknown = [said for said in failures.values() if "outcome is unknown" in said]
    assert 0 < len(unknown) <= len(lanes)
    assert all("background host" in said for said in unknown)
