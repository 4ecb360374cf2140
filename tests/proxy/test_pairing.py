"""Which query a call is taken to be for. Scores are given, so no model is needed."""

import pytest

from toolsearch.catalog.tool import Tool
from toolsearch.proxy.search.pairing import Pairing

# As the default model once scored them: each query puts the other's tool above its own.
HISTORY = ("history", {"show": 2.7, "log": 2.5, "diff": 1.8, "commit": 1.2})
CHANGES = ("changes", {"diff": 2.4, "log": 2.3, "show": 2.2, "commit": 2.1})
CLOSE = ("close", {"close_issue": 4.0, "list_issues": 3.5, "get_user": 2.0})
REOPEN = ("reopen", {"reopen_issue": 4.0, "close_issue": 3.2, "list_issues": 2.5})


def learned(*steps, stateful=True, deferred=True):
    """A step is the queries of a search, the name of a tool to call, or seconds that pass."""
    pairing, pairs, now = Pairing(stateful=stateful), {}, 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("toolsearch.proxy.search.pairing.monotonic", lambda: now)
        for step in steps:
            if isinstance(step, list):
                pairing.searched(step)
            elif isinstance(step, int):
                now += step
            else:
                tool = Tool("one", "", step, step, step, dict)
                pairs |= {a.query: a.led_to.name for a in pairing.called(tool, deferred=deferred)}
    return pairs


@pytest.mark.parametrize("stateful", [True, False])
@pytest.mark.parametrize("later", [(), ("diff",), ("commit", "time"), ("log", "show")])
def test_each_query_of_a_search_gets_its_own_tool_and_keeps_it(stateful, later):
    pairs = learned([HISTORY, CHANGES], "log", "show", *later, stateful=stateful)
    assert pairs == {"history": "log", "changes": "show"}


def test_a_repeated_call_is_not_taken_for_the_next_step():
    pairs = learned([HISTORY, CHANGES], "log", "log", "show")
    assert pairs == {"history": "log", "changes": "show"}


def test_steps_that_are_called_out_of_order_exchange_their_tools():
    steps = [[REOPEN, CLOSE], "close_issue"]
    assert learned(*steps) == {"reopen": "close_issue"}
    steps[0][1] = ("close", CLOSE[1] | {"reopen_issue": 2.5})
    assert learned(*steps, "reopen_issue") == {"reopen": "reopen_issue", "close": "close_issue"}


@pytest.mark.parametrize("preparation", ["time", "get_user", "list_issues"])
def test_a_preparation_gives_way_only_to_a_prompt_call_of_the_same_conversation(preparation):
    assert learned([CLOSE], preparation, "close_issue") == {"close": "close_issue"}
    for between in (300, [HISTORY]):
        assert learned([CLOSE], preparation, between, "close_issue")["close"] == preparation


def test_a_tool_that_was_not_shown_is_learned_only_for_a_lone_query_just_before():
    assert learned([CLOSE], "resolve") == {"close": "resolve"}
    assert learned([CLOSE, HISTORY], "resolve") == {}
    assert learned([CLOSE], 300, "resolve") == {}
    assert learned([CLOSE], "resolve", deferred=False) == {}
    assert learned([CLOSE], "resolve", stateful=False) == {}


def test_a_query_that_was_left_behind_takes_only_a_close_hit_and_not_for_ever():
    before = [[CLOSE, HISTORY], "log", [CHANGES], "diff"]
    assert "close" not in learned(*before, "get_user")
    assert "close" not in learned(*before, 700, "close_issue")
    assert learned(*before, "close_issue")["close"] == "close_issue"


def test_with_no_session_a_pair_is_never_replaced():
    assert learned([CLOSE], "get_user", "close_issue", stateful=False) == {"close": "get_user"}


def test_with_no_session_a_call_that_fits_two_searches_alike_teaches_nothing():
    assert learned([HISTORY], [CHANGES], "show", "log", stateful=False) == {}
    pairs = learned([HISTORY], [CLOSE], "close_issue", "log", stateful=False)
    assert pairs == {"history": "log", "close": "close_issue"}
