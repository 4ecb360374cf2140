import json
import re

import pytest

from tests.harness.clients import refusal_of, value_of
from tests.harness.waiting import until
from tests.harness.workshop import tool

MANY = [f"tool{n}" for n in range(7)]


def log_of(shop, server="one"):
    path = shop.folder / "state" / "logs" / f"{server}.log"
    return path.read_text(encoding="utf-8") if path.exists() else ""


def test_every_page_is_read(shop, era):
    shop.server(tools=MANY, page_size=2, eras=[era])
    assert list(shop.connect().tools()) == [f"one__{name}" for name in MANY]


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "cause"), [("loop", "run in a loop"), ("error", "page is lost")])
def test_when_paging_fails_the_last_good_list_stays(shop, fault, cause):
    server = shop.server(tools=MANY, page_size=2)
    shop.run("index")
    server.change(page_fault=fault)
    client = shop.connect()
    assert value_of(client.direct("one__tool6"))["tool"] == "tool6"
    assert len(client.tools()) == 7
    (report,) = shop.report("status")["servers"]
    assert report["tools"] == 7
    assert cause in report["error"]


def test_a_banner_on_stdout_goes_to_the_log(shop):
    shop.server(at_start="banner")
    assert value_of(shop.connect().direct("one__work"))["tool"] == "work"
    until(lambda: all(word in log_of(shop) for word in ("Welcome!", '"info"', "Ready:")))


@pytest.mark.slow
def test_a_flood_on_stderr_never_blocks_and_the_log_is_bounded(shop):
    shop.server(at_start="flood")
    client = shop.connect()
    for n in range(25):
        client.direct("one__work", do="print", line=f"round {n} " + "z" * 90, times=600)
        until(lambda n=n: f"round {n} " in log_of(shop))
    assert 2**18 < len(log_of(shop).encode()) <= 2**20


def test_secrets_are_masked_in_the_log_and_in_errors(shop):
    shop.env["SERVICE_TOKEN"] = "from-the-variable"
    server = shop.server(entry={"env": {"A": "${SERVICE_TOKEN}", "B": "written-in-place"}})
    shop.entries["one"]["args"] = [*server.entry["args"], "--api-key", "on-the-command-line"]
    shop.save()
    secrets = ["from-the-variable", "written-in-place", "on-the-command-line", "abcdef0123456789"]
    client = shop.connect()
    client.direct("one__work", do="print", line="using {} {} {} Bearer {}".format(*secrets))
    assert "using *** *** *** Bearer ***" in refusal_of(client.direct("one__work", do="die"))
    until(lambda: "using *** *** *** Bearer ***" in log_of(shop))
    client.close()
    for path in [*shop.index.iterdir(), *(shop.folder / "state").rglob("*.log")]:
        assert not any(secret.encode() in path.read_bytes() for secret in secrets)


def test_a_malformed_tool_is_repaired_or_reported_and_the_rest_are_unaffected(shop):
    inner = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
    tools = [
        {"name": "empty", "inputSchema": {}},
        {"name": "bare"},
        {"name": "nulls", "description": None, "inputSchema": None, "annotations": None},
        {"name": "quoted", "inputSchema": json.dumps(inner)},
        {"name": "wrapped", "inputSchema": {"type": "object", "properties": inner}},
        {"name": "half", "description": "a\ud800", "inputSchema": {"required": True}},
        {"description": "nameless"},
        7,
        tool("good"),
        tool("good", "An impostor."),
    ]
    shop.server(raw_tools=json.dumps(tools))
    listed = shop.connect().tools()
    plain = {"type": "object"}
    assert {name[5:]: t["inputSchema"] for name, t in listed.items()} == {
        **dict.fromkeys(("empty", "bare", "nulls", "half", "good"), plain),
        **dict.fromkeys(("quoted", "wrapped"), inner),
    }
    assert listed["one__nulls"] == {"name": "one__nulls", "inputSchema": plain}
    assert listed["one__good"] == tool("one__good", "The good tool.")
    problems = shop.run("status").stdout
    for expected in ('"empty": repaired inputSchema', "with no name", 'second tool "good"'):
        assert expected in problems


def test_a_remote_reference_is_kept_and_never_fetched(shop):
    witness = shop.server("witness", http=True)
    del shop.entries["witness"]
    schema = {
        "type": "object",
        "properties": {"a": {"$ref": f"{witness.url}/schema"}},
        "$defs": {"x": {}},
    }
    shop.server(tools=[tool("work", schema=schema)])
    client = shop.connect("--mode", "true")
    assert client.search("work")["tools"][0]["inputSchema"] == schema
    assert value_of(client.call("one__work", a={"b": 1}))["arguments"] == {"a": {"b": 1}}
    assert not witness.got("GET")


