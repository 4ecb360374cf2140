"""That the load benchmark measures what it says. No time is judged here."""

import asyncio
from argparse import Namespace

import pytest

from bench import load
from bench.harness.load_client import Client, Crossed
from bench.harness.load_service import Service, write_config
from tests.harness.workshop import tool

pytestmark = pytest.mark.slow
CATALOG = {
    "mail": [tool("send_letter", "Sends a letter."), tool("track_parcel", "Tracks a parcel.")],
    "bank": [tool(f"pay_{n}", f"Pays invoice number {n}.") for n in range(3)],
}


@pytest.fixture
def service(tmp_path):
    made = Service(write_config(CATALOG, tmp_path), tmp_path / "index")
    made.make_index()
    return made


def test_every_request_is_counted_and_a_new_tool_is_found_on_two_replicas(
    service, tmp_path, monkeypatch
):
    monkeypatch.setattr(load, "NEW_TOOLS", load.NEW_TOOLS[:1])
    options = Namespace(clients=4, rounds=2, seconds=60, replicas=2)
    report = asyncio.run(load.measure(CATALOG, [service], options, tmp_path))
    assert (report["requests"], report["errors"], report["crossed"]) == (16, 0, 0)
    [seconds] = report["seconds_to_find_a_new_tool"]
    assert seconds is not None


def test_an_answer_to_another_request_is_noticed(service, tmp_path):
    async def ask(url):
        client = Client(url, "a-long-enough-token")
        letter, parcel = CATALOG["mail"]
        await client.call("mail__send_letter", letter)
        with pytest.raises(Crossed):
            await client.call("mail__send_letter", parcel)
        with pytest.raises(Crossed):
            await client.search("parcel", await client.ask("search_tools", query="letter"))
        client.close()

    with service.running(["a-long-enough-token"], {}, tmp_path / "run") as url:
        asyncio.run(ask(url))
