import pytest

from tests.index.catalog import DOCUMENTS, PARAPHRASES
from toolsearch import ToolIndex
from toolsearch.config.settings import EmbeddingSettings
from toolsearch.index import embedders
from toolsearch.index.query import Query, parse_query

SERVERS = {
    server: [
        {"name": d.name, "description": d.description, "inputSchema": d.schema}
        for d in DOCUMENTS
        if d.server == server
    ]
    for server in dict.fromkeys(document.server for document in DOCUMENTS)
}


@pytest.fixture(scope="module")
def index():
    return ToolIndex.build(SERVERS)


def found(hits):
    return [f"{hit.server}__{hit.name}" for hit in hits]


def test_it_ranks_as_the_proxys_ranker_does(index, ranker):
    assert (len(index), index.semantic) == (len(DOCUMENTS), True)
    for query in PARAPHRASES:
        expected = [(DOCUMENTS[p].name, score) for p, score in ranker.search(query, 5).hits]
        assert [(hit.name, hit.score) for hit in index.search(query)] == expected


def test_a_hit_carries_its_definition_and_whether_it_is_weak(index):
    (hit,) = index.search("the weather in Paris", limit=1)
    assert (hit.tool, hit.weak) == (SERVERS["weather"][0], False)
    assert index.search("how often should I bathe my rabbit")[0].weak


def test_select_gives_the_named_tools_in_order_whatever_the_limit(index):
    hits = index.search("select:convert, nothing, git__git_log, convert", limit=1)
    assert found(hits) == ["money__convert", "git__git_log"]


def test_a_required_word_or_a_server_narrows_the_search(index):
    assert found(index.search("+forge open a ticket"))[0] == "forge__create_issue"
    assert {hit.server for hit in index.search("+forge weather", 20)} == {"forge"}
    assert index.search("+nothing weather") == []
    assert found(index.search("create_issue", server="tracker"))[0] == "tracker__create_issue"
    assert found(index.search("", 2, server="git")) == ["git__git_log", "git__git_commit"]


def test_an_empty_index_and_a_bare_tool_work():
    assert ToolIndex.build({}).search("anything") == []
    bare = ToolIndex.build({"s": [{"name": "ping", "description": None}, {"name": "ping"}]})
    assert found(bare.search("check the connection")) == ["s__ping"]


@pytest.mark.parametrize(
    ("servers", "message"),
    [
        ([{"name": "a"}], "must map each server's name"),
        ({1: []}, "name must be a string"),
        ({"s": {"tools": []}}, "tools of 's' must be a list"),
        ({"s": ["a"]}, "Tool 1 of 's' must be a dict"),
        ({"s": [{"name": "a"}, {}]}, "Tool 2 of 's' needs a \"name\""),
    ],
)
def test_bad_tools_are_refused_by_name(servers, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ToolIndex.build(servers)


@pytest.mark.parametrize(
    "arguments", [{"query": None}, {"limit": "5"}, {"limit": -1}, {"server": "gti"}]
)
def test_bad_search_arguments_are_refused_by_name(index, arguments):
    with pytest.raises((TypeError, ValueError), match=next(iter(arguments))):
        index.search(**{"query": "a", **arguments})


def test_without_the_default_model_it_warns_and_a_chosen_model_raises(monkeypatch, tmp_path):
    missing = str(tmp_path / "missing")
    monkeypatch.setattr(embedders, "DEFAULT_ONNX_MODEL", missing)
    with pytest.warns(RuntimeWarning, match="keyword only"):
        index = ToolIndex.build(SERVERS)
    assert (index.semantic, found(index.search("weather"))) == (False, ["weather__forecast"])
    with pytest.raises(embedders.EmbedderUnavailable):
        ToolIndex.build(SERVERS, embedding=EmbeddingSettings(missing))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" Select: a, b,,a ", Query(("a", "b"), (), "")),
        ("select:", Query((), (), "")),
        ("select a row", Query(None, (), "select a row")),
        ("+Slack send +dm.", Query(None, ("slack", "dm"), "Slack send dm.")),
        ("C++ and a+b, call +1 555 +", Query(None, (), "C++ and a+b, call +1 555 +")),
    ],
)
def test_each_form_of_query_is_parsed(text, expected):
    assert parse_query(text) == expected
