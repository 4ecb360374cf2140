"""An approval of `call_tool` covers no delete, and no name gets past a rule on another."""

import pytest

from tests.harness.clients import refusal_of, value_of
from tests.harness.workshop import Workshop, tool
from toolsearch import Proxy

DESTRUCTIVE = [
    tool("merge", annotations={"destructiveHint": True}),
    tool("delete_rows"),
    tool("dropTable", annotations={"title": "Drop a table"}),
    tool("DB-Remove-user"),
]
OTHERS = [
    tool("work"),
    tool("list_deleted"),
    tool("dropbox_upload"),
    tool("delete_preview", annotations={"readOnlyHint": True, "destructiveHint": True}),
    tool("remove_label", annotations={"destructiveHint": False}),
]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("destructive"))
    server = shop.server("db", [*DESTRUCTIVE, *OTHERS])
    shop.save(mode=True, scripts=True)
    yield shop, shop.connect(), server
    shop.close()


@pytest.mark.parametrize("name", [each["name"] for each in DESTRUCTIVE])
def test_a_destructive_tool_runs_only_through_its_own_call_tool(rig, name):
    _, client, server = rig
    before = len(server.got("tools/call"))
    for route in ("call_tool", "call_read_only_tool"):
        assert "call_destructive_tool" in refusal_of(client.direct(route, name=f"db__{name}"))
    assert len(server.got("tools/call")) == before
    assert value_of(client.destroy(f"db__{name}"))["tool"] == name


@pytest.mark.parametrize("name", [each["name"] for each in OTHERS])
def test_that_call_tool_is_no_way_past_a_rule_on_another_tool(rig, name):
    _, client, _ = rig
    assert "Use call_tool" in refusal_of(client.destroy(f"db__{name}"))
    assert value_of(client.call(f"db__{name}"))["tool"] == name


def test_the_list_the_names_and_the_hits_show_the_route(rig):
    _, client, _ = rig
    tools = client.tools()
    assert tools["call_destructive_tool"]["annotations"]["destructiveHint"] is True
    names = tools["search_tools"]["description"]
    assert names.endswith("work; destructive: DB-Remove-user, delete_rows, dropTable, merge")
    assert "call_destructive_tool" in names
    answer = client.search("", server="db")
    routes = {hit["name"]: hit.get("callWith") for hit in answer["more"]}
    assert routes == {f"db__{each['name']}": None for each in OTHERS} | {
        f"db__{each['name']}": "call_destructive_tool" for each in DESTRUCTIVE
    }


def test_it_is_listed_only_while_a_deferred_tool_needs_it(shop):
    server = shop.server(tools=["work", "delete"], entry={"alwaysLoad": ["delete"]})
    client = shop.connect("--mode", "true")
    assert list(client.tools()) == ["search_tools", "call_tool", "one__delete"]
    assert "by its own name" in refusal_of(client.call("one__delete"))
    assert not server.got("tools/call")
    assert value_of(client.direct("one__delete"))["tool"] == "delete"


@pytest.mark.parametrize("alias", ["work", " db__work", "db__work\n"])
def test_a_call_tool_takes_no_alias_by_default(rig, alias):
    _, client, server = rig
    before = len(server.got("tools/call"))
    assert "db__work" in refusal_of(client.call(alias))
    assert len(server.got("tools/call")) == before


@pytest.mark.anyio
async def test_python_the_shell_and_scripts_need_no_route_and_take_a_bare_name(rig):
    shop, client, _ = rig
    assert '"tool": "merge"' in shop.run("call", "merge").stdout
    assert value_of(client.script('await call_tool("merge")'))["result"]["tool"] == "merge"
    async with Proxy.open(shop.config, index=shop.index, cwd=shop.folder, mode=False) as proxy:
        assert value_of(await proxy.call("merge"))["tool"] == "merge"


ABSENCES = {
    "denied": {"denyTools": ["delete_rows"]},
    "faulty": {"env": {"URL": "${NOT_SET_ANYWHERE}"}},
    "disabled": {"disabled": True},
    "down": {"command": "not-installed-anywhere"},
}


@pytest.mark.parametrize("entry", ABSENCES.values(), ids=ABSENCES)
@pytest.mark.slow(but="denied")
def test_a_bare_name_does_not_fall_to_the_one_server_that_is_left(shop, entry):
    prod = shop.server("prod", ["delete_rows"])
    shop.server("staging", ["delete_rows"], entry=entry)
    shop.save(scripts=True, exactNames=False)
    assert "prod__delete_rows" in shop.run("call", "delete_rows", status=1).stderr
    client = shop.connect()
    for result in (client.destroy("delete_rows"), client.script('await call_tool("delete_rows")')):
        assert "another configured server" in refusal_of(result)
    assert not prod.got("tools/call")


def test_a_server_that_is_off_blocks_only_the_names_that_it_had(shop):
    shop.server("prod", ["query", "backup"])
    shop.server("staging", ["query"])
    shop.run("index")
    shop.entries["staging"]["disabled"] = True
    shop.save()
    assert '"server": "prod"' in shop.run("call", "backup").stdout
    assert "another configured server" in shop.run("call", "query", status=1).stderr
