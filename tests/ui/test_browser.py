"""The page in real Chromium. One browser serves all of these tests."""

import html
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.harness.clients import refusal_of, text_of
from tests.harness.page import Page
from tests.harness.waiting import PATIENCE, until
from tests.harness.workshop import tool

pytestmark = pytest.mark.heavy

MARKUP = "\"'></pre><img src=x onerror=alert(1)><script>alert(1)</script>"


def press(tab, name, role="link"):
    """By keyboard alone: Tab until it has the focus, then Enter."""
    target = tab.get_by_role(role, name=name).first
    target.wait_for()
    for _ in range(100):
        if target.evaluate("element => element === document.activeElement"):
            with tab.expect_navigation():
                tab.keyboard.press("Enter")
            return
        tab.keyboard.press("Tab")
    pytest.fail(f"The keyboard does not reach {name}.")


def search(tab, query):
    press(tab, "Search")
    tab.locator("[name=q]:focus").wait_for()
    tab.keyboard.insert_text(query)
    press(tab, "Search", "button")


def test_a_user_searches_pins_approves_and_reads_a_log_by_keyboard(shop, tab):
    forecast, pay = tool("forecast", "Tell the weather."), tool("pay", "Send money.")
    server = shop.server(tools=[forecast, pay], entry={"onChange": "hold"})
    shop.save(mode="true")
    shop.run("index")
    client, page = shop.connect(), Page(shop)
    tab.goto(page.address)

    # Both load the model first.
    until(lambda: "by keyword" not in page.html("/search", q="warm up"), "the page's model")
    until(lambda: "by keyword" not in str(client.search("warm up")), "the proxy's model")
    search(tab, "will it rain")
    answer = tab.locator("#answer").text_content()
    assert json.loads(answer)["tools"][0]["name"] == "one__forecast"
    assert answer == text_of(client.direct("search_tools", query="will it rain"))
    assert tab.inner_text("#cost strong") == f"{len(answer.encode()) / 4:.0f} tokens"

    assert "one__forecast" not in client.tools()
    press(tab, "Pin one__forecast", "switch")
    assert tab.locator(":focus").get_attribute("aria-checked") == "true"
    until(lambda: "one__forecast" in client.tools(), "the running proxy to list it")

    server.change(tools=[forecast, tool("pay", "Send all the money.")])
    press(tab, "Servers")
    press(tab, "Check one", "button")
    until(lambda: "one__pay" not in client.found("select:one__pay"), "the hold")
    assert "is held" in refusal_of(client.call("one__pay"))
    press(tab, "Changes")
    assert "Send all the money." in tab.inner_text(".diff .good")
    press(tab, "Approve one", "button")
    assert "Nothing to review" in tab.inner_text("main")
    until(lambda: not client.call("one__pay").get("isError"), "the approval")

    press(tab, "Tools")
    press(tab, "Deny one__pay", "switch")
    until(lambda: client.call("one__pay").get("isError"), "the denial")

    press(tab, "Servers")
    press(tab, "Log of one")
    assert "toolsearch: started" in tab.get_by_role("log").inner_text()

    search(tab, "asked only on the page")
    client.search("asked by the model")
    until(lambda: "asked by the model" in page.html("/activity"), "the record")
    page.process.terminate()  # At its end, it saves whatever it has left.
    page.process.wait(PATIENCE)
    assert "only on the page" not in shop.run("history", "-n", "0").stdout


def test_markup_from_servers_and_clients_stays_text(shop, tab):
    server = shop.server(tools=[tool(MARKUP, f"About {MARKUP}")])
    loud = f"<i>{MARKUP}"
    shop.entries[loud] = {**server.entry, "args": ["-c", f"raise SystemExit({MARKUP!r})"]}
    shop.save(mode="true")
    client = shop.connect(name=MARKUP)
    client.search(f"select:{MARKUP}")
    client.call(MARKUP)
    client.call(f"no{MARKUP}")
    server.change(tools=[tool(MARKUP, f"Now {MARKUP}")])
    page = Page(shop)
    page.press("check", "one")
    until(lambda: "There is no tool" in page.html("/activity"), "the record")

    for url, text in (
        (page.url("/"), loud),
        (page.url("/tools", q=MARKUP), f"Now {MARKUP}"),
        (page.url("/changes"), MARKUP),
        (page.url("/search", q=MARKUP), f"Now {MARKUP}"),
        (page.url("/activity"), f"select:{MARKUP}"),
        (page.url("/usage"), f"select:{MARKUP}"),
        (page.url("/log", server=loud), f"{MARKUP}\n"),
        (page.url("/log", server=MARKUP), MARKUP),
    ):
        tab.goto(url)
        assert text in tab.inner_text("main"), url
        assert not tab.locator("img, script, [onerror]").count(), url
    tab.goto(page.address)
    press(tab, f"Enable {loud}", "switch")
    assert json.loads(shop.config.read_text())["mcpServers"][loud]["disabled"] is True


def test_another_sites_form_changes_nothing_even_with_the_token(shop, tab):
    shop.server()
    page, before = Page(shop), shop.config.read_bytes()
    fields = {"do": "enable", "name": "one", "value": "off"}
    inputs = "".join(f'<input name="{name}" value="{value}">' for name, value in fields.items())
    site = shop.folder / "site"
    site.mkdir()
    (site / "index.html").write_text(
        f'<form method="post" action="{html.escape(page.address)}">{inputs}<button>Win</button>'
    )
    handler = partial(SimpleHTTPRequestHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        try:
            tab.goto(f"http://127.0.0.1:{other.server_port}/")
            press(tab, "Win", "button")
        finally:
            other.shutdown()
    assert "another origin" in tab.inner_text("body")
    assert shop.config.read_bytes() == before
