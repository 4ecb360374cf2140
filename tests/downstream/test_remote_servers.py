"""Remote servers on a real network: outages, error statuses, odd bodies and proxies."""

import asyncio
import contextlib
import datetime
import ipaddress
import json
import socket
import socketserver
import threading
import time

import httpx
import httpx2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.harness.clients import RemoteError, refusal_of, value_of
from tests.harness.waiting import until
from tests.harness.workshop import program_after, tool
from toolsearch.config.environment import Environment
from toolsearch.config.http_proxies import proxy_for
from toolsearch.downstream.network import Network

RESOURCE = {"uri": "a://b", "name": "b"}


def poke(server, path):
    httpx.get(f"{server.url}/{path}", trust_env=False)


@pytest.mark.parametrize("kind", ["legacy", "modern", "sse"])
@pytest.mark.slow
def test_after_an_outage_new_tools_and_updates_arrive_with_no_call(shop, kind):
    spec = {"sse": True} if kind == "sse" else {"eras": [kind]}
    server = shop.server(http=True, resources=[RESOURCE], **spec)
    client = shop.connect()
    client.request("resources/subscribe", uri="a://b")
    server.process.kill()
    server.process.wait()
    server.change(tools=[tool("work"), tool("added")])
    time.sleep(5 if kind == "legacy" else 1)  # The outage.
    shop.host(server)
    until(lambda: "one__added" in client.tools(), "the new tool")
    client.call("one__work", do="update", uri="a://b")
    client.wait_to_hear("resources/updated")


def test_a_cut_stream_is_reopened_in_the_same_session(shop):
    server = shop.server(http=True, resources=[RESOURCE])
    client = shop.connect()
    client.request("resources/subscribe", uri="a://b")
    server.wait_for("GET")
    server.change(tools=[tool("work"), tool("added")])
    poke(server, "cut")
    until(lambda: "one__added" in client.tools(), "the new tool")
    server.wait_for("resources/subscribe", 2)
    assert len(server.got("initialize")) == 1


@pytest.mark.parametrize("status", [404, 502])
@pytest.mark.slow
def test_a_stream_is_reopened_whatever_a_gateway_answered_during_the_outage(shop, era, status):
    server = shop.server(http=True, eras=[era], ttl_ms=3_600_000, entry={"protocol": era})
    client = shop.connect()
    server.wait_for("GET" if era == "legacy" else "subscriptions/listen")
    server.change(away=status, get_status=status)
    poke(server, "cut")
    server.wait_for("turned away")
    server.change(away=None, get_status=None, tools=[tool("work"), tool("added")])
    until(lambda: "one__added" in client.tools(), "the new tool")


def test_another_requests_answer_on_a_resumed_stream_is_not_taken_for_the_calls(shop):
    shop.server(http=True)
    client = shop.connect()
    other = {"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": "0"}]}}
    result = client.call("one__work", http={"resume": "later", "replay": other})
    assert value_of(result)["tool"] == "work"


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.slow(but="legacy-server-False")
def test_answers_on_each_others_streams_reach_their_own_callers(shop, era, plain):
    shop.server(http=True, eras=[era])
    client = shop.connect()
    calls = [
        client.start_call("one__work", n=n, http={"swap": n * 0.3, "plain": plain}) for n in (0, 1)
    ]
    assert [value_of(client.finish(call))["arguments"] for call in calls] == [{"n": 0}, {"n": 1}]


@pytest.mark.slow
def test_an_answer_may_come_on_the_notification_stream_after_its_own_has_ended(shop):
    server = shop.server(http=True)
    client = shop.connect()
    server.wait_for("GET")
    assert value_of(client.call("one__work", do="count", http={"stray": True})) == 1


def test_a_result_under_an_unknown_id_is_nobodys_but_an_error_with_no_id_is_the_calls(shop):
    shop.server(http=True, get_status=405)
    client = shop.connect()

    def answered_with(**answer):
        body = json.dumps({"jsonrpc": "2.0", **answer})
        return client.call("one__work", http={"status": 200, "body": body})

    assert "outcome is unknown" in refusal_of(answered_with(id=999, result={"content": []}))
    for key in (None, "server-error"):
        with pytest.raises(RemoteError, match="Unreadable"):
            answered_with(id=key, error={"code": -32700, "message": "Unreadable"})


