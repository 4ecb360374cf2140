"""What must not grow with the catalog: an opening, a search, a miss, and idle maintenance."""

import asyncio
import json
import threading

import pytest

from tests.cost.catalogs import count_unpacked, made_up, saved_core
from tests.harness.clients import refusal_of
from tests.harness.embeddings import embedding_endpoint
from tests.harness.steps import lines_run
from toolsearch.deferral.view import View, ViewKey
from toolsearch.proxy.local_caller import LocalCaller
from toolsearch.proxy.servers.maintenance import Maintenance
from toolsearch.proxy.session import Session


@pytest.mark.parametrize(
    ("rules", "pinned"), [({}, 0), ({"denyTools": ["*_8"], "alwaysLoad": ["*_7"]}, 1)]
)
def test_an_opening_unpacks_only_the_tools_that_it_lists(tmp_path, monkeypatch, rules, pinned):
    async def unpacked_by_opening(size):
        async with saved_core(tmp_path, {"big": made_up(size)}, rules) as core:
            unpacked = count_unpacked(monkeypatch)
            await core.registry.load({})
            session, view = Session(), core.snapshot.view(ViewKey())
            assert "search_tools" in json.dumps(session.list_tools(view))
            assert "Gateway to" in session.give_instructions(view)
            assert view.upfront_tokens > 50 * size
            return len(unpacked)

    assert asyncio.run(unpacked_by_opening(2000)) == pinned


def test_with_its_files_saved_a_first_search_unpacks_only_what_it_shows(tmp_path, monkeypatch):
    async def search(url):
        async with saved_core(tmp_path, {"big": made_up(600)}, mode="true", embedding=url) as core:
            await core.registry.load({})
            unpacked = count_unpacked(monkeypatch)
            result = await LocalCaller(core, Session()).call(
                "search_tools", {"query": "send a page"}
            )
            return json.loads(result["content"][0]["text"]), unpacked

    with embedding_endpoint() as endpoint:
        built, _ = asyncio.run(search({"url": endpoint.url, "model": "bag"}))
        answer, unpacked = asyncio.run(search({"url": endpoint.url, "model": "bag"}))
    assert answer == built and "keyword" not in answer.get("note", "")
    assert {f"big__{name}" for name in unpacked} == {
        hit["name"] for hit in answer["tools"] + answer["more"]
    }


def test_a_mistyped_name_is_compared_with_the_catalog_outside_python(tmp_path):
    async def miss():
        async with saved_core(tmp_path, {"big": (tools := made_up(3000))}) as core:
            await core.registry.load({})
            view, meant = core.snapshot.view(ViewKey()), f"big__{tools[1234]['name']}"
            assert view.near_names(meant.replace("_", "", 3))[0] == meant
            return lines_run(lambda: view.near_names("big__serch_invoices"))

    assert asyncio.run(miss()) < 10 * 3000, "difflib runs hundreds of lines for each name"


def test_a_mistyped_name_takes_neither_the_loop_nor_the_threads_that_watch_the_config(
    tmp_path, monkeypatch
):
    async def miss():
        async with saved_core(tmp_path, {"big": made_up(5)}) as core:
            await core.registry.load({})
            return refusal_of(await LocalCaller(core, Session()).call("big__absent", {}))

    monkeypatch.setattr(View, "near_names", lambda *_: [threading.current_thread().name])
    assert "Did you mean: search_" in asyncio.run(miss())


def test_a_pass_over_listed_servers_hashes_and_starts_nothing(tmp_path, monkeypatch):
    async def refresh():
        async with saved_core(tmp_path, {f"s{n}": made_up(1, n) for n in range(300)}) as core:
            await core.registry.load({})
            maintenance = Maintenance(core.registry, ViewKey(), None, keep_started=True)
            await maintenance._refresh()
            monkeypatch.setattr(core.storage.store, "digest", None)
            await maintenance._refresh()
            assert not core.pool.supervisors()

    asyncio.run(refresh())
