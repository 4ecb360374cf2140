"""Requests that an ordinary HTTP library would not write, on a plain socket."""

import contextlib
import json
import socket
from urllib.parse import urlsplit

import pytest

from tests.harness.waiting import PATIENCE
from tests.harness.workshop import Workshop
from tests.serve.http.team import envelope, page

REQUEST = envelope("tools/list")
BODY = json.dumps(REQUEST["json"]).encode()
CHUNKED = b"%x\r\n%b\r\n0\r\n" % (len(BODY), BODY)
HEALTH = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n"
LAST = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with contextlib.closing(Workshop(tmp_path_factory.mktemp("parser"))) as shop:
        shop.server()
        yield shop.serve_http("--no-auth").url


def head(**headers):
    fields = {"host": "localhost", "content-type": "application/json", **REQUEST["headers"]}
    fields |= {name.replace("_", "-"): value for name, value in headers.items()}
    lines = [f"{name}: {value}\r\n" for name, value in fields.items() if value is not None]
    return f"POST /mcp HTTP/1.1\r\n{''.join(lines)}\r\n".encode()


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), PATIENCE)


def answers_to(url, *parts):
    received = b""
    with connect(url) as connection, contextlib.suppress(ConnectionError):
        for part in parts:
            connection.sendall(part)
        while chunk := connection.recv(2**16):
            received += chunk
    return received


@pytest.mark.parametrize(
    ("framing", "body"),
    [({"content_length": len(BODY)}, BODY), ({"transfer_encoding": "chunked"}, CHUNKED + b"\r\n")],
    ids=["length", "chunked"],
)
@pytest.mark.slow(but="chunked")
def test_a_request_that_offers_http2_as_java_does_is_answered(url, framing, body):
    offer = head(connection="Upgrade, HTTP2-Settings", upgrade="h2c", **framing)
    answers = answers_to(url, offer + body, offer, body, LAST)
    assert (answers.count(b"HTTP/1.1 200"), answers.count(b"one__work")) == (3, 2)


def test_a_trailer_does_not_count_as_a_header(url):
    start = head(transfer_encoding="chunked", mcp_method=None)
    answers = answers_to(url, start + CHUNKED + b"mcp-method: tools/list\r\n\r\n", LAST)
    assert answers.startswith(b"HTTP/1.1 400")
    assert b"header does not match" in answers


@pytest.mark.parametrize(
    ("start", "more"),
    [
        (b"GET /", b"a"),
        (HEALTH[:-2] + b"a: ", b"a"),
        (HEALTH[:-2], b"a: b\r\n"),
        (head(transfer_encoding="chunked") + CHUNKED, b"a: b\r\n"),
    ],
    ids=["path", "header", "headers", "trailers"],
)
def test_a_client_that_never_stops_is_cut_off_and_the_service_goes_on(url, start, more):
    with connect(url) as connection, pytest.raises(ConnectionError):
        connection.sendall(start + more * (2**25 // len(more)))
    assert page(url, "/healthz").status_code == 200


@pytest.mark.slow
def test_requests_whose_answers_are_never_read_are_not_taken_in_without_end(url):
    with connect(url) as connection, pytest.raises(TimeoutError):
        connection.settimeout(2)
        connection.sendall(HEALTH * (2**25 // len(HEALTH)))
    assert page(url, "/healthz").status_code == 200


def test_connect_is_refused(url):
    assert answers_to(url, b"CONNECT localhost:1 HTTP/1.1\r\n\r\n").startswith(b"HTTP/1.1 400")


def test_a_body_with_both_a_length_and_chunks_is_refused_and_ends_the_connection(url):
    both = head(content_length=1, transfer_encoding="chunked")
    answers = answers_to(url, both + CHUNKED + b"\r\n" + LAST)
    assert answers.startswith(b"HTTP/1.1 400") and answers.count(b"HTTP/1.1") == 1