@pytest.mark.slow
def test_a_server_that_gives_no_session_id_is_listened_to(shop):
    server = shop.server(http=True, sessionless=True, resources=[RESOURCE])
    client = shop.connect()
    client.request("resources/subscribe", uri="a://b")
    server.wait_for("GET")
    client.call("one__work", do="update", uri="a://b")
    client.wait_to_hear("resources/updated")


@pytest.mark.parametrize("unknown", [["prompts/get"], ["prompts/get", "ping"]])
@pytest.mark.slow
def test_method_not_found_with_404_starts_a_new_session_only_if_the_old_is_lost(shop, unknown):
    error = {"jsonrpc": "2.0", "id": None, "error": {"code": -32601, "message": "Not found"}}
    spec = {"unknown": unknown, "lost_body": json.dumps(error), "get_status": 405}
    server = shop.server(http=True, prompts=[{"name": "p"}], **spec)
    client = shop.connect()
    with pytest.raises(RemoteError, match="Not found"):
        client.request("prompts/get", name="one__p")
    assert len(server.got("initialize")) == 1
    poke(server, "forget")
    assert value_of(client.direct("one__work", do="count")) == 1
    assert len(server.got("initialize")) == 2


def test_a_long_pause_that_a_stream_asks_for_is_kept(shop):
    server = shop.server(http=True, get_first="retry: 120000\n\n")
    shop.program = program_after(
        "import asyncio, sys; sleep = asyncio.sleep\n"
        "asyncio.sleep = lambda s: print(f'sleeps {s:g} s', file=sys.stderr) or sleep(s)"
    )
    proxy = shop.connect().process
    server.wait_for("GET")
    until(lambda: poke(server, "cut") or "sleeps 120 s" in proxy.log(), "the pause", 10)
    assert len(server.got("GET")) == 1


def test_an_error_page_that_quotes_the_url_gives_away_no_key(shop):
    server = shop.server(http=True, prompts=[{"name": "p"}])
    path = "/s/k3y-in-the-path-0123456789/mcp?key=key-in-the-query"
    shop.entries["one"] = {"url": server.url + path}
    shop.save()
    client = shop.connect()
    page = {"status": 422, "body": json.dumps({"message": f"No route for {path}"})}
    masked = "No route for /s/***/mcp?key=***"
    assert masked in refusal_of(client.call("one__work", http=page))
    with pytest.raises(RemoteError) as caught:
        client.request("prompts/get", name="one__p", arguments={"http": page})
    assert masked in str(caught.value)


@pytest.mark.slow
def test_a_server_that_offers_no_stream_keeps_its_session(shop):
    server = shop.server(http=True, get_status=404)
    client = shop.connect()
    server.wait_for("GET", 3)
    assert value_of(client.call("one__work", do="count")) == 1
    assert len(server.got("initialize")) == 1


def test_a_stream_with_an_event_id_is_resumed_and_if_that_fails_the_outcome_is_unknown(shop):
    server = shop.server(http=True)
    client = shop.connect()
    assert value_of(client.call("one__work", do="count", http={"resume": "later"})) == 1
    refusal = refusal_of(client.call("one__work", do="count", http={"resume": "never"}))
    assert "outcome is unknown" in refusal and "did not" not in refusal
    assert len(server.got("tools/call")) == 2
    assert "did not run" in refusal_of(client.call("one__work"))


