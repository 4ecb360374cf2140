"""Calls over every transport amid every kind of fault, checked against the servers' own records.

It runs with `--no-skips`, and `TOOLSEARCH_SOAK_CALLS=20000` makes the whole run.
The seed fixes the calls and the order of the faults. What each fault hits is up to the machine.
"""

import contextlib
import http.client
import json
import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psutil
import pytest

from tests.harness.clients import ALL_CAPABILITIES, META, MODERN, text_of, value_of
from tests.harness.waiting import PATIENCE, is_running, until

CALLS = int(os.environ.get("TOOLSEARCH_SOAK_CALLS", 2000))
CALLS_PER_FAULT = 80
TIMEOUT_SECONDS = 1
SERVERS = {
    "localold": {},
    "localnew": {"eras": ["modern"]},
    "remoteold": {"http": True},
    "remotenew": {"http": True, "eras": ["modern"]},
    "sse": {"http": True, "sse": True},
}


def call(url, session, server, arguments, vanish):
    """One call on a socket of its own, in a legacy session or, with None, as a modern client."""
    params = {"name": f"{server}__work", "arguments": arguments}
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    if session:
        headers["mcp-session-id"] = session
    else:
        envelope = {"protocolVersion": MODERN, "clientCapabilities": ALL_CAPABILITIES}
        params["_meta"] = {META + key: value for key, value in envelope.items()}
        headers |= {"mcp-protocol-version": MODERN, "mcp-method": "tools/call"}
        headers["mcp-name"] = params["name"]
    message = {"jsonrpc": "2.0", "id": arguments["n"], "method": "tools/call", "params": params}
    with contextlib.closing(http.client.HTTPConnection(url.netloc, timeout=PATIENCE)) as proxy:
        proxy.request("POST", url.path, json.dumps(message), headers)
        if vanish is not None:
            return time.sleep(vanish)
        lines = proxy.getresponse().read().decode().splitlines()
    *asked, answer = [json.loads(line[line.index("{") :]) for line in lines if '"jsonrpc"' in line]
    # A question from a server on stdio may come with any call of its own client, and no other's.
    assert all(m["params"]["for"] == session for m in asked if "id" in m), asked
    return answer["result"]


class Saboteur:
    """Does one thing at a time to the servers that the test started."""

    def __init__(self, shop, servers, proxy):
        self.shop, self.servers, self.proxy = shop, servers, proxy
        self.turn, self.done = threading.Lock(), Counter()

    def strike(self, fault, name):
        with self.turn, contextlib.suppress(psutil.NoSuchProcess):
            getattr(self, fault)(self.servers[name])
            self.done[fault] += 1

    def processes(self, server):
        if hasattr(server, "process"):
            return [psutil.Process(server.process.pid)]
        return [child for child in self.proxy.children() if str(server.path) in child.cmdline()]

    def kill(self, server):
        for process in self.processes(server):
            process.kill()
        if hasattr(server, "process"):
            server.process.wait()
            self.shop.host(server)

    def stall(self, server):
        for process in self.processes(server):
            process.send_signal(signal.SIGSTOP)
            time.sleep(TIMEOUT_SECONDS * 1.3)
            process.send_signal(signal.SIGCONT)

    def cut(self, server, path="/cut"):
        with contextlib.closing(http.client.HTTPConnection(urlsplit(server.url).netloc)) as direct:
            direct.request("GET", path)
            direct.getresponse()

    def forget(self, server):
        self.cut(server, "/forget")


@pytest.mark.posix
@pytest.mark.timeout(240 + CALLS // 10)
@pytest.mark.slow
def test_no_call_runs_twice_and_none_that_was_called_unsent_runs(shop):
    entry = {"timeout": TIMEOUT_SECONDS * 1000}
    servers = {name: shop.server(name, entry=entry, **spec) for name, spec in SERVERS.items()}
    service = shop.serve_http("--no-auth")
    legacy = [service.connect(capabilities=ALL_CAPABILITIES) for _ in range(2)]
    sessions = [None, None, *(client.http.headers["mcp-session-id"] for client in legacy)]
    proxy, url = psutil.Process(service.pid), urlsplit(service.url)
    saboteur, chance = Saboteur(shop, servers, proxy), random.Random(13)
    faults = [(fault, name) for fault in ("kill", "stall") for name in servers]
    faults += [("cut", name) for name, spec in SERVERS.items() if spec.get("http")]
    faults += [("forget", "remoteold"), ("forget", "sse")]
    results, memory = {}, []

    def step(number, session, name, vanish, asks, fault):
        if fault:
            saboteur.strike(*fault)
        if number in (CALLS // 4, CALLS - 1):
            memory.append((proxy.memory_info().rss, proxy.num_fds()))
        question = {"do": "ask", "method": "roots/list", "params": {"for": session}}
        arguments = {"n": number, **(question if asks else {})}
        results[number] = call(url, session, name, arguments, vanish)

    plan, order = [], []
    for number in range(CALLS):
        fault = None
        if number % CALLS_PER_FAULT == CALLS_PER_FAULT - 1:
            order = order or chance.sample(faults, len(faults))
            fault = order.pop()
        vanish = chance.uniform(0, 0.1) if chance.random() < 0.03 else None
        asks = vanish is not None and chance.random() < 0.3
        name = chance.choice(list(servers))
        plan.append((number, chance.choice(sessions), name, vanish, asks, fault))
    with ThreadPoolExecutor(8) as clients:
        list(clients.map(lambda planned: step(*planned), plan))

    # Each server recovers, and so has by then run whatever it was still going to.
    for name in servers:
        until(lambda name=name: not legacy[0].call(f"{name}__work").get("isError"), name)
    seen = (got["arguments"].get("n") for s in servers.values() for got in s.got("tools/call"))
    runs = Counter(number for number in seen if number is not None)
    assert set(runs.values()) == {1}
    outcomes = Counter()
    for number, result in results.items():
        if result is None:
            outcomes["client vanished"] += 1
        elif not result.get("isError"):
            assert value_of(result)["arguments"] == {"n": number} and number in runs
            outcomes["answered"] += 1
        elif "did not run" in text_of(result):
            assert number not in runs, text_of(result)
            outcomes["not run"] += 1
        else:
            assert "outcome is unknown" in text_of(result)
            outcomes["unknown, and ran" if number in runs else "unknown, and did not run"] += 1
    (early, early_files), (late, late_files) = memory
    print(dict(outcomes), dict(saboteur.done), f"{early / 2**20:.1f} to {late / 2**20:.1f} MiB")
    assert outcomes["answered"] > CALLS / 2 and outcomes["not run"] and len(saboteur.done) == 4
    assert late - early < 8 * 2**20
    assert late_files <= early_files + 24

    service.terminate()
    local = [pid for name in ("localold", "localnew") for pid in servers[name].pids()]
    until(lambda: not any(map(is_running, local)), "every server to end")
