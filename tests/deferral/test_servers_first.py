"""Where the resident text must be cut, the servers that the user calls come first."""

import pytest

from toolsearch.deferral.instructions import introduction
from toolsearch.deferral.name_list import Group, name_list, text_tokens

NAMES = [f"server{number:02}" for number in range(40)]
GROUPS = [Group(name, name, "", [f"tool_{n}" for n in range(9)]) for name in NAMES]
FIRST = ["server31", "gone", "server17"]


@pytest.mark.parametrize("budget", [500, 180, 130, 40])
def test_a_list_that_is_cut_begins_with_them(budget):
    text = name_list(GROUPS, budget, FIRST)
    assert "list cut" in text and "gone" not in text and text_tokens(text) <= budget
    assert text.index("server31") < text.index("server17") < text.index("server00")


def test_an_introduction_that_is_cut_begins_with_them():
    text = introduction(NAMES, 360, ["server31", "server17"], searchable=True)
    assert text.startswith("Gateway to 360 tools of: server31, server17, server00, ")


def test_a_text_that_is_whole_does_not_change():
    assert name_list(GROUPS, 5000, FIRST) == name_list(GROUPS, 5000)
    assert "server00, server01." in introduction(NAMES[:2], 18, ["server01"], searchable=True)
