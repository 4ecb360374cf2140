"""A window loads nothing heavy before its first search, and never the model while a host has it."""

import contextlib

import psutil
import pytest

from tests.harness.waiting import is_running, until
from tests.harness.workshop import tool

pytestmark = pytest.mark.linux

LIBRARIES = ("numpy", "faiss", "onnxruntime")
FILLER = [tool(f"report_{n}", f"Prints ledger number {n}.") for n in range(150)]


def loaded_by(pid):
    paths = " ".join(region.path for region in psutil.Process(pid).memory_maps())
    return [library for library in LIBRARIES if f"/{library}" in paths]


def finds_by_meaning(client):
    answer = client.search("will it rain tomorrow")
    return "keyword" not in answer.get("note", "") and "one__forecast" in str(answer)


@pytest.fixture
def weather(shop, hosts):
    shop.save(mode="true")
    return shop.server(
        "one", [tool("forecast", "Predicts the weather."), tool("pay", "Sends money.")]
    )


def test_windows_are_light_until_they_search_and_then_share_the_model(shop, weather, hosts):
    shop.run("index")
    clients = [shop.connect(), shop.connect()]
    for client in clients:
        client.tools()
        client.call("one__pay")
        client.search("select:one__pay")
        assert loaded_by(client.process.pid) == []
    assert hosts.status() is None
    for client in clients:
        assert finds_by_meaning(client)
        assert loaded_by(client.process.pid) == ["numpy", "faiss"]
    assert hosts.status()["models"] == ["default"]
    assert "onnxruntime" in loaded_by(hosts.pid())
    for client in clients:
        client.close()
    until(lambda: not hosts.processes(), "the host's end")


@pytest.mark.slow
def test_new_tools_are_embedded_ahead_by_a_process_that_ends(shop, weather, hosts):
    client = shop.connect()
    window = psutil.Process(client.process.pid)

    def is_through(size):
        notes = [path.stat().st_size for path in shop.index.glob("*.embedded")]
        return notes and notes[0] > size and not any("ahead" in str(c) for c in commands())

    def commands():
        with contextlib.suppress(psutil.NoSuchProcess):  # A child may end as it is looked at.
            return [child.cmdline() for child in window.children() if is_running(child.pid)]
        return commands()

    until(lambda: is_through(0), "the first tools' vectors")
    size = next(shop.index.glob("*.embedded")).stat().st_size
    weather.change(tools=[*FILLER, *weather.spec["tools"]])
    client.call("one__pay", do="announce")
    until(lambda: is_through(size), "the new tools' vectors")
    assert loaded_by(window.pid) == []
    assert hosts.status() is None
    assert shop.report("index")["embedded"] == 0
    assert finds_by_meaning(client)


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["kill", "suspend"])
def test_a_search_is_still_by_meaning_when_the_host_is_lost(shop, weather, hosts, fate):
    client = shop.connect()
    before = client.search("will it rain tomorrow")
    getattr(psutil.Process(hosts.pid()), fate)()
    assert client.search("will it rain tomorrow") == before
    assert finds_by_meaning(client)
    assert ("onnxruntime" in loaded_by(client.process.pid)) == (fate == "suspend")
