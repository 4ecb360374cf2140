"""What a model writes may hold a secret, which neither the record nor a learned pair keeps."""

from tests.harness.workshop import tool

KEY = "sk-live-4f9a8b7c6d5e4f3a2b1c"


def all_that_is_saved(shop):
    return b"".join(file.read_bytes() for file in shop.index.glob("index.sqlite*"))


def test_of_a_call_that_is_garbled_into_a_name_only_the_name_is_kept(shop):
    shop.server("s", [tool("login", schema={"properties": {"user": {}}})])
    client = shop.connect()
    rest = '", "arguments": {"password": "hunter2"}'
    for garbled in (rest, "\npassword=hunter2", ":hunter2", "<arg>hunter2</arg>", ",hunter2"):
        client.call(f"s__login{garbled}")
    client.direct("call_tool", name="s__login", **{f"arguments{rest}": 1})
    client.call("s__login", **{f"user{rest}": 1})
    client.close()
    assert [event["tool"] for event in shop.report("history")][:5] == ["s__login…"] * 5
    assert b"hunter2" not in all_that_is_saved(shop)


def test_a_configured_secret_in_a_query_is_masked(shop):
    shop.server(tools=[tool("charge", "Charge a card.")], entry={"env": {"PAY_KEY": KEY}})
    client = shop.connect("--mode", "true")
    client.search(f"charge a card with {KEY}")
    client.call("one__charge")
    client.call(f"one__{'x' * 110}.{KEY}")
    client.close()
    assert shop.report("history")[0]["queries"][0]["query"] == "charge a card with ***"
    assert "charge a card with ***" in shop.run("forget", "--list").stdout
    assert KEY[:12].encode() not in all_that_is_saved(shop)
