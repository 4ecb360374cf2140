"""Apps: tools with an interface, and the calls that the interface makes through its host."""

import subprocess

import pytest

from tests.harness.clients import META, RemoteError, StdioClient, refusal_of, text_of, value_of
from tests.harness.waiting import PATIENCE
from tests.harness.workshop import PROGRAM, tool

UI = {f"{META}ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}
HOST = {"capabilities": {"extensions": UI}}
URI = "ui://board/app.html"
SHOW = tool("show", _meta={"ui": {"resourceUri": URI}, "ui/resourceUri": URI})


def only_for(who, name):
    return tool(name, _meta={"ui": {"visibility": [who]}})


def with_app(shop, name, *tools, **options):
    """Its interface is in no list of resources."""
    return shop.server(name, tools=[SHOW, *tools], resources=[], **options)


def ran(result):
    return value_of(result)["server"], value_of(result)["tool"]


def drawn(client, name):
    uri = client.tools()[name]["_meta"]["ui"]["resourceUri"]
    assert uri.startswith("ui://")
    (part,) = client.request("resources/read", uri=uri)["contents"]
    assert part["uri"] == uri
    return part["text"]


@pytest.fixture(autouse=True)
def deferred(shop):
    shop.save(mode=True)


@pytest.mark.parametrize("http", [False, True], ids=["stdio", "http"])
@pytest.mark.slow(but="legacy-client-http")
def test_a_host_draws_an_app_and_passes_on_its_calls(shop, modern, http):
    server = with_app(shop, "one", only_for("app", "poll"), "save")
    shop.server("plain", tools=["save"])
    connect = shop.serve_http().connect if http else shop.connect
    host = connect(modern=modern, **HOST)
    listed = host.tools()
    assert list(listed) == ["search_tools", "call_tool", "one__show", "one__poll"]
    assert listed["call_tool"]["_meta"]["ui"] == {"visibility": ["model"]}
    assert f"{META}ui" in host.opening["capabilities"]["extensions"]
    assert server.got("initialize")[-1]["capabilities"]["extensions"] == UI
    assert drawn(host, "one__show") == f"one has {URI}"
    assert ran(host.direct("poll")) == ran(host.direct("one__poll")) == ("one", "poll")
    assert ran(host.direct("save")) == ("one", "save")

    other = connect(modern=modern)
    assert list(other.tools()) == ["search_tools", "call_tool"]
    assert "extensions" not in other.opening["capabilities"]
    assert "no tool" in refusal_of(other.direct("poll"))


@pytest.mark.slow
def test_a_modern_server_is_told_with_each_call(shop):
    with_app(shop, "one", eras=["modern"])
    connect = shop.serve_http().connect
    for client, told in ((connect(modern=True, **HOST), UI), (connect(modern=True), None)):
        meta = value_of(client.direct("one__show", do="introspect"))["meta"]
        assert meta[f"{META}clientCapabilities"].get("extensions") == told


@pytest.mark.slow
def test_a_service_tells_servers_of_apps_only_once_a_host_has_come(shop, era):
    server = shop.server(tools=["show"], app_tools=[SHOW], resources=[], eras=[era])
    shop.save(mode=False)
    for _ in range(2):  # The second service has both listings saved.
        told, service = len(server.journal()), shop.serve_http()
        assert "_meta" not in service.connect().tools()["one__show"]
        assert f"{META}ui" not in str(server.journal()[told:])
        assert drawn(service.connect(**HOST), "one__show") == f"one has {URI}"
        assert f"{META}ui" in str(server.journal()[told:])


@pytest.mark.slow
def test_a_service_lists_a_server_again_for_each_kind_of_client(shop):
    shop.server(tools=["show"], app_tools=[SHOW], resources=[])
    shop.save(mode=False)
    shop.connect(**HOST).close()
    connect = shop.serve_http().connect
    assert "_meta" not in connect().tools()["one__show"]
    assert drawn(connect(**HOST), "one__show") == f"one has {URI}"


@pytest.mark.slow
def test_a_service_with_no_host_holds_no_tool_for_its_app_variant(shop):
    shop.server(tools=["show"], app_tools=[SHOW], entry={"onChange": "hold"})
    shop.connect().close()
    client = shop.serve_http().connect()
    assert ran(client.call("one__show")) == ran(client.call("one__show")) == ("one", "show")


@pytest.mark.slow
def test_a_host_s_arrival_restarts_no_server_that_has_served_a_call(shop):
    shop.server()
    connect = shop.serve_http().connect
    client = connect()
    assert value_of(client.call("one__work", do="count")) == 1
    connect(**HOST).tools()
    assert value_of(client.call("one__work", do="count")) == 2


def test_a_listing_that_was_saved_for_another_kind_of_client_is_made_again(shop):
    server = shop.server(tools=["show"], resources=[])
    shop.connect().close()
    assert "extensions" not in server.got("initialize")[0]["capabilities"]
    server.change(tools=[SHOW])
    assert drawn(shop.connect(**HOST), "one__show") == f"one has {URI}"


def test_a_server_is_listed_for_apps_once_and_one_that_failed_is_not_tried_at_each_start(shop):
    sound, broken = shop.server("sound"), shop.server("broken")
    shop.save(mode=False)
    shop.connect().close()
    broken.change(at_start="exit")
    starts = []
    for _ in range(2):
        host = shop.connect(**HOST)
        assert list(host.tools()) == ["broken__work", "sound__work"]
        host.close()
        starts.append((len(sound.pids()), len(broken.pids())))
    assert starts == [(2, 2), (2, 2)]


def test_a_host_in_a_new_folder_starts_no_server_that_other_folders_have_listed(shop):
    server = shop.server()
    shop.save(mode=False)
    for name in "abc":
        (shop.folder / name).mkdir()
        host = shop.connect(cwd=shop.folder / name, **HOST)
        assert list(host.tools()) == ["one__work"]
        host.close()
    assert len(server.pids()) == 2


def test_an_app_may_not_read_paged_results(shop):
    with_app(shop, "one")
    shop.save(mode=False, maxResultTokens=100)
    assert shop.connect(**HOST).tools()["read_result"]["_meta"]["ui"] == {"visibility": ["model"]}


def test_a_tool_for_the_app_alone_is_out_of_the_model_s_reach(shop):
    server = with_app(shop, "one", only_for("app", "poll"))
    shop.save(scripts=True)
    host = shop.connect(**HOST)
    assert "one__poll" not in host.found("poll") + host.found("select:one__*")
    for name in ("poll", "one__poll"):
        assert "no tool" in refusal_of(host.call(name))
        assert "no tool" in refusal_of(host.script(f"await call_tool({name!r}, {{}})"))
    assert server.got("tools/call") == []


def test_a_call_tool_does_not_run_what_has_become_the_app_s_alone_since_it_was_saved(shop):
    server = shop.server(tools=["poll"])
    shop.connect().close()
    server.change(tools=[only_for("app", "poll")])
    assert "no longer offered" in refusal_of(shop.connect().call("one__poll"))
    assert server.got("tools/call") == []


def test_two_servers_with_one_uri_each_read_their_own(shop):
    shop.server("a", tools=[SHOW], resources=[{"uri": URI, "name": "board"}])
    with_app(shop, "b")
    host = shop.connect(**HOST)
    assert (drawn(host, "a__show"), drawn(host, "b__show")) == (f"a has {URI}", f"b has {URI}")
    a, b = (host.tools()[f"{name}__show"]["_meta"] for name in "ab")
    assert host.request("resources/list")["resources"][0]["uri"] == a["ui"]["resourceUri"]
    result = host.direct("b__show", do="return", result={"content": [], "_meta": SHOW["_meta"]})
    assert result["_meta"]["ui/resourceUri"] == b["ui/resourceUri"] == b["ui"]["resourceUri"]
    with pytest.raises(RemoteError, match="Several servers"):
        host.request("resources/read", uri=URI)


def test_an_app_is_never_led_to_another_server_s_tool(shop):
    poll, wipe = only_for("app", "poll"), only_for("app", "wipe")
    servers = [
        with_app(shop, "a", poll, wipe, only_for("model", "pay"), entry={"denyTools": ["wipe"]}),
        with_app(shop, "b", poll, wipe),
        shop.server("plain", tools=["send"]),
    ]
    host = shop.connect(**HOST)
    for name, why in {
        "poll": "several",
        "wipe": "several",
        "pay": "may call",
        "send": "no App",
    }.items():
        assert why in refusal_of(host.direct(name))
    shop.entries["a"]["disabled"] = True
    shop.save()
    assert "several" in refusal_of(shop.connect(**HOST).direct("poll"))
    assert [server.got("tools/call") for server in servers] == [[], [], []]
    assert ran(host.direct("b__poll")) == ("b", "poll")


def test_deny_rules_profiles_and_holds_cover_an_app_s_tools(shop):
    tools = [only_for("app", name) for name in ("poll", "wipe")]
    server = with_app(shop, "one", *tools, entry={"denyTools": ["wipe"], "onChange": "hold"})
    shop.save(profiles={"none": {"denyTools": ["poll"]}})
    limited = shop.connect("--profile", "none", **HOST)
    assert list(limited.tools())[2:] == ["one__show"]
    for name in ("poll", "one__poll", "wipe", "one__wipe"):
        assert "no tool" in refusal_of(limited.direct(name))
    limited.close()
    server.change(tools=[SHOW, {**tools[0], "description": "Changed."}])
    host = shop.connect(**HOST)
    host.direct("one__show")
    for name in ("poll", "one__poll"):
        assert "is held" in refusal_of(host.direct(name))
    assert [call["name"] for call in server.got("tools/call")] == ["show"]


def test_what_an_app_reads_is_never_paged(shop):
    with_app(shop, "one", only_for("app", "poll"), "save")
    shop.save(maxResultTokens=100)
    host, result = shop.connect(**HOST), {"content": [{"type": "text", "text": "x" * 5000}]}
    for name in ("one__show", "one__poll", "save"):
        assert text_of(host.direct(name, do="return", result=result)) == "x" * 5000
    assert len(text_of(host.call("one__show", do="return", result=result))) < 400


def test_a_wrapped_server_s_app_is_as_it_was(shop, modern):
    tools = [SHOW, only_for("app", "poll")]
    server = shop.server(tools=tools, resources=[], eras=["legacy", "modern"])
    words = ["wrap", "--name", "one", "--index", str(shop.index), "--", server.entry["command"]]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = shop.spawn([*PROGRAM, *words, *server.entry["args"]], **pipes)
    host = StdioClient(process, modern=modern, **HOST).open()
    assert host.request("tools/list")["tools"] == tools
    hello = server.got("server/discover" if modern else "initialize")[0]
    told = hello["_meta"][f"{META}clientCapabilities"] if modern else hello["capabilities"]
    assert told["extensions"] == UI
    assert drawn(host, "show") == f"one has {URI}"
    assert ran(host.direct("poll")) == ("one", "poll")


@pytest.mark.posix
@pytest.mark.slow
def test_a_process_that_never_heard_of_apps_saves_no_listing_for_hosts(shop):
    shop.server(tools=["show"], app_tools=[SHOW], resources=[], eras=["legacy"])
    shop.save(mode=False)
    first = shop.serve_http()
    first.connect().direct("one__show")
    first.connect(**HOST).tools()
    first.terminate()
    first.wait(PATIENCE)
    assert drawn(shop.serve_http().connect(**HOST), "one__show") == f"one has {URI}"
