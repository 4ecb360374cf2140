"""Work on a text in pieces gives what work on the whole would. The pieces are made tiny."""

import json
import re
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from tests.harness.clients import value_of
from toolsearch.deferral import pages
from toolsearch.deferral.client_limits import Limit
from toolsearch.protocol import large, unparsed

values = st.recursive(
    st.sampled_from([None, 2, 2.5, "", "é", "a long enough string", "\ud83d"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=8,
)


@given(values, values)
def test_a_text_spells_its_own_value_and_no_other(one, other):
    text = json.dumps(one, indent=1, sort_keys=True)
    with patch.object(large, "PIECE_BYTES", 4):
        assert large.json_equals(text, one)
        assert large.json_equals(text, other) == (one == other)
        assert not large.json_equals(text + "]", one)


@given(st.text("aßﬁé😀 ", max_size=30), st.sampled_from(["Ölß", "ÖLSS", "ölẞ"]))
def test_a_search_finds_each_match_wherever_the_pieces_end(filler, query):
    body = f"{filler}ölß{filler}{'.' * 20}ÖLß{filler}".encode()
    with patch.object(pages, "_WINDOW_BYTES", 8), patch.object(pages, "_CONTEXT_BYTES", 0):
        found = value_of(pages.matches(body, query, 0, Limit(4000, 4000)))["matches"]
    expected = re.finditer("ölß|ÖLß".encode(), body)
    assert found == [{"offset": match.start(), "text": match[0].decode()} for match in expected]


@given(st.lists(st.sampled_from([*'a"\\\né😀u', "\ud83d "]), max_size=40), st.booleans())
def test_a_string_that_is_read_in_pieces_is_the_same_string(characters, escaped):
    text = "".join(characters)
    written = json.dumps(text, ensure_ascii=escaped or "\ud83d" in text).encode()
    with patch.object(unparsed, "PIECE_BYTES", 13):
        assert "".join(unparsed.string_pieces(Raw(written))) == text
