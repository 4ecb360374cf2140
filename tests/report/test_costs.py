from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolsearch.report.costs import (
    Conversation,
    Prices,
    Strategy,
    bill,
    bills_by_turn,
    break_even,
    requests,
)

PRICES = Prices(input=2, output=10, cache_read=0.2, cache_write=2.5)
TALK = Conversation(turns=2, tools_used=1, prompt_tokens=1000, turn_tokens=100)
UPFRONT = Strategy("upfront", 8000)
DEFERRED = Strategy("deferred", 400, deferred_tools=50, answer=1500)

# Worked out on paper. A call is 50 tokens, its result 500, a reply 200, a search 30.
#
#   upfront                           sent    deferred                            sent
#   1000 + 8000 + 100, writes a call  9100    1000 + 400 + 100, writes a search   1500
#   + 50 + 500, writes a reply        9650    + 30 + 1500, writes a call          3030
#   + 200 + 100, writes a reply       9950    + 50 + 500, writes a reply          3580
#                                             + 200 + 100, writes a reply         3880


def test_upfront_sends_every_definition_with_every_request():
    assert [request.sent for request in requests(UPFRONT, TALK)] == [9100, 9650, 9950]
    total = bill(UPFRONT, TALK)
    assert (total.requests, total.sent, total.written) == (3, 28_700, 450)


def test_a_search_adds_a_request_and_its_answer_is_sent_ever_after():
    assert [request.sent for request in requests(DEFERRED, TALK)] == [1500, 3030, 3580, 3880]
    total = bill(DEFERRED, TALK)
    assert (total.requests, total.sent, total.written) == (4, 11_990, 480)


@pytest.mark.parametrize(
    ("strategy", "prices", "millionths"),
    [
        (UPFRONT, PRICES.uncached, 28_700 * 2 + 4500),
        (DEFERRED, PRICES.uncached, 11_990 * 2 + 4800),
        (UPFRONT, PRICES, (9100 + 550 + 300) * 2.5 + (9100 + 9650) * 0.2 + 4500),
        (DEFERRED, PRICES, (1500 + 1530 + 550 + 300) * 2.5 + (1500 + 3030 + 3580) * 0.2 + 4800),
    ],
)
def test_the_cost_is_the_one_worked_out_on_paper(strategy, prices, millionths):
    assert bill(strategy, TALK).cost(prices) == pytest.approx(millionths / 1e6)


def test_the_break_even_tokens_are_those_worked_out_on_paper():
    # With 400 resident tokens, upfront would send 1500, 2050 and 2350. One more resident token is
    # sent three times: without a cache that is 6, and with one 2.5 + 0.2 + 0.2.
    uncached = (28_780 - (5900 * 2 + 4500)) / 6
    cached = (16_122 - (2350 * 2.5 + 3550 * 0.2 + 4500)) / 2.9
    for prices, expected in ((PRICES.uncached, uncached), (PRICES, cached)):
        point = break_even(UPFRONT, DEFERRED, TALK, prices, tools=50)
        assert point.tokens_kept_out == pytest.approx(expected)


def saving(baseline, talk):
    return bill(baseline, talk).cost(PRICES) - bill(DEFERRED, talk).cost(PRICES)


def test_the_cheaper_strategy_changes_at_the_break_even_tools_and_turns():
    small, talk = Strategy("upfront", 3700), replace(TALK, turns=5, tools_used=2)
    point = break_even(small, DEFERRED, talk, PRICES, tools=50)
    assert point.tools_used > 1 and point.turns > 1
    assert saving(small, replace(talk, tools_used=point.tools_used - 1)) > 0
    assert saving(small, replace(talk, tools_used=point.tools_used)) <= 0
    assert saving(small, replace(talk, turns=point.turns - 1)) <= 0
    assert saving(small, replace(talk, turns=point.turns)) > 0


def test_deferral_never_pays_for_tools_that_are_smaller_than_the_search_tool():
    point = break_even(Strategy("upfront", 100), DEFERRED, TALK, PRICES, tools=50)
    assert (point.tools_used, point.turns) == (1, None)


def test_where_input_is_free_no_saving_of_tokens_pays():
    free = Prices(0, 10, 0, 0)
    assert break_even(UPFRONT, DEFERRED, TALK, free, tools=50).tokens_kept_out is None


def test_tools_that_are_always_loaded_take_no_search():
    talk = replace(TALK, tools_used=5)
    assert bill(replace(DEFERRED, deferred_tools=2), talk).requests == 2 + 5 + 2


def test_a_client_that_defers_the_search_tool_itself_takes_one_more_search():
    locked = replace(DEFERRED, unlocking=700)
    assert [r.sent for r in requests(locked, TALK)] == [1500, 2230, 3760, 4310, 4610]
    assert bill(locked, replace(TALK, tools_used=0)).requests == 2


@given(st.integers(1, 30), st.integers(0, 40), st.integers(0, 5000))
def test_the_bill_is_that_of_a_ledger_that_keeps_every_message(turns, used, answer):
    history, cached, cost = [1000, 400], 0, 0.0

    def ask(written):
        nonlocal cached, cost
        cost += 0.2 * sum(history[:cached]) + 2.5 * sum(history[cached:]) + 10 * written
        cached = len(history)
        history.append(written)

    waiting = [number / used for number in range(used)]
    for turn in range(1, turns + 1):
        history.append(100)
        while waiting and waiting[0] < turn / turns:
            waiting.pop(0)
            for written, returned in ((30, answer), (50, 500)):
                ask(written)
                history.append(returned)
        ask(200)

    strategy, talk = replace(DEFERRED, answer=answer), replace(TALK, turns=turns, tools_used=used)
    assert bill(strategy, talk).cost(PRICES) == pytest.approx(cost / 1e6)
    running = bills_by_turn(strategy, talk)
    assert len(running) == turns and running[-1] == bill(strategy, talk)
