"""The servers that a user calls come first, in search and in a resident text that must be cut."""

from contextlib import closing

import pytest

from tests.harness.waiting import until
from tests.harness.workshop import tool
from tests.history.test_use import record
from toolsearch.history import use
from toolsearch.store.opening import open_store

SERVERS = ("alpha", "beta", "gamma")


@pytest.fixture
def copies(shop):
    """Three servers with the same tools, of which not all names fit."""
    tools = [tool("create_issue", "Open a new issue."), *(f"other_tool_{n}" for n in range(20))]
    for name in SERVERS:
        shop.server(name, tools)
    shop.save(mode=True, residentBudget=80)


@pytest.fixture
def store(shop):
    with closing(open_store(shop.index)) as store:
        yield store


def named(client):
    [search] = [tool for tool in client.request("tools/list")["tools"] if "search" in tool["name"]]
    return sorted(SERVERS, key=lambda name: search["description"].index(f"\n{name}:"))


@pytest.mark.slow
def test_the_text_changes_once_and_then_stands_across_restarts_until_forget(shop, copies):
    for server, calls, order in (
        ("gamma", 3, ["alpha", "beta", "gamma"]),
        ("beta", 6, ["gamma", "alpha", "beta"]),
        ("beta", 0, ["gamma", "alpha", "beta"]),
    ):
        client = shop.connect()
        for _ in range(calls):
            client.call(f"{server}__create_issue")
        assert named(client) == order
        client.close()
    shop.run("forget", "--yes")
    assert named(shop.connect()) == list(SERVERS)


@pytest.mark.parametrize("setting", ["learn", "history"])
@pytest.mark.slow
def test_nothing_is_preferred_while_a_setting_is_off(shop, copies, store, setting):
    record(store, "gamma")
    shop.save(**{"learn": True, "history": True, setting: False})
    shop.run("index")
    client = shop.connect()
    assert named(client) == list(SERVERS)
    before = client.found("create_issue")
    unused = next(name for name in SERVERS if not before[0].startswith(name))
    for _ in range(9):
        client.call(f"{unused}__create_issue")
    assert client.found("create_issue") == before


@pytest.mark.slow
def test_behind_a_service_each_user_has_their_own_preference_until_forget(shop, copies, store):
    tokens = {name: f"the-token-of-{name}-0123456789" for name in ("ann", "bob")}
    shop.save(tokens={name: {"token": token} for name, token in tokens.items()})
    shop.run("index")
    record(store, "gamma", identity="token:ann")
    proxy = shop.serve_http()
    ann, bob = (
        proxy.connect({"authorization": f"Bearer {token}"}, modern=True)
        for token in tokens.values()
    )
    assert (named(ann), named(bob)) == (["gamma", "alpha", "beta"], list(SERVERS))

    def first(client):
        return client.found("create_issue")[0]

    until(lambda: "by keyword" not in bob.search("open an issue").get("note", ""), "the model")
    plain = first(bob)
    other = next(name for name in SERVERS if not plain.startswith(name))
    for _ in range(3):
        bob.call(f"{other}__create_issue")
    until(lambda: first(bob) == f"{other}__create_issue", "the preference")
    until(lambda: first(ann) == "gamma__create_issue", "the other preference")
    until(lambda: use.count_order(store, "token:bob").servers, "the calls to be saved")
    shop.run("forget", "--yes")
    until(lambda: first(ann) == first(bob) == plain, "the preferences to end")
    until(lambda: named(ann) == list(SERVERS), "the order to end")
