import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from tests.index.catalog import DOCUMENTS, PARAPHRASES, names, tool
from toolsearch.index.documents import Document
from toolsearch.index.keyword.lexical import K1, B, LexicalIndex
from toolsearch.index.ranker import Ranker
from toolsearch.index.segments.sections import Documents
from toolsearch.index.signals.steps import split_steps
from toolsearch.index.vector.semantic import SemanticIndex
from toolsearch.index.words import terms


@pytest.mark.parametrize(("query", "expected"), PARAPHRASES.items())
def test_a_paraphrase_is_found_by_meaning_and_not_by_keyword(ranker, query, expected):
    assert names(ranker, query)[0] == expected
    assert expected not in names(Ranker.build(DOCUMENTS), query)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("upload_attachment", "tracker__start_task_attachment_upload"),
        ("uploadAttachment", "tracker__start_task_attachment_upload"),
        ("pull request diff", "forge__getPullRequestDiff"),
        ("tracker create issue", "tracker__create_issue"),
        ("filter by assignee", "tracker__list_tasks"),
    ],
)
def test_words_of_a_name_server_or_parameter_find_the_tool(build, query, expected):
    assert names(build(DOCUMENTS), query)[0] == expected


def test_a_servers_description_finds_its_tools(build):
    opaque = replace(tool("acme", "run", "Run it."), server_description="Payroll and salaries")
    assert names(build([*DOCUMENTS, opaque]), "payroll")[0] == "acme__run"


def test_every_tool_is_first_for_its_own_qualified_name(build):
    ranker = build(DOCUMENTS)
    for document in DOCUMENTS:
        query = f"{document.server}__{document.name}"
        ranking = ranker.search(query, 3)
        assert (names(ranker, query)[0], ranking.exact, ranking.weak) == (query, True, False)


def test_a_bare_name_puts_each_tool_of_that_name_first(build):
    first = names(build(DOCUMENTS), " `Create_Issue` ")[:2]
    assert sorted(first) == ["forge__create_issue", "tracker__create_issue"]


def test_odd_names_are_told_apart(build):
    ranker = build([tool("My Server (work)", "a__b"), tool("s", "Run"), tool("s", "run")])
    assert ranker.search("My_Server_work__a__b", 1).exact
    assert names(ranker, "Run", 1) + names(ranker, "s__run", 1) == ["s__Run", "s__run"]


def test_each_step_of_a_request_gets_its_tool(build):
    query = (
        "Open a new issue in the repository about the commit history, "
        "then send an email message to the recipient, and finally get the weather forecast"
    )
    expected = {"forge__create_issue", "mail__send_message", "weather__forecast"}
    assert len(split_steps(query)) == 3
    assert expected <= set(names(build(DOCUMENTS), query))


def test_items_of_a_list_are_not_steps():
    assert len(split_steps("show the sizes, licences and owners")) == 1


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("明天北京的天气怎么样", "t1"),
        ("帮我买一张火车票", "t2"),
        ("股票", "t3"),
        ("翻訳して", "t4"),
    ],
)
def test_text_without_spaces_is_searchable(build, query, expected):
    unspaced = [
        tool("asia", "t1", "查询指定城市的天气预报"),
        tool("asia", "t2", "查询火车票余票信息"),
        tool("asia", "t3", "获取A股股票的实时行情"),
        tool("asia", "t4", "文章を英語に翻訳します"),
    ]
    assert names(build([*DOCUMENTS, *unspaced]), query)[0] == f"asia__{expected}"


@pytest.mark.parametrize("query", ["weather forecast", "forecast", "read a file", "zzz"])
@pytest.mark.parametrize("as_mask", [False, True])
def test_nothing_outside_among_is_returned(build, query, as_mask):
    allowed = [0, 5, 11]
    among = np.isin(np.arange(len(DOCUMENTS)), allowed) if as_mask else allowed
    ranking = build(DOCUMENTS).search(query, 10, among=among)
    assert sorted(position for position, _ in ranking.hits) == allowed
    assert not ranking.exact


def test_among_reaches_a_tool_that_hundreds_outrank(build):
    crowd = [tool("sky", f"weather_{n}", "Weather.") for n in range(120)]
    ranker = build([*crowd, *DOCUMENTS])
    assert names(ranker, "weather", among=[120]) == ["git__git_log"]
    assert len(names(ranker, "weather", 110)) == 110


def test_nothing_to_search_gives_no_hits(build):
    assert build([]).search("anything", 5).hits == []
    ranker = build(DOCUMENTS)
    assert names(ranker, "  ") == names(ranker, "git", 0) == names(ranker, "git", among=[]) == []


def test_a_catalog_of_one_tool_has_a_finite_score(build):
    ranking = build(DOCUMENTS[:1]).search("commit history", 5)
    assert math.isfinite(ranking.hits[0][1])
    assert not ranking.weak


