"""A scripted day on published servers. The record must agree with what the servers kept."""

import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.harness.clients import refusal_of, text_of
from tests.harness.page import Page
from tests.published.installed import TOOLS, npm_program, required
from tests.published.rig import entry

pytestmark = pytest.mark.heavy
PROXIES = 10


def test_ten_proxies_on_one_index_record_what_the_servers_did(shop, rig):
    notes, database = shop.folder / "notes", shop.folder / "day.db"
    notes.mkdir()
    with closing(sqlite3.connect(database)) as db:
        db.execute("CREATE TABLE visits (client TEXT)")
    shop.env = rig.environment
    shop.entries = {
        "files": entry([*npm_program("server-filesystem"), str(notes)]),
        "db": entry([required(TOOLS / "sqlite/bin/mcp-server-sqlite"), "--db-path", str(database)]),
    }
    shop.save(mode=True, scripts=True)
    shop.run("index")

    def work(number):
        name = f"client{number}"
        client = shop.connect(name=name, modern=number % 2 == 1)
        insert = {"query": f"INSERT INTO visits VALUES ('{name}')"}
        assert "files__write_file" in client.found("write a file")
        for step in range(number + 3):
            client.destroy("files__write_file", path=str(notes / f"{name}.{step}"), content="x")
            client.call("db__write_query", **insert)
        refusal_of(client.destroy("files__write_file", paths=str(notes / f"{name}.refused")))
        refusal_of(client.call("files__read_text_file", path=str(notes / "absent")))
        if number == 0:
            script = f'for _ in range(5): await call_tool("db__write_query", {insert})'
            assert '"calls":5' in text_of(client.script(script))
        assert client.close() == 0

    with ThreadPoolExecutor(PROXIES) as threads:
        list(threads.map(work, range(PROXIES)))

    with closing(sqlite3.connect(database)) as db:
        kept = Counter((name, "db__write_query") for (name,) in db.execute("SELECT * FROM visits"))
    kept += Counter((file.stem, "files__write_file") for file in notes.iterdir())
    assert kept.total() == 155
    events = shop.report("history", "--limit", 0)
    done = [event for event in events if event["server"] and event["outcome"] == "ok"]
    assert Counter((event["client"], event["tool"]) for event in done) == kept
    assert sum(bool(event["script"]) for event in done) == 5

    stats = shop.report("stats")
    outcomes = {
        use["server"]: {name: count for name, count in use["outcomes"].items() if count}
        for use in stats["servers"]
    }
    assert outcomes == {
        "db": {"ok": sum(count for key, count in kept.items() if key[1] == "db__write_query")},
        "files": {"ok": len([*notes.iterdir()]), "refused": PROXIES, "error": PROXIES},
    }
    assert (stats["searches"], stats["conversations"], stats["missed"]) == (PROXIES, PROXIES, 0)
    assert stats["searches"] + stats["calls"] == len(events)
    assert "toolsearch pin files__write_file" in [each["step"] for each in stats["advice"]]

    page = Page(shop)
    shown, figures = page.calls_by_tool(), page.figures("/usage")
    for name in ("db__write_query", "files__write_file"):
        calls, *problems = shown[name]
        assert calls - sum(problems) == sum(n for (_, tool), n in kept.items() if tool == name)
    assert shown["files__read_text_file"] == [PROXIES, PROXIES, 0, 0]
    assert figures["Searches"] + figures["Calls"] == len(events)
    assert figures["Tokens saved"] == stats["tokens"]["saved"]
    activity = "".join(page.html("/activity", server="db", page=number) for number in (1, 2))
    assert activity.count("<code>db__write_query</code>") == outcomes["db"]["ok"]
