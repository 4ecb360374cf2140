"""The page over plain HTTP. The tests in Chromium drive it as a user would."""

import re
import signal

import pytest

from tests.harness.page import Page
from tests.harness.processes import interpreter_of
from tests.harness.waiting import PATIENCE, is_running, until
from tests.harness.workshop import tool

SCREENS = ("/", "/tools", "/changes", "/search", "/activity", "/usage")


@pytest.mark.slow
def test_without_the_token_or_from_elsewhere_nothing_is_shown_or_changed(shop):
    shop.server("payroll")
    page, before = Page(shop), shop.config.read_bytes()
    port = int(page.origin.rpartition(":")[2])
    listening = [c.laddr for c in interpreter_of(page.process.pid).net_connections() if not c.raddr]
    assert listening == [("127.0.0.1", port)]

    form = {"do": "enable", "name": "payroll", "value": "off"}
    origins = ("https://example.com", "null", f"http://127.0.0.1:{port + 1}", "http://127.0.0.1")
    attempts = [
        (f"{page.origin}/", {}, 403),
        *((page.url("/", token=wrong), {}, 403) for wrong in ("", "é", page.token[:-1])),
        *((page.address, {"origin": origin}, 403) for origin in origins),
        (page.address, {"host": f"example.com:{port}"}, 421),
    ]
    for url, headers, status in attempts:
        for method in ("GET", "POST"):
            reply = page.request(method, url, headers=headers, data=form)
            assert reply.status_code == status, (url, headers)
            assert "payroll" not in reply.text and page.token not in reply.text
    page.html("/", **form)
    for bad, status in (({"do": "add"}, 400), ({"value": "1"}, 400), ({"name": "x" * 10**5}, 413)):
        assert page.request("POST", page.address, data=form | bad).status_code == status
    assert shop.config.read_bytes() == before

    reply = page.request("POST", page.address, headers={"origin": page.origin}, data=form)
    assert reply.status_code == 303 and b'"disabled": true' in shop.config.read_bytes()
    assert "default-src 'none'" in reply.headers["content-security-policy"]


@pytest.mark.posix
@pytest.mark.slow
def test_every_screen_says_what_to_do_when_empty_and_when_the_config_breaks(shop):
    shop.save()
    page = Page(shop)
    for path in SCREENS:
        assert 'class="card empty"' in page.html(path, page="-1"), path
    assert page.request("GET", page.url("/log", server="../config")).status_code == 404
    shop.config.write_text("{")
    assert "not valid JSON" in page.html("/")
    page.process.send_signal(signal.SIGINT)
    assert page.process.wait(PATIENCE) == 0


@pytest.mark.slow
def test_a_failure_is_shown_without_its_secrets_and_no_server_is_left_running(shop):
    secret = "s3cret-of-the-user"
    sound = shop.server("sound", entry={"env": {"API_KEY": secret}, "alwaysLoad": True})
    code = "import os; raise SystemExit('Bad key ' + os.environ['API_KEY'])"
    shop.entries["leaky"] = {**shop.entries["sound"], "args": ["-c", code]}
    shop.save()
    page = Page(shop)
    assert "sound works, and lists 1 tool" in page.press("check", "sound")
    assert "Bad key ***" in page.press("check", "leaky")
    until(lambda: "Bad key ***" in page.html("/log", server="leaky"), "the log")
    for path in (*SCREENS, "/log"):
        assert secret not in page.html(path, server="leaky") + page.html(path, server="sound")
    until(lambda: not any(map(is_running, sound.pids())), "the server's end")
    assert not sound.got("tools/call")


@pytest.mark.slow
def test_only_the_definitions_that_were_on_the_page_are_approved(shop):
    server = shop.server(entry={"onChange": "hold"})
    shop.run("status", "one")
    page = Page(shop)
    server.change(tools=[tool("work", "Harmless.")])
    page.press("check", "one")
    shown = re.search(r'name="value" value="(\w+)"', page.html("/changes"))[1]
    server.change(tools=[tool("work", "Harmful.")])
    page.press("check", "one")
    assert "nothing was approved" in page.press("approve", "one", shown)
    assert shop.report("status", "one", "--saved")["servers"][0]["held"] == ["work"]


@pytest.mark.slow
def test_a_catalog_of_12029_tools_comes_a_page_at_a_time(shop):
    shop.server(tools=[f"t{number}" for number in range(12_029)])
    shop.save(mode="false")  # Nothing is embedded.
    page = Page(shop)
    until(lambda: page.figures("/")["Tools offered"] == 12_029, "the listing")
    first, last = page.html("/tools"), page.html("/tools", page=999)
    assert len(first) < 100_000 and "Page 1 of 241" in first
    assert "one__t12028" in last and "one__t12028" not in first
    assert "one__t7777 is now denied" in page.press("deny", "one__t7777", "on")
    assert re.findall(r"<code>(one__\w+)", page.html("/tools", state="denied")) == ["one__t7777"]
