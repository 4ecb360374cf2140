import pytest

from tests.harness.clients import RemoteError
from tests.harness.waiting import until
from tests.harness.workshop import tool

SHARED = {"uri": "notes://today", "name": "today", "extra": 1}
TEMPLATE = {"uriTemplate": "notes://day/{date}", "name": "day"}
PROMPT = {"name": "review", "arguments": [{"name": "file"}]}


@pytest.fixture
def twins(shop, era):
    """Two servers that offer the very same things."""
    offers = {"resources": [SHARED], "templates": [TEMPLATE], "prompts": [PROMPT], "eras": [era]}
    return shop.server("a", **offers), shop.server("b", **offers)


def read(client, uri):
    (part,) = client.request("resources/read", uri=uri)["contents"]
    assert part["uri"] == uri
    return part["text"]


@pytest.mark.slow(but="legacy-server-legacy-client")
def test_what_two_servers_both_offer_leads_to_each(shop, twins, modern):
    client = shop.connect(modern=modern)
    first, second = client.request("resources/list")["resources"]
    assert first == SHARED
    assert [read(client, r["uri"]) for r in (first, second)] == [
        "a has notes://today",
        "b has notes://today",
    ]

    templates = client.request("resources/templates/list")["resourceTemplates"]
    for server, template in zip("ab", (t["uriTemplate"] for t in templates), strict=True):
        assert read(client, template.format(date="05")) == f"{server} has notes://day/05"
        completion = client.request(
            "completion/complete", ref={"type": "ref/resource", "uri": template}
        )
        assert completion["completion"]["values"] == [server, "notes://day/{date}"]

    prompts = client.request("prompts/list")["prompts"]
    assert prompts == [{**PROMPT, "name": "a__review"}, {**PROMPT, "name": "b__review"}]
    got = client.request("prompts/get", name="b__review", arguments={"file": "x"})
    assert got["messages"][0]["content"]["text"] == '["b", "review", {"file": "x"}]'
    completion = client.request(
        "completion/complete", ref={"type": "ref/prompt", "name": "b__review"}
    )
    assert completion["completion"]["values"] == ["b", "review"]
    with pytest.raises(RemoteError, match="no prompt"):
        client.request("prompts/get", name="review")


def test_a_link_in_a_result_leads_back_to_the_server_that_gave_it(shop, twins):
    client = shop.connect()

    def link_from(server, uri):
        result = {"content": [{"type": "resource_link", "uri": uri, "name": "n"}]}
        return client.call(f"{server}__work", do="return", result=result)["content"][0]["uri"]

    assert link_from("b", "scratch://1") == "scratch://1"
    for uri in ("scratch://1", "notes://today", "notes://day/06"):
        for server in "ab":
            assert read(client, link_from(server, uri)) == f"{server} has {uri}"


@pytest.mark.slow(but="legacy-server")
def test_a_subscription_outlives_its_server_and_ends_with_its_client(shop, twins, era):
    client, server = shop.connect(), twins[1]
    uri = client.request("resources/list")["resources"][1]["uri"]
    client.request("resources/subscribe", uri=uri)
    client.call("b__work", do="die")
    until(lambda: len(server.pids()) == 2, "a restart that no call asked for")
    client.call("a__work", do="update", uri="notes://today")
    client.call("b__work", do="update", uri="notes://today")
    assert client.wait_to_hear("resources/updated") == [{"uri": uri}]
    client.request("resources/unsubscribe", uri=uri)
    server.wait_for("resources/unsubscribe" if era == "legacy" else "notifications/cancelled")


@pytest.mark.parametrize("kind", ["prompts", "resources"])
@pytest.mark.slow(but="legacy-server-legacy-client-prompts")
def test_a_changed_list_is_announced(shop, twins, modern, kind):
    client = shop.connect(modern=modern)
    client.listen(**{f"{kind}ListChanged": True})
    twins[0].change(**{kind: []})
    client.call("a__work", do="announce", kind=kind)
    client.wait_to_hear(f"{kind}/list_changed")
    assert len(client.request(f"{kind}/list")[kind]) == 1
    assert not client.heard("tools/list_changed")


def test_a_running_server_that_announces_nothing_is_asked_again(shop):
    server = shop.server(resources=[], announces=False)
    client = shop.connect()
    server.change(resources=[SHARED])
    assert until(lambda: client.request("resources/list")["resources"]) == [SHARED]


