from dataclasses import replace

import pytest

from tests.index.catalog import DOCUMENTS, names, tool
from toolsearch.index.keyword.notices import read_notice
from toolsearch.index.segments.sections import Documents
from toolsearch.index.signals.deprecation import Deprecations


def deprecated(*documents):
    notices = dict(enumerate(map(read_notice, documents)))
    notices = {at: words for at, words in notices.items() if words is not None}
    return Deprecations(Documents.of(documents), notices).among(range(len(documents)))


def test_a_deprecated_tool_ranks_below_a_replacement_that_shares_no_word(build):
    found = names(build(DOCUMENTS), "read a file", 20)
    assert found[0] == "files__load_text"
    assert "files__read_file" in found


def test_a_deprecated_tool_is_still_first_for_its_name(build):
    assert names(build(DOCUMENTS), "read_file")[0] == "files__read_file"


def test_a_deprecated_tool_that_names_no_replacement_ranks_below_its_twin(build):
    old = tool("shop", "list_orders", "Deprecated. List orders.")
    new = tool("shop", "list_orders_v2", "List orders, a page at a time.")
    assert names(build([old, new, *DOCUMENTS]), "list orders")[0] == "shop__list_orders_v2"


@pytest.mark.parametrize(
    "description",
    [
        "DEPRECATED: use fetch_v2",
        "[Deprecated] Gets a page. See `fetch_v2`.",
        "⚠️ Deprecated, please use fetch_v2 instead",
        "Deprecated compatibility entry point. Use fetch_v2.",
        "Gets a page. Deprecated in favour of fetch_v2.",
        "Gets a page. This tool is deprecated; call fetch_v2.",
        "Gets a page (deprecated). Use fetch_v2.",
        "Gets a page\n\nDEPRECATED: use fetch_v2",
        "Gets a page (deprecated: use fetch_v2)",
    ],
)
def test_a_notice_is_read_with_its_replacement(description):
    assert deprecated(tool("s", "fetch", description), tool("s", "fetch_v2")) == {0: 1}


@pytest.mark.parametrize(
    "description",
    [
        "Check if packages are deprecated",
        "Deprecated packages are listed with their successors.",
        "Lists models. Args: engine (deprecated): use model.",
        "Lists models. Args: engine: Deprecated, use model.",
        "Replaces the deprecated fetch tool.",
        "Looks up a package and tells whether it is deprecated.",
    ],
)
def test_a_mere_mention_is_not_a_notice(description):
    assert deprecated(tool("s", "check", description)) == {}


def test_a_title_can_be_the_notice():
    assert deprecated(replace(tool("s", "old"), title="Old (Deprecated)")) == {0: None}


def test_the_replacement_is_on_the_same_server_and_not_a_chance_word():
    old = tool("s", "old", "Deprecated. It would search slowly; use fast_find.")
    assert deprecated(old, tool("s", "search"), tool("other", "fast_find")) == {0: None}


def test_a_line_of_replacements_is_followed_and_a_circle_ends():
    a, b = tool("s", "a", "Deprecated: use b"), tool("s", "b", "Deprecated: use c")
    assert deprecated(a, b, tool("s", "c")) == {0: 2, 1: 2}
    assert deprecated(a, tool("s", "b", "Deprecated: use a")) == {0: None, 1: None}
