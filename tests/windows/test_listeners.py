"""A connection that is reset before it has been accepted costs no other."""

import socket
import struct

import httpx
import psutil

from tests.harness.clients import value_of
from tests.harness.page import Page
from tests.harness.processes import interpreter_of
from toolsearch.sharing.address import read_address
from toolsearch.sharing.link import host_status


def reset_connections(pid, port):
    process = interpreter_of(pid)
    process.suspend()
    try:
        for _ in range(3):
            with socket.create_connection(("127.0.0.1", port)) as connection:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("HH", 1, 0))
    finally:
        process.resume()


def test_the_service_goes_on_listening(shop):
    shop.server()
    service = shop.serve_http()
    reset_connections(service.pid, httpx.URL(service.url).port)
    assert value_of(service.connect().call("one__work"))["server"] == "one"


def test_the_page_goes_on_listening(shop):
    shop.save()
    page = Page(shop)
    page.html("/")
    reset_connections(page.process.pid, httpx.URL(page.origin).port)
    assert "<html" in page.html("/")


def test_the_host_goes_on_listening(shop):
    shop.server(entry={"shared": True})
    shop.connect().call("one__work")
    state = shop.env["TOOLSEARCH_STATE"]
    pid = host_status(state)["pid"]
    reset_connections(pid, read_address(state).port)
    assert host_status(state)["pid"] == pid
    psutil.Process(pid).kill()
    assert not (shop.folder / "state" / "host" / "host.log").exists()
