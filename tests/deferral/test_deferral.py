"""What is resident, and when."""

import json
import re

import pytest

from tests.harness.catalogs import add_inventories, add_smithery, resident_tokens, size, tokens_of
from tests.harness.clients import value_of
from tests.harness.workshop import tool

OURS = ["search_tools", "call_tool"]
PINNED = "anthropic/alwaysLoad"


def tool_of_tokens(name, tokens, extra_bytes=0):
    """Costs exactly that under the prefix `one`."""
    bare = size({"name": f"one__{name}", "description": "", "inputSchema": {"type": "object"}})
    return tool(name, "x" * (tokens * 4 - bare + extra_bytes))


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ({}, 20_000),
        ({"contextWindow": 8000}, 800),
        ({"mode": "auto:5"}, 10_000),
        ({"contextWindow": 1_000_000, "maxUpfrontTokens": 300}, 300),
    ],
)
@pytest.mark.parametrize("extra_bytes", [0, 1])
@pytest.mark.slow(but="0-settings0-20000")
def test_one_byte_past_the_threshold_defers(shop, settings, limit, extra_bytes):
    tools = [
        tool_of_tokens("a", 100),
        tool_of_tokens("b", limit - 100, extra_bytes),
        tool("pinned"),
    ]
    shop.server(tools=tools, entry={"alwaysLoad": ["pin*"]})
    shop.save(**settings)
    expected = [*OURS, "one__pinned"] if extra_bytes else ["one__a", "one__b", "one__pinned"]
    assert list(shop.connect().tools()) == expected


def test_the_flag_beats_the_variable_which_beats_the_key(shop):
    shop.server()
    shop.save(mode=True)
    shop.env["ENABLE_TOOL_SEARCH"] = "false"
    assert list(shop.connect().tools()) == OURS
    shop.env["TOOLSEARCH_MODE"] = "false"
    assert list(shop.connect().tools()) == ["one__work"]
    assert list(shop.connect("--mode", "auto:0").tools()) == OURS


def test_under_the_threshold_a_definition_is_untouched_but_for_its_name(shop, modern):
    odd = tool("work", "d" * 5000, annotations={"x": 1}, _meta={"k": "v"}, future={"field": [1]})
    shop.server(tools=[odd])
    assert shop.connect(modern=modern).tools() == {"one__work": {**odd, "name": "one__work"}}


def test_always_load_is_by_server_by_pattern_or_by_granted_request(shop):
    asks = tool("asks", _meta={PINNED: True})
    shop.server("all", ["a", "b"], {"alwaysLoad": True})
    shop.server("some", ["get_x", "put_x"], {"alwaysLoad": ["get_*"]})
    shop.server("granted", [asks, "quiet"], {"alwaysLoad": "requested"})
    shop.server("pushy", [asks])
    tools = shop.connect("--mode", "true").tools()
    assert list(tools) == [*OURS, "all__a", "all__b", "granted__asks", "some__get_x"]
    assert all(definition["_meta"][PINNED] is True for definition in tools.values())
    names = tools["search_tools"]["description"].splitlines()[-3:]
    assert names == ["granted: quiet", "pushy: asks", "some: put_x"]
    assert 'Server "pushy" asks that these always be loaded: asks' in shop.run("status").stdout


def test_our_tools_are_the_same_bytes_whatever_order_a_server_lists_in(shop):
    server = shop.server(tools=["a", "b", "c"])
    first = shop.connect("--mode", "true").tools()
    server.change(tools=server.spec["tools"][::-1])
    second = shop.connect("--mode", "true", "--index", shop.folder / "other").tools()
    assert json.dumps(first) == json.dumps(second)
    assert first["search_tools"]["annotations"]["readOnlyHint"] is True
    assert first["call_tool"]["annotations"]["readOnlyHint"] is False


def test_where_nothing_is_deferred_instructions_come_whole(shop):
    shop.server(instructions=(text := "Always dry-run first. " * 2000 + "Then ask."))
    assert shop.connect().opening["instructions"].endswith(f"## one\n{text}")


def test_instructions_that_did_not_fit_come_with_that_servers_hits(shop):
    shop.server("long", ["deploy"], instructions="Always dry-run first. " * 200)
    shop.server("short", ["status"], instructions="Be brief.")
    shop.save(mode=True, residentBudget=100)
    client = shop.connect()
    assert client.opening["instructions"].endswith("## short\nBe brief.")
    assert "dry-run" not in client.opening["instructions"]
    assert "note" not in client.search("select:short__status")
    cut = client.search("select:long__deploy")["note"]
    assert "Always dry-run first." in cut and cut.endswith("…") and len(cut.encode()) < 2100
    assert client.search("", server="long")["note"].count("Always dry-run first.") == 200