def test_a_request_that_nothing_serves_is_weak_and_still_has_hits(ranker):
    ranking = ranker.search("how often should I bathe my rabbit", 5)
    assert (ranking.weak, len(ranking.hits)) == (True, 5)
    assert not ranker.search("what is the weather in Paris", 5).weak


def test_a_request_of_several_steps_has_a_lower_bar_and_is_embedded_once(ranker, monkeypatch):
    chores = "bathe my rabbit in the garden, then trim its claws, then polish the silver spoons"
    assert ranker.search(chores, 5).weak
    steps = "check the weather in Paris and iron my shirts"
    [vector] = ranker.embed([steps])
    monkeypatch.delattr(SemanticIndex, "embed")
    as_one = ranker.search(steps.replace(" and ", " "), 5, vector=vector)
    assert ranker.search(steps, 5, vector=vector).lead > as_one.lead
    assert ranker.search(chores, 5, vector=-vector).weak


def test_without_a_model_a_hit_that_explains_little_of_the_query_is_weak():
    ranker = Ranker.build(DOCUMENTS)
    assert ranker.search("bathe the rabbit and trim its claws on a date", 5).weak
    assert not ranker.search("weather forecast for Paris", 5).weak


def test_malformed_tools_and_queries_do_no_harm(build):
    cyclic = {"type": "object", "properties": {}}
    cyclic["properties"]["self"] = cyclic
    deep = {}
    for _ in range(10_000):
        deep = {"items": deep}
    schemas = [None, "object", [], {"properties": []}, {"properties": {"a": 1}, "enum": 3}]
    odd = [Document("odd", f"n{i}", None, s) for i, s in enumerate([*schemas, cyclic, deep])]
    odd += [tool("", "", ""), tool("odd", "\ud800", "lone \udfff" + "x" * 1_000_000)]
    ranker = build([*odd, *DOCUMENTS])
    for query in ("weather \ud800", "weather " * 200_000, "weather\x00forecast?!"):
        assert names(ranker, query)[0] == "weather__forecast"


def test_threads_get_the_same_rankings_best_first(ranker):
    queries = [*PARAPHRASES, "git_log", "read a file, then send an email message"] * 5
    expected = [ranker.search(query, 5) for query in queries]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda query: ranker.search(query, 5), queries)) == expected
    for ranking in expected:
        assert ranking.hits == sorted(ranking.hits, key=lambda hit: -hit[1])


def test_keyword_scores_are_those_of_textbook_bm25():
    texts = ["red fox", "red red hen barn door", "blue hen", "fox barn fox fox", "green"]
    rows = [text.split() for text in texts]
    usual = sum(map(len, rows)) / len(rows)

    def textbook(word, row):
        holders = sum(word in other for other in rows)
        idf = math.log(1 + (len(rows) - holders + 0.5) / (holders + 0.5))
        count = row.count(word)
        return idf * count * (K1 + 1) / (count + K1 * (1 - B + B * len(row) / usual))

    index = LexicalIndex.build(Documents.of(tool("", "", text) for text in texts))
    expected = [textbook("red", row) + textbook("fox", row) for row in rows]
    assert index.scores(terms("the red foxes")) == pytest.approx(expected, rel=1e-5)


def test_identifiers_are_split_and_also_kept_whole():
    assert set(terms("github http server")) <= set(terms("GitHub parseHTTPServer"))
    assert terms("ＦＩＬＥＳ") == terms("file")


def test_a_product_that_is_named_wins_even_if_most_tools_are_its_own(embedder):
    others = [tool("work", f"jira_{verb}_board") for verb in ("get", "list", "add", "drop", "edit")]
    documents = [
        *others,
        tool("work", "jira_create_issue", "Create an issue."),
        tool("helpdesk", "file_bug", "File a bug report about a crash."),
        *DOCUMENTS[-6:],
    ]
    ranker = Ranker.build(documents).with_vectors(embedder)
    assert names(ranker, "file a bug about the crash")[0] == "helpdesk__file_bug"
    assert names(ranker, "file a bug about the crash in Jira")[0] == "work__jira_create_issue"


def test_copies_of_one_tool_leave_room_for_other_tools(build):
    copies = [tool(f"mirror{i}", "search_issues", "Search for issues.") for i in range(40)]
    others = [tool("shop", f"thing_{i}", f"Sell item {i}.") for i in range(200)]
    ranker = build([*copies, *others, tool("forge", "find_tickets", "Search the open issues.")])
    found = names(ranker, "search for issues", 15)
    assert found[0].endswith("__search_issues")
    assert "forge__find_tickets" in found
    assert "forge__find_tickets" not in names(ranker, "search_issues", 40)
