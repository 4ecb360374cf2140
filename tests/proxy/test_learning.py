"""Learning from use, through the proxy."""

import pytest

from tests.harness.waiting import until
from tests.harness.workshop import tool

QUERY = "tell the team that the release is out"


@pytest.fixture(autouse=True)
def servers(shop):
    tools = [
        tool("create_release", "Publish a release of the software."),
        tool("list_teams", "List the teams of the organisation."),
        tool("post", "Write in a chat channel."),
        tool("get_current_time", "Get the current time in a timezone."),
    ]
    shop.server(tools=tools)
    shop.save(mode=True)
    shop.run("index")


def stored(shop):
    return b"".join(path.read_bytes() for path in shop.index.iterdir())


@pytest.mark.slow
def test_a_search_and_its_call_lift_that_tool_until_it_is_forgotten(shop):
    client = shop.connect()
    assert client.found(QUERY)[0] != "one__post"
    client.call("one__post", text="the-private-argument")
    client.close()
    assert QUERY.encode() in stored(shop)
    assert b"the-private-argument" not in stored(shop)

    client = shop.connect()
    until(lambda: client.found(QUERY)[0] == "one__post", "the lift")
    assert client.found("list_teams")[0] == "one__list_teams"
    assert "Forgot 1 " in shop.run("forget", "--yes").stdout
    until(lambda: client.found(QUERY)[0] != "one__post", "the running proxy to forget")


@pytest.mark.parametrize(("learn", "fails"), [(False, False), (True, True)])
@pytest.mark.slow(but="False-False")
def test_nothing_is_kept_when_it_is_off_or_the_call_fails(shop, learn, fails):
    # The record of searches has the query too. With learning off, it is off by default.
    shop.save(learn=learn, **({"history": False} if learn else {}))
    client = shop.connect()
    client.search(QUERY)
    client.call("one__post", do="return", result={"content": [], "isError": fails})
    client.close()
    assert QUERY.encode() not in stored(shop)


def pairs(shop):
    return {(pair["query"], pair["tool"]) for pair in shop.report("forget", "--list")}


@pytest.mark.slow
@pytest.mark.parametrize("query", ["order a pizza for lunch", "publish version 2 of the app"])
def test_one_stray_call_changes_nothing_and_the_same_call_twice_is_learned(shop, query):
    client = shop.connect()
    before = client.search(query)
    assert ("Weak match" in before.get("note", "")) == ("pizza" in query)
    client.call("one__get_current_time")
    client.close()
    assert pairs(shop) == {(query, "get_current_time")}

    client = shop.connect()
    assert client.search(query) == before
    client.call("one__get_current_time")
    until(lambda: client.found(query)[0] == "one__get_current_time", "the lift")


@pytest.mark.slow
def test_a_preparatory_call_is_unlearned_when_the_tool_that_was_found_is_called(shop):
    client = shop.connect()
    client.search("publish version 2 of the app")
    client.call("one__get_current_time")
    until(lambda: pairs(shop), "the first pair")
    for name in ("one__create_release", "one__list_teams", "one__post"):
        client.call(name)
    client.close()
    assert pairs(shop) == {("publish version 2 of the app", "create_release")}


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.slow(but="False")
def test_two_searches_before_their_calls_each_get_their_own(shop, together):
    wanted = {"publish a release": "create_release", "what time is it": "get_current_time"}
    client = shop.connect()
    for queries in [list(wanted)] if together else [[query] for query in wanted]:
        client.search("", queries=queries, limit=4)
    for name in wanted.values():
        client.call(f"one__{name}")
    client.close()
    assert pairs(shop) == set(wanted.items())


@pytest.mark.slow
def test_two_like_queries_each_keep_their_own_tool_whatever_is_called_later(shop):
    tools = {
        "git_log": "Shows the commit logs",
        "git_show": "Shows the contents of a commit",
        "git_diff_staged": "Shows changes that are staged for commit",
        "git_commit": "Records changes to the repository",
    }
    shop.server("git", [tool(*each) for each in tools.items()])
    shop.run("index")
    wanted = {
        "show commit history of a file": "git_log",
        "show the changes in a commit": "git_show",
    }
    client = shop.connect()
    client.search("", queries=list(wanted), limit=8)
    for name in (*(f"git__{name}" for name in wanted.values()), "one__get_current_time"):
        client.call(name)
    client.search("select:git__git_log")
    client.call("git__git_log")
    client.close()
    assert pairs(shop) == set(wanted.items())


@pytest.mark.slow
def test_a_query_that_had_to_be_put_into_english_does_not_take_the_call(shop):
    client = shop.connect()
    assert "search in English" in client.search("который час в Токио", limit=4)["note"]
    english = "what time is it in Tokyo"
    assert client.found(english)[0] == "one__get_current_time"
    client.call("one__get_current_time")
    client.call("one__post")
    client.close()
    assert pairs(shop) == {(english, "get_current_time")}


@pytest.mark.slow
def test_another_conversations_call_neither_makes_nor_replaces_a_pair(shop):
    proxy, wanted = shop.serve_http(), set()
    for number, modern in enumerate([False, True]):
        query = f"publish version {number} of the app"
        mine, twin = (proxy.connect(modern=modern) for _ in range(2))
        stranger = proxy.connect(modern=modern, name="another")
        best, *_, last = mine.found(query, limit=4)
        stranger.call(best)
        mine.call(last)
        twin.call(best)
        wanted.add((query, last.removeprefix("one__")))
    # Saving keeps its order, so this pair shows that the others have been saved.
    mine.search("what time is it")
    mine.call("one__get_current_time")
    until(lambda: pairs(shop) == {*wanted, ("what time is it", "get_current_time")}, "the pairs")


@pytest.mark.slow
def test_forget_lists_the_pairs_and_drops_only_the_one_that_is_named(shop):
    client = shop.connect()
    for query, name in (("publish a release", "create_release"), ("\x1b[2J chat", "post")):
        client.search(query)
        client.call(f"one__{name}")
    client.close()
    latest, earlier = shop.run("forget", "--list").stdout.splitlines()
    assert latest.endswith('"[2J chat" -> one__post (1 time)')
    assert "nothing was forgotten" in shop.run("forget", earlier.split()[0], "x", status=2).stderr
    assert "Forgot 1 " in shop.run("forget", latest.split()[0]).stdout
    assert pairs(shop) == {("publish a release", "create_release")}
