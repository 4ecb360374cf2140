import contextlib
import random
from collections import Counter, deque

import psutil
import pytest

from tests.harness.clients import text_of, value_of
from tests.harness.waiting import is_running, until

CALLS = 20_000


@pytest.mark.posix
@pytest.mark.timeout(600)
@pytest.mark.slow
def test_20000_calls_with_servers_killed_at_random(shop):
    servers = {era: shop.server(era, eras=[era]) for era in ("legacy", "modern")}
    client = shop.connect()
    proxy = psutil.Process(client.process.pid)
    chance, waiting, answered, memory, kills = random.Random(5), deque(), {}, {}, 0

    def collect():
        number, call = waiting.popleft()
        answered[number] = client.finish(call)

    for number in range(CALLS):
        waiting.append(
            (number, client.start_call(f"{chance.choice(list(servers))}__work", n=number))
        )
        if len(waiting) > 16:
            collect()
        if chance.random() < 0.002:
            with contextlib.suppress(IndexError, ProcessLookupError):
                children = sorted(child.pid for child in proxy.children())
                psutil.Process(children[number % 2]).kill()
                kills += 1
        if number in (CALLS // 4, CALLS - 1):
            memory[number] = (proxy.memory_info().rss, proxy.num_fds())
    while waiting:
        collect()

    # A second answer to any call would be a stray.
    assert len(answered) == CALLS and not client.strays
    runs = Counter(call["arguments"]["n"] for s in servers.values() for call in s.got("tools/call"))
    assert set(runs.values()) == {1}
    failed = {number for number, result in answered.items() if result.get("isError")}
    for number, result in answered.items():
        if number not in failed:
            assert value_of(result)["arguments"] == {"n": number}
        elif number in runs:
            assert "outcome is unknown" in text_of(result)
    assert kills > 20
    assert 0 < len(failed) < CALLS // 10
    (early, early_files), (late, late_files) = memory.values()
    assert late - early < 5 * 2**20
    assert late_files <= early_files + 8

    assert client.close() == 0
    pids = [pid for server in servers.values() for pid in server.pids()]
    until(lambda: not any(map(is_running, pids)), "every server to end")
