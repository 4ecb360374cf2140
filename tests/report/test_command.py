"""`toolsearch bench` as a user runs it. One run is shared, since each loads the model twice."""

import json
from contextlib import closing
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest

from tests.harness.workshop import Workshop, tool
from toolsearch.store.opening import open_store

HOSTILE = "<script>alert(1)</script>\x1b[2J\u202e&[bold]"
TOOLS = {
    "git": [
        tool("log", "Show the history of commits. " + "It takes many options. " * 40),
        tool("blame", "Show who last changed each line of a file."),
    ],
    "sky": [tool("forecast", "Get the weather forecast for a city.")],
    HOSTILE: [tool("<img src=x>", "Bake a loaf of bread.\x1b]0;title\x07")],
}
QUERIES = [
    {"query": "who changed this line", "relevant": [{"server": "git", "name": "blame"}]},
    {"query": "will it rain in Oslo", "relevant": ["sky__forecast"]},
    {"query": "history of commits", "relevant": ["blame"]},
    {"query": "<b>fly</b> to the moon\x1b[0m", "relevant": ["<i>rocket</i>"]},
    {"query": "timed, and not scored", "relevant": []},
]


def estimate(server, definition):
    public = definition | {"name": f"{server}__{definition['name']}"}
    return len(json.dumps(public, separators=(",", ":")).encode()) / 4


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("bench"))
    shop.env |= {"CODEX_HOME": str(shop.folder)}
    servers = [
        shop.server(name, tools, entry={"alwaysLoad": name == "sky"})
        for name, tools in TOOLS.items()
    ]
    shop.entries["<u>broken</u>\x1b[1m"] = {"command": str(shop.folder / "absent")}
    shop.save()
    queries, page = shop.folder / "queries.jsonl", shop.folder / "page.html"
    queries.write_text("\n".join(map(json.dumps, QUERIES)), encoding="utf-8")
    common = ["--queries", queries, "--turns", 2, "--tools-used", 1, "--input-price", 2]
    yield SimpleNamespace(
        shop=shop,
        servers=servers,
        report=shop.report("bench", *common, "--client", "codex"),
        shown=shop.run("bench", *common, "--html", page),
        page=page.read_text(encoding="utf-8"),
    )
    shop.close()


@pytest.mark.slow
def test_each_server_costs_its_definitions_upfront_and_its_names_deferred(run):
    rows = {row["name"]: row for row in run.report["servers"]}
    assert rows["git"]["upfrontTokens"] == round(sum(estimate("git", t) for t in TOOLS["git"]))
    assert rows["git"]["deferredTokens"] == round(len(r"\ngit: blame, log") / 4)
    assert rows["sky"]["deferredTokens"] == round(estimate("sky", TOOLS["sky"][0]))


@pytest.mark.parametrize(("strategy", "mode"), [("upfront", "false"), ("deferred", "true")])
@pytest.mark.slow(but="deferred-true")
def test_the_resident_tokens_are_those_that_status_gives_for_each_mode(run, strategy, mode):
    status = run.shop.report("status", "--saved", "--mode", mode)
    assert run.report["residentTokens"][strategy]["total"] == status["residentTokens"]


def test_the_options_reach_the_bill_and_a_small_catalog_is_dearer_deferred(run):
    upfront, deferred = run.report["upfront"], run.report["deferred"]
    assert run.report["prices"] == {"input": 2, "output": 15, "cacheRead": 0.2, "cacheWrite": 2.5}
    assert (upfront["requests"], deferred["requests"]) == (3, 4)
    expected = (upfront["inputTokens"] * 2 + upfront["outputTokens"] * 15) / 1e6
    assert upfront["costUncached"] == pytest.approx(expected, abs=2e-6)
    assert deferred["costCached"] > upfront["costCached"]
    assert "more with prompt caching" in " ".join(run.shown.stdout.split())


def test_a_client_that_defers_by_itself_is_cheaper_without_the_proxy(run):
    alone, proxied = run.report["client"]["alone"], run.report["client"]["withProxy"]
    # Codex adds tools of its own, with or without the proxy. The deferred figure has no client's.
    own = run.report["residentTokens"]["client"]["own"]
    assert proxied["residentTokens"] >= own
    assert alone["residentTokens"] - own < run.report["deferred"]["residentTokens"]
    assert proxied["requests"] == alone["requests"] + 1
    assert proxied["costCached"] > alone["costCached"]


def test_hits_are_counted_and_a_label_of_no_tool_is_a_miss_that_is_named(run):
    score = run.report["queries"]
    assert (score["scored"], score["hitAt1"], score["hitAt5"]) == (4, 0.5, 0.75)
    assert [miss["line"] for miss in score["misses"]] == [4]
    assert score["unknownLabels"] == ["line 4: <i>rocket</i>"]
    assert run.report["latency"]["search"]["samples"] == len(QUERIES)


def test_no_tool_is_called_and_the_index_learns_and_counts_nothing(run):
    assert run.report["latency"]["callThroughProxy"]["samples"] == 200
    assert [server.got("tools/call") for server in run.servers] == [[], [], []]
    with closing(open_store(run.shop.index)) as store:
        assert store.usage() == []
        assert store.forget() == 0


def test_a_server_that_fails_is_named_and_the_rest_are_measured(run):
    assert "broken" in run.shown.stderr
    assert any("broken" in notice for notice in run.report["notices"])
    assert run.report["tools"] == 4


def test_the_terminal_gets_no_control_code_from_a_server(run):
    assert "<script>alert(1)</script> [2J &[bold]" in run.shown.stdout
    assert not {"\x1b", "\x07", "\u202e"} & set(run.shown.stdout)


def test_the_page_has_charts_loads_nothing_and_shows_markup_as_text(run):
    tags, attributes, texts = [], set(), []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, pairs):
            tags.append(tag)
            attributes.update(name for name, _ in pairs)

        def handle_data(self, data):
            texts.append(data)

    Reader().feed(run.page)
    assert tags.count("svg") == 3
    assert not {"script", "img", "link", "b", "i", "u"} & set(tags)
    assert not {"src", "href"} & attributes
    assert sum(text.startswith("<script>alert(1)") for text in texts) == 2  # A bar and a row.
    assert not {"\x1b", "\x07", "\u202e"} & set(run.page)


@pytest.mark.slow
def test_a_profile_is_measured_alone_and_needs_no_queries(shop):
    hidden = shop.server("hidden")
    shop.server("shown", ["work", "rest"])
    shop.save(profiles={"few": {"servers": ["shown"]}})
    report = shop.report("bench", "--profile", "few", "--tools-used", 9)
    assert [row["name"] for row in report["servers"]] == ["shown"]
    assert report["conversation"]["toolsUsed"] == report["latency"]["search"]["samples"] == 2
    assert report["queries"] is None
    assert hidden.pids() == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--turns", 0], "--turns"),
        (["--input-price", "nan"], "not a price"),
        (["--client", "netscape"], "is not one of"),
        (["--queries", "absent.jsonl"], "absent.jsonl: cannot be read"),
        (["--html", "absent/page.html"], "there is no folder"),
    ],
)
@pytest.mark.slow(but="arguments0---turns")
def test_bad_usage_is_refused_before_any_server_starts(shop, arguments, cause):
    server = shop.server()
    assert cause in shop.run("bench", *arguments, status=2).stderr
    assert server.pids() == []


def test_a_config_without_tools_says_so(shop):
    shop.server(tools=[])
    assert "no tool to measure" in shop.run("bench", status=1).stderr