def test_one_refused_subscription_does_not_fail_those_made_with_it(shop):
    shop.server(resources=[SHARED])
    client = shop.connect()
    uris = ["notes://1", "notes://missing", "notes://2", "notes://3"]
    asked = [client.start("resources/subscribe", uri=uri) for uri in uris]
    assert ["error" in future.result(60) for future in asked] == [False, True, False, False]


MEMO = {"uri": "memo://insights", "name": "insights"}


@pytest.mark.parametrize("where", ["result", "error", "description", "instructions"])
@pytest.mark.parametrize(
    "offer",
    [{"resources": [MEMO]}, {"templates": [{"uriTemplate": "memo://{name}", "name": "memo"}]}],
    ids=["listed", "template"],
)
@pytest.mark.slow(but="listed-description")
def test_a_uri_that_the_second_server_names_in_text_is_not_read_from_the_first(shop, offer, where):
    said = {where: "See memo://insights."}
    shop.server("a", resources=[MEMO])
    shop.server(
        "b", [tool("work", said.get("description"))], instructions=said.get("instructions"), **offer
    )
    client = shop.connect()
    client.call("b__work", says=said.get("result"))
    with pytest.raises(RemoteError):
        client.call("b__work", do="fail", error={"code": 1, "message": said.get("error", "No.")})
    with pytest.raises(RemoteError, match="Several servers") as error:
        read(client, MEMO["uri"])
    uris = error.value.data["uris"]
    assert [read(client, uri) for uri in uris] == [f"{s} has memo://insights" for s in "ab"]
    assert client.request("resources/list")["resources"][0]["uri"] == uris[0]


@pytest.mark.parametrize(
    "offer", [{"resources": [SHARED]}, {"templates": [TEMPLATE]}], ids=["listed", "template"]
)
@pytest.mark.parametrize("lists_first", [False, True], ids=["at-once", "after-a-list"])
@pytest.mark.slow(but="at-once-template")
def test_a_uri_that_a_server_has_gained_in_silence_and_names_is_not_read_from_another(
    shop, offer, lists_first
):
    uri = SHARED["uri"] if "resources" in offer else "notes://day/7"
    shop.server("a", **offer)
    second = shop.server("b", resources=[])
    client = shop.connect()
    client.call("b__work", says=f"Nothing of mine is at {uri}.")
    assert read(client, uri) == f"a has {uri}"
    second.change(**offer)
    client.call("b__work", says=f"See {uri}.")
    if lists_first:
        client.request("resources/list")
    with pytest.raises(RemoteError, match="Several servers") as error:
        read(client, uri)
    assert [read(client, each) for each in error.value.data["uris"]] == [
        f"{s} has {uri}" for s in "ab"
    ]


@pytest.mark.parametrize(
    "offer", [{"resources": [SHARED]}, {"templates": [TEMPLATE]}], ids=["listed", "template"]
)
@pytest.mark.slow(but="listed")
def test_a_uri_that_one_server_has_linked_and_another_gains_is_read_from_neither(shop, offer):
    uri = SHARED["uri"] if "resources" in offer else "notes://day/7"
    shop.server("a", resources=[])
    second = shop.server("b", resources=[])
    client = shop.connect()
    link = {"content": [{"type": "resource_link", "uri": uri, "name": "n"}]}
    assert client.call("a__work", do="return", result=link)["content"][0]["uri"] == uri
    client.call("b__work")
    second.change(**offer)
    client.call("b__work", says=f"See {uri}.")
    with pytest.raises(RemoteError, match="Several servers") as error:
        read(client, uri)
    assert sorted(error.value.data["uris"]) == [f"toolsearch://server/{s}/{uri}" for s in "ab"]


def test_a_uri_that_nothing_explains_is_read_only_if_one_server_has_it(shop):
    for name in "ab":
        shop.server(name, resources=[{"uri": f"memo://{name}", "name": name}])
    with pytest.raises(RemoteError, match=r"server/a/memo://unlisted, .*server/b/memo://unlisted"):
        read(shop.connect(), "memo://unlisted")


@pytest.mark.slow
def test_a_uri_that_a_very_large_result_names_with_escapes_is_not_read_from_the_first(shop):
    shop.server("a", resources=[MEMO])
    shop.server("b", resources=[MEMO])
    shop.save(mode=False)
    client = shop.connect()
    start = r'{"content": [{"type": "text", "text": "See memo:\/\/insights. '
    first = client.call("b__work", do="raw", start=start, middle="x", times=5_000_000, end='"}]}')
    assert "Result cut" in first["content"][-1]["text"]
    with pytest.raises(RemoteError, match="Several servers"):
        client.request("resources/read", uri=MEMO["uri"])
