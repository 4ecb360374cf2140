"""Which hits the order of a query's words marks down. No model takes part."""

import pytest

from tests.index.catalog import tool
from toolsearch.index.segments.sections import Documents
from toolsearch.index.signals.word_order import contradicted

TOOLS = Documents.of(
    [
        tool("hub", "create_card"),
        tool("hub", "update_card"),
        tool("hub", "delete_card"),
        tool("hub", "list_cards"),
        tool("hub", "list_boards"),
        tool("hub", "get_board"),
        tool("hub", "list_directory"),
        tool("hub", "speak", "Convert text to speech."),
        tool("hub", "transcribe", "Convert speech to text."),
        tool("hub", "reformat", "Convert CSV to JSON and back."),
        tool("hub", "exchange", "Convert an amount, e.g. EUR to USD."),
    ]
)


def marked_down(query):
    return {TOOLS[at].name for at in contradicted(query, range(len(TOOLS)), TOOLS)}


@pytest.mark.parametrize(
    ("query", "wrong"),
    [
        ("add a new card", {"update_card", "delete_card", "list_cards"}),
        ("please remove the red card from it", {"create_card", "update_card", "list_cards"}),
        ("all cards on my board", {"list_boards"}),
        ("Speech to text", {"speak"}),
    ],
)
def test_another_action_a_container_and_the_opposite_direction_are_marked_down(query, wrong):
    assert marked_down(query) == wrong


@pytest.mark.parametrize(
    "query",
    [
        "add card label",
        "add a label to the card",
        "add this text to a new card",
        "remove card assignee",
        "new cards",
        "show new cards",
        "undo delete card",
        "list all of my boards",
        "list the names of my boards",
        "list everything in this directory",
        "json to csv",
        "usd to eur",
        "to",
    ],
)
def test_no_tool_is_marked_down_where_it_may_be_the_right_one(query):
    assert marked_down(query) == set()
