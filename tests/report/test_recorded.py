from toolsearch.history.events import Event
from toolsearch.report.costs import Bill, price_events


def test_a_conversation_is_priced_request_by_request():
    events = [
        Event(0, "search_tools", tokens=300, sent=1000),
        Event(1, "one__work", "one", tokens=900, withheld=400, sent=1300, upfront=9000),
        Event(2, "one__work", "one", tokens=7777, script="ab"),
        Event(3, "search_tools", tokens=200, sent=1000, conversation=1),
    ]
    use = price_events(events, prompt_tokens=100, upfront=8000)
    # A search is written in 30 tokens, a call in 50 and a reply in 200.
    assert use.upfront == Bill(3, 9100 + 9650 + 8100, 250 + 200, 9650 + 8100)
    assert use.actual == Bill(5, 1100 + 1430 + 1980 + 1100 + 1330, 280 + 230, 1980 + 1330)
