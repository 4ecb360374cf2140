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
    ]
    shop.server(tools=tools)
    shop.save(mode=True)
    shop.run("index")


def stored(shop):
    return b"".join(path.read_bytes() for path in shop.index.iterdir())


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
    assert "Forgot 1 " in shop.run("forget").stdout
    until(lambda: client.found(QUERY)[0] != "one__post", "the running proxy to forget")


@pytest.mark.parametrize(("learn", "fails"), [(False, False), (True, True)])
def test_nothing_is_kept_when_it_is_off_or_the_call_fails(shop, learn, fails):
    shop.save(learn=learn)
    client = shop.connect()
    client.search(QUERY)
    client.call("one__post", do="return", result={"content": [], "isError": fails})
    client.close()
    assert QUERY.encode() not in stored(shop)