def test_with_load_list_found_tools_join_a_legacy_clients_list_only(shop, modern):
    shop.server(tools=["work", "rest"])
    shop.save(mode=True, load="list")
    client = shop.connect(modern=modern)
    client.search("select:one__rest")
    assert list(client.tools()) == OURS + ([] if modern else ["one__rest"])
    assert len(client.heard("tools/list_changed")) == (0 if modern else 1)


@pytest.mark.posix
@pytest.mark.slow
def test_a_late_server_joins_and_is_not_waited_for_twice(shop):
    shop.server("quick")
    late = shop.server("late")
    gate = shop.folder / "gate"
    command = f'while [ ! -e {gate} ]; do sleep 0.05; done; exec "$@"'
    arguments = ["-c", command, "-", late.entry["command"], *late.entry["args"]]
    shop.entries["late"] = {"command": "sh", "args": arguments}
    shop.run("call", "quick__work", "--config", _only(shop, "quick"))
    shop.save(openingWaitSeconds=0.2)
    shop.connect().close()
    shop.save(openingWaitSeconds=600)
    client = shop.connect()
    assert list(client.tools()) == ["quick__work"]
    gate.touch()
    client.wait_to_hear("tools/list_changed")
    assert list(client.tools()) == ["late__work", "quick__work"]


def _only(shop, name):
    off = {other: {"disabled": True} for other in shop.entries if other != name}
    path = shop.folder / "only.json"
    path.write_text(json.dumps({"mcpServers": off}))
    return path


@pytest.mark.slow
@pytest.mark.data
def test_sixteen_servers_defer_to_three_percent_with_every_name_and_instruction(shop, data):
    recorded = add_inventories(shop, data)
    upfront = shop.connect("--mode", "false").tools()
    assert len(upfront) == 623

    client = shop.connect()
    tools, instructions = client.tools(), client.opening["instructions"]
    assert list(tools) == [*OURS, "call_destructive_tool"]
    lines = tools["search_tools"]["description"].splitlines()[-16:]
    words = (re.split(": |, ", re.sub("(; )?destructive: ", ", ", line)) for line in lines)
    named = {server: set(names) - {""} for server, *names in words}
    for server, answers in recorded.items():
        assert named[server] == {t["name"] for t in answers["tools"]} - {"poll-system-stats"}
        assert (answers["instructions"] or "").strip()[:1900] in instructions
        assert server in instructions[:250]
    assert resident_tokens(client) <= 0.03 * tokens_of(upfront.values())
    assert "poll-system-stats" not in str(client.found("poll system stats"))
    for name in upfront:
        assert client.found(name, limit=1) == [name]


@pytest.mark.data
@pytest.mark.slow
def test_for_claude_code_nothing_stands_where_it_would_be_cut(shop, data):
    recorded = add_inventories(shop, data)
    told, self_declared = shop.connect("--client", "claude-code"), shop.connect(name="claude-code")
    search = told.tools()["search_tools"]
    assert search == self_declared.tools()["search_tools"]
    assert len(search["description"]) <= 2048
    assert len(told.opening["instructions"]) <= 4096
    text = (
        search["description"] + "\n" + search["inputSchema"]["properties"]["query"]["description"]
    )
    for server in recorded:
        assert text.count(f"\n{server}: ") == 1
    assert "firecrawl" in told.search("select:firecrawl_scrape")["note"]


@pytest.mark.data
def test_git_and_time_alone_are_listed_whole(shop, data):
    add_inventories(shop, data, ["git", "time"])
    tools = shop.connect().tools()
    assert len(tools) == 14
    assert not set(tools) & set(OURS)


@pytest.mark.slow
@pytest.mark.data
@pytest.mark.timeout(900)
def test_twelve_thousand_tools_stay_within_the_budget_and_are_embedded_once(shop, data):
    add_smithery(shop, data, servers=20)
    first = shop.report("index", timeout=800)
    assert first["tools"] == 12_029
    assert first["embedded"] > 11_000
    assert shop.report("index")["embedded"] == 0
    client = shop.connect()
    assert resident_tokens(client) <= 6000 + 600
    names = client.tools()["search_tools"]["description"]
    assert "list cut" in names
    assert 0.99 * 6000 < len(names.encode()) / 4 < 6100
    name = client.found("information about a ruby gem")[0]
    assert "gem" in name
    assert value_of(client.call(name, rubygem_name="rails", gem_name="rails", query="r"))["tool"]