@pytest.mark.parametrize("sse", [False, True])
@pytest.mark.slow(but="False")
def test_an_error_status_fails_only_its_own_call_and_says_all_that_the_server_did(shop, sse):
    server = shop.server(http=True, sse=sse)
    client = shop.connect()
    calls = [
        client.start_call("one__work", do="count", http={"status": 500} if n == 2 else {})
        for n in range(6)
    ]
    results = [client.finish(call) for call in calls]
    assert "outcome is unknown" in refusal_of(results.pop(2))
    assert sorted(map(value_of, results)) == [1, 2, 3, 4, 5]

    error = {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": "Quota spent"}}
    for body in (json.dumps(error), '{"error": "Quota spent"}', "Quota spent"):
        busy = {"status": 429, "headers": {"retry-after": "17"}, "body": body}
        refusal = refusal_of(client.call("one__work", http=busy))
        assert all(part in refusal for part in ("did not run", "429", "Quota spent", "17 s"))

    moved = {"status": 307, "headers": {"location": "http://127.0.0.1:1/elsewhere?key=1"}}
    refusal = refusal_of(client.call("one__work", http=moved))
    assert "did not run" in refusal and "to http://127.0.0.1:1/elsewhere was not" in refusal
    assert len(server.got("initialize")) == 1


@pytest.mark.parametrize(("sse", "status"), [(False, 503), (False, 500), (True, 404), (True, 503)])
@pytest.mark.slow
def test_whatever_status_a_forgotten_session_gets_the_next_call_has_a_new_one(shop, sse, status):
    server = shop.server(
        http=True, sse=sse, lost_status=status, entry={"type": "sse"} if sse else {}
    )
    client = shop.connect()
    server.wait_for("GET")
    poke(server, "forget")
    first = client.call("one__work")
    assert "outcome is unknown" in refusal_of(first) if status >= 500 else value_of(first)
    assert value_of(client.call("one__work", do="count")) == 1


def test_a_body_with_a_byte_order_mark_or_a_stray_byte_is_read_as_on_stdio(shop):
    shop.server(http=True)
    client = shop.connect()
    for odd, word in ((["efbbbf", "c3a9"], "café"), (["", "e9"], "caf\ufffd")):
        result = client.call("one__work", word="cafHERE", http={"json": odd})
        assert value_of(result)["arguments"] == {"word": word}


@pytest.mark.slow
def test_a_list_is_read_again_when_it_is_needed_after_its_ttl(shop):
    brief = shop.server("brief", eras=["modern"], announces=False, ttl_ms=200, http=True)
    lasting = shop.server("lasting", eras=["modern"], announces=False, ttl_ms=3_600_000)
    client = shop.connect()
    reads = len(brief.got("tools/list"))
    brief.change(tools=[tool("work"), tool("listed")])
    time.sleep(1)
    assert len(brief.got("tools/list")) == reads, "a ttl is no polling interval"
    until(lambda: "brief__listed" in client.tools(), "the new tool")
    brief.change(tools=[tool("work"), tool("called")])
    until(lambda: not client.call("brief__called").get("isError"), "the newer tool")
    assert len(lasting.got("tools/list")) == 1


def test_after_a_header_mismatch_the_tool_is_listed_again_and_the_call_sent_once_more(shop):
    server = shop.server(eras=["modern"], http=True)
    client = shop.connect()
    marked = {"region": {"type": "string", "x-mcp-header": "Region"}}
    server.change(tools=[tool("work", schema={"type": "object", "properties": marked})])
    assert value_of(client.call("one__work", region="north"))["arguments"] == {"region": "north"}
    assert len(server.got("tools/call")) == 1
    error = {"jsonrpc": "2.0", "id": None, "error": {"code": -32020, "message": "Never right"}}
    with pytest.raises(RemoteError, match="Never right"):
        client.call("one__work", http={"status": 400, "body": json.dumps(error)})


def test_an_empty_cursor_is_a_cursor_only_in_the_modern_era(shop):
    shop.server("paged", ["a", "b"], eras=["modern"], empty_cursor="next")
    shop.server("sloppy", ["a", "b"], eras=["modern"], empty_cursor="end")
    old = shop.server("old", ["a", "b"], empty_cursor="end")
    report = shop.report("status")["servers"]
    assert [(server["tools"], server["error"]) for server in report] == [(2, None)] * 3
    assert len(old.got("tools/list")) == 1


@contextlib.contextmanager
def tunnel_to(port):
    """A SOCKS and CONNECT proxy that leads only to loopback. Yields its address and its log."""
    asked = []

    def pump(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            if self.rfile.peek(1).startswith(b"C"):
                asked.append(self.rfile.readline().split()[1].decode().partition(":")[0])
                while self.rfile.readline().strip():
                    pass
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                self.rfile.read(self.rfile.read(2)[1])
                self.wfile.write(b"\5\0")
                asked.append(self.rfile.read(self.rfile.read(5)[4] + 2)[:-2].decode())
                self.wfile.write(b"\5\0\0\1" + bytes(6))
            with (
                contextlib.suppress(OSError),
                socket.create_connection(("127.0.0.1", port)) as server,
            ):
                threading.Thread(target=pump, args=(self.request, server), daemon=True).start()
                pump(server, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{proxy.server_address[1]}", asked
        proxy.shutdown()


def certificate_in(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=tools.test"), datetime.timedelta(1)
    hosts = [x509.DNSName("tools.test"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(x509.SubjectAlternativeName(hosts), False).sign(
        key, hashes.SHA256()
    )
    pem, path = serialization.Encoding.PEM, folder / "certificate.pem"
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(signed.public_bytes(pem) + secret)
    return str(path)


@pytest.mark.parametrize(("variable", "scheme"), [("ALL_PROXY", "socks"), ("HTTPS_PROXY", "http")])
@pytest.mark.slow
def test_loopback_is_reached_directly_and_other_hosts_through_the_proxy(shop, variable, scheme):
    shop.env = {name: value for name, value in shop.env.items() if "_proxy" not in name.lower()}
    shop.env["SSL_CERT_FILE"] = certificate = certificate_in(shop.folder)
    server = shop.server("near", http=True, tls=certificate)
    shop.entries["near"] = {"url": server.entry["url"].replace("http:", "https:")}
    shop.entries["far"] = {"url": "https://tools.test/mcp"}
    shop.save()
    with tunnel_to(server.spec["port"]) as (address, asked):
        shop.env[variable] = f"{scheme}://{address}"
        client = shop.connect()
        assert value_of(client.call("near__work", do="count")) == 1
        assert value_of(client.call("far__work", do="count")) == 2
        assert "outcome is unknown" in refusal_of(client.call("far__work", do="die"))
        assert "did not run" in refusal_of(client.call("far__work"))
        client.close()
    assert set(asked) == {"tools.test"}


@pytest.mark.parametrize(
    ("url", "variables", "expected"),
    [
        ("http://127.0.0.2:8000", {"HTTP_PROXY": "p:1"}, None),
        ("http://[::1]:8000", {"HTTP_PROXY": "p:1"}, None),
        ("http://app.localhost", {"all_proxy": "socks4://p:1"}, None),
        ("http://localhost.a.test", {"HTTP_PROXY": "p:1"}, "http://p:1"),
        ("https://a.test", {"HTTP_PROXY": "p:1", "ALL_PROXY": "socks://s:1"}, "socks5://s:1"),
        ("https://a.test", {"https_proxy": "p:1", "HTTPS_PROXY": "q:1"}, "http://p:1"),
        ("https://x.a.test", {"ALL_PROXY": "socks://s:1", "NO_PROXY": "b.test, .A.test"}, None),
        ("https://x.a.test", {"ALL_PROXY": "p:1", "NO_PROXY": "*.a.test:443"}, None),
        ("https://xa.test", {"ALL_PROXY": "p:1", "NO_PROXY": "a.test,,xa.test:80"}, "http://p:1"),
        ("https://10.1.2.3", {"ALL_PROXY": "p:1", "NO_PROXY": "10.0.0.0/8"}, None),
        ("https://a.test", {"ALL_PROXY": "p:1", "no_proxy": "*"}, None),
        ("https://a.test.", {"ALL_PROXY": "p:1"}, "http://p:1"),
    ],
)
def test_which_proxy_applies(url, variables, expected):
    assert proxy_for(url, variables) == expected


def test_a_proxy_of_an_unknown_kind_is_named_and_never_bypassed():
    network = Network(Environment(variables={"ALL_PROXY": "socks4://127.0.0.1:1"}))
    with pytest.raises(httpx2.ProxyError, match="ALL_PROXY"):
        asyncio.run(network.handle_async_request(httpx2.Request("GET", "http://tools.test")))
