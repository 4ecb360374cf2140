"""Server-sent events, read as bytes."""

import asyncio
import random

import httpx2
import pytest

from toolsearch.downstream.transports.event_stream import Position, read_events
from toolsearch.protocol.messages import MAX_MESSAGE_BYTES, Undelivered

LINES = ["", "", "", ": ping", "data", "data:", "data: é🙂", "data:  a:b", "data:a\x0b\u2028b"]
LINES += ["event: endpoint", "event:", "id: 7", "id:8", "retry: 1500", "retry: soon", "database: x"]


def events_in(chunks, position):
    async def source():
        for chunk in chunks:
            yield chunk

    async def read():
        return [event async for event in read_events(source(), position)]

    return asyncio.run(read())


def test_events_are_those_that_httpx_reads_wherever_the_chunks_are_cut():
    chance, compared = random.Random(0), 0
    for _ in range(300):
        lines = ["\ufeffdata: first", *chance.choices(LINES, k=20)]
        stream = "".join(line + chance.choice(["\n", "\r", "\r\n"]) for line in lines).encode()
        stream += b"data: cut off"
        response = httpx2.Response(
            200,
            headers={"content-type": "text/event-stream; charset=utf-8-sig"},
            content=stream,
            request=httpx2.Request("GET", "http://127.0.0.1"),
        )
        theirs = list(httpx2.EventSource(response))
        cuts = [0, *sorted(chance.sample(range(1, len(stream)), 30)), len(stream)]
        chunks, position = map(stream.__getitem__, map(slice, cuts, cuts[1:])), Position()
        ours = [
            (kind.decode(), data.decode()) for kind, data in events_in(chunks, position) if data
        ]
        assert ours == [(event.event, event.data) for event in theirs if event.data]
        assert position.last_id == (theirs[-1].id if theirs else "")
        assert position.retry_seconds == (1.5 if "retry: 1500" in lines else None)
        compared += len(ours)
    assert compared > 300


@pytest.mark.parametrize("end", [b"", b"\n"], ids=["one line", "many lines"])
def test_an_event_past_the_limit_for_a_message_is_refused(end):
    chunks = [b"data: " + b"x" * 2**20 + end] * (MAX_MESSAGE_BYTES // 2**20)
    with pytest.raises(Undelivered, match="larger than the limit"):
        events_in(chunks, Position())