def test_awkward_names_become_distinct_valid_and_stable_and_each_reaches_its_tool(shop):
    names = [
        "a.b",
        "a_b",
        "x" * 70,
        "y" * 60 + "1",
        "y" * 60 + "2",
        "天气",
        "b__c",
        "c",
        "search_tools",
    ]
    servers = {
        name: shop.server(name, names, entry)
        for name, entry in [
            ("My Server (work)", {}),
            ("My Server [work]", {}),
            ("a", {}),
            ("a__b", {}),
            ("bare", {"prefix": ""}),
            ("naked", {"prefix": ""}),
            ("服务", {}),
        ]
    }
    client = shop.connect()
    public = list(client.tools())
    assert len(public) == len(names) * len(servers)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,47}", name) for name in public)
    assert "search_tools" not in public
    reached = [value_of(client.call(client.found(f"select:{name}")[0])) for name in public]
    assert {(r["server"], r["tool"]) for r in reached} == {
        (server.path.stem, name) for server in servers.values() for name in names
    }
    assert value_of(client.direct("a__a.b"))["tool"] == "a.b"
    assert len(client.found(f"select:a__{'x' * 70}")) == 1

    shop.entries = dict(reversed(shop.entries.items()))
    shop.save()
    assert list(shop.connect("--index", shop.folder / "other").tools()) == public


def test_a_child_gets_the_environment_less_what_only_other_live_entries_refer_to(shop):
    shop.env |= {"MINE": "m", "THEIRS": "t", "OFF": "o", "EVERYONES": "e"}
    shop.server("one", entry={"env": {"COPY": "${MINE}", "PORT": 80}})
    shop.server("two", entry={"env": {"COPY": "${env:THEIRS}", "PATH": "${PATH}"}})
    shop.entries["off"] = {"disabled": True, "command": "x", "args": ["${OFF}"]}
    shop.save()
    seen = value_of(shop.connect().direct("one__work", do="introspect"))
    wanted = ("MINE", "THEIRS", "OFF", "EVERYONES", "COPY", "PORT")
    assert [seen["env"].get(name) for name in wanted] == ["m", None, "o", "e", "m", "80"]
    assert (seen["env"]["PATH"], seen["cwd"]) == (shop.env["PATH"], str(shop.folder))


@pytest.mark.posix
@pytest.mark.parametrize("hidden", [False, True], ids=["plainly", "behind-a-script"])
@pytest.mark.slow(but="behind-a-script")
def test_the_proxy_listed_as_its_own_server_is_left_out(shop, hidden):
    server = shop.server()
    itself = [server.entry["command"], "-m", "toolsearch", "serve", "--config", str(shop.config)]
    plain = {"command": itself[0], "args": itself[1:]}
    shop.entries["me"] = {"command": "sh", "args": ["-c", " ".join(itself)]} if hidden else plain
    shop.save()
    said = shop.run("index", status=1 if hidden else 2).stderr
    assert "toolsearch itself" in said
    assert str(shop.config) in said
    assert list(shop.connect().tools()) == ["one__work"]


@pytest.mark.slow
def test_over_http_too_one_odd_tool_costs_only_itself(shop):
    deep = '{"name":"deep","inputSchema":' + '{"a":' * 300 + "1" + "}" * 301
    odd = [
        tool("work", "Cut \ud83d, whole 😀, no escape \\ud83d"),
        tool("far", schema={"maximum": 1e999}),
    ]
    shop.server(http=True, raw_tools=f"[{deep},{json.dumps(odd)[1:]}")
    client = shop.connect()
    assert list(client.tools()) == ["one__work", "one__far"]
    assert client.tools()["one__work"]["description"] == "Cut \ufffd, whole 😀, no escape \\ud83d"
    assert "Infinity" not in str(client.direct("search_tools", query="select:far"))


def test_text_on_stdout_with_no_line_end_does_not_swallow_a_question(shop):
    shop.server()
    client = shop.connect(answer=lambda method, params: {"roots": []})
    result = client.call(
        "one__work", do="ask", method="roots/list", params={}, chatter="Working... "
    )
    assert value_of(result) == {"result": {"roots": []}}


@pytest.mark.slow
def test_a_server_that_needs_roots_to_list_is_listed_and_then_told_of_them(shop, modern):
    server = shop.server(needs_roots=True)
    client = shop.connect(modern=modern, answer=lambda method, params: {"roots": []})
    assert value_of(client.call("one__work"))["tool"] == "work"
    assert server.got("notifications/roots/list_changed")


def test_a_name_that_two_unprefixed_servers_have_is_listed_as_it_must_be_called(shop):
    for name in ("alpha", "beta"):
        shop.server(name, entry={"prefix": ""})
    client = shop.connect("--mode", "true")
    for line in client.tools()["search_tools"]["description"].splitlines()[-2:]:
        assert value_of(client.call(line.split()[-1]))["server"] == line.split()[0]
    assert "names are taken" in shop.run("status").stdout
