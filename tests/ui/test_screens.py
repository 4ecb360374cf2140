"""What each screen tells a user, in real Chromium."""

import json
import re
import subprocess
import time

import pytest

from tests.downstream.oauth.authority import Authority
from tests.downstream.oauth.notes import Notes
from tests.downstream.oauth.user import LOGIN, User
from tests.harness.clients import RemoteError
from tests.harness.page import Page
from tests.harness.waiting import until
from tests.harness.workshop import PROGRAM, Workshop, tool
from tests.install.home import Home
from toolsearch.store.opening import open_store

pytestmark = pytest.mark.heavy

LONG = "acme_internal_data_warehouse_production_eu_west_1"
ERROR = {"content": [{"type": "text", "text": "No such customer: Ada"}], "isError": True}


def row(tab, name):
    """The lines of the first server, tool or event of that name."""
    return tab.locator("tbody", has=tab.locator("th").get_by_text(name, exact=True)).first


def text(locator):
    return " ".join(locator.inner_text().split())


def click(tab, name, role="button"):
    with tab.expect_navigation():
        tab.get_by_role(role, name=name, exact=True).click()


def health_becomes(tab, page, name, wanted):
    until(
        lambda: tab.goto(page.address) and text(row(tab, name).locator(".health")) == wanted,
        f"{name} to be {wanted}",
    )
    return text(row(tab, name))


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """A page, after a conversation in which most things that can go wrong did."""
    shop = Workshop(tmp_path_factory.mktemp("used"))
    try:
        shop.server("crm", [tool("lookup", "Look up a customer."), "crash", "fail", "purge"])
        shop.entries["crm"]["denyTools"] = ["purge"]
        wide = shop.server(LONG, [f"{'query' * 12}_{number}" for number in range(60)])
        shop.server("idle")
        shop.server("off", entry={"disabled": True})
        shop.entries["invalid"] = {"url": "${NOT_SET}"}
        shop.entries["broken"] = {**wide.entry, "args": ["-c", f"raise SystemExit('{LONG * 3}')"]}
        shop.save(mode="true")
        client = shop.connect()
        client.search("look up a customer")
        client.call("crm__lookup", do="return", result=ERROR)
        client.search(f"select:{LONG * 3}")
        with pytest.raises(RemoteError):
            client.call("crm__fail", do="fail", error={"code": -32000, "message": "Ada is unknown"})
        client.call("crm__crash", do="die")
        wide.change(tools=[tool(f"{'query' * 12}_{number}", LONG * 3) for number in range(60)])
        client.call(client.found("query", server=LONG)[0], do="announce")
        page = Page(shop)
        until(lambda: "Approve" in page.html("/changes"), "the change")
        client.close()
        yield page
    finally:
        shop.close()


def test_approving_twice_says_approved_unless_what_was_shown_is_not(shop, tab):
    server = shop.server(entry={"onChange": "hold"})
    page = Page(shop)

    def change(description):
        server.change(tools=[tool("work", description)])
        page.press("check", "one")

    change("First.")
    change("Second.")
    early = tab.context.new_page()
    for each in (tab, early):
        each.goto(page.url("/changes"))
    # The browser drops the answer to the first click, as it does for a double click.
    tab.evaluate("""async () => {
        const form = document.querySelector("form[method=post]");
        const body = new URLSearchParams(new FormData(form));
        await fetch(form.action, {method: "POST", body, redirect: "manual"});
    }""")
    assert "Approved" not in page.html("/"), "Another tab is told of the click."
    click(tab, "Approve one")
    assert tab.get_by_role("status").inner_text() == "Approved 1 change of one."
    assert "Nothing to review" in tab.inner_text("main")

    change("Third.")
    click(early, "Approve one")
    assert re.match("Approved 1 change.* later changes", early.get_by_role("status").inner_text())
    change("Fourth.")
    click(early, "Approve one")  # It showed the third, which nobody approved.
    assert "nothing was approved" in early.get_by_role("alert").inner_text()
    with early.expect_navigation():
        early.get_by_role("button", name="Approve one").dblclick()
    assert early.get_by_role("status").inner_text() == "Approved 1 change of one."


def test_health_is_the_latest_that_any_proxy_saw_with_its_age(shop, tab):
    server = shop.server()
    client, page = shop.connect(), Page(shop)
    tab.goto(page.address)
    click(tab, "Check one")
    assert text(row(tab, "one").locator(".health")) == "ok just now"
    client.call("one__work", do="die")
    assert "it exited with code 7" in health_becomes(tab, page, "one", "failed just now")
    assert shop.report("status", "one", "--saved")["servers"][0]["state"] == "failed"

    server.change(at_start="exit")
    click(tab, "Check one")
    assert "could not start" in text(row(tab, "one"))
    server.change(at_start=None)
    client.call("one__work")
    assert "could not start" not in health_becomes(tab, page, "one", "ok just now")

    client.close()
    page.process.terminate()
    page.process.wait()
    store = open_store(shop.index)
    [(key, health)] = store.health().items()
    with store.database.transaction(write=True) as db:
        db.run("DELETE FROM meta WHERE key LIKE 'health:%'")
    store.save_health({key: health._replace(at=time.time() - 3 * 3600)})
    store.close()
    health_becomes(tab, Page(shop), "one", "ok 3 hours ago")


def test_a_remote_server_that_needs_a_login_says_so_before_and_after_one(shop, tab):
    user = User(shop.folder)
    shop.config, shop.index, shop.env = user.config, user.index, user.environment
    with Authority() as authority, Notes(authority) as notes:
        user.add(notes)
        page = Page(shop)
        assert LOGIN in health_becomes(tab, page, "notes", "failed just now")
        assert user.browser_visits == 0
        user.log_in()
        click(tab, "Check notes")
        assert tab.get_by_role("status").inner_text() == "notes works, and lists 2 tools."
        assert LOGIN not in health_becomes(tab, page, "notes", "ok just now")

        client = shop.connect()
        client.direct("notes__scopes")
        user.expect(0, "logout", "notes")
        client.direct("notes__scopes")
        client.close()
        assert LOGIN in health_becomes(tab, page, "notes", "failed just now")
        click(tab, "Activity", "link")
        assert LOGIN in text(row(tab, "notes__scopes"))
        click(tab, "The log of notes", "link")
        assert "it needs a login" in tab.get_by_role("log").inner_text()
    saved = b"".join(file.read_bytes() for file in shop.index.glob("index.sqlite*"))
    assert authority.secrets and not any(key.encode() in saved for key in authority.secrets)


def test_a_problems_row_says_why_no_text_is_kept_and_links_to_the_log(used, tab):
    for name, told in (
        ("crm__lookup", "The tool answered with an error."),
        ("crm__fail", "error -32000"),
        ("crm__crash", "it exited with code 7."),
    ):
        tab.goto(used.url("/activity"))
        said = text(row(tab, name))
        assert told in said and "not kept, since that could quote arguments" in said
        assert "Ada" not in tab.content()
        row(tab, name).get_by_role("link", name="The log of crm").click()
        assert "out of cheese" in tab.get_by_role("log").inner_text()


@pytest.mark.parametrize("width", [400, 768, 1057])
def test_nothing_needs_scrolling_sideways_at_any_width(used, tab, width):
    tab.set_viewport_size({"width": width, "height": 800})
    for path in ("/", "/tools", "/changes", "/search", "/activity", "/usage", "/log"):
        query = {"/search": {"q": "query"}, "/log": {"server": "broken"}}.get(path, {})
        tab.goto(used.url(path, **query))
        assert not tab.locator(".empty").count(), path
        cut_off = tab.evaluate("""() => [...document.querySelectorAll("html, .card")]
            .filter(box => box.scrollWidth > box.clientWidth).map(box => box.innerText)""")
        assert not cut_off, path
    for path, name, parts in (("/", "crm", 2), ("/tools", "crm__purge", 3)):
        tab.goto(used.url(path, server="crm"))
        lines = row(tab, name)
        lines.evaluate("element => element.scrollIntoView({block: 'center'})")
        boxes = [each.bounding_box() for each in lines.locator("th, .badge, [role=switch]").all()]
        assert len(boxes) == parts + 1
        assert all(0 <= b["x"] <= width - b["width"] and 0 <= b["y"] < 800 for b in boxes), path


@pytest.mark.parametrize("width", [400, 1200])
def test_each_switch_far_down_a_list_shows_its_name(used, tab, width):
    tab.set_viewport_size({"width": width, "height": 600})
    tab.goto(used.url("/tools", server=LONG))
    switches = tab.locator("tbody").last.get_by_role("switch")
    assert switches.all_inner_texts() == ["Pin", "Deny"]
    assert all(switch.bounding_box()["width"] > 55 for switch in switches.all())


def test_the_page_says_what_is_unused_what_a_search_led_to_and_what_weak_means(used, tab):
    tab.goto(used.address)
    assert "never used" in text(row(tab, "idle"))
    assert "never used" not in text(row(tab, "crm")) + text(row(tab, LONG))
    tab.get_by_label("Kind").select_option(label="Never used (1)")
    click(tab, "Filter")
    assert tab.locator("#servers th[scope=row]").all_inner_texts() == ["idle"]
    click(tab, "Usage", "link")
    assert text(tab.locator("#unused")).startswith("idle (1 tool).")
    assert "The model selected a name that no tool has." in text(tab.locator("main"))

    click(tab, "Activity", "link")
    searches = [text(each) for each in tab.locator("tbody", has_text="search_tools").all()]
    assert searches[-1].endswith("It led to crm__lookup, hit 1.")


def test_a_weak_search_is_explained_wherever_it_is_shown(shop, tab):
    shop.server(tools=[tool("lookup", "Look up a customer.")])
    client = shop.connect("--mode", "true")
    client.search("look at the moons of Saturn through a telescope tonight")
    client.search("customer")
    client.close()
    page = Page(shop)
    for path in ("/usage", "/activity"):
        tab.goto(page.url(path))
        assert "weak No tool fitted the query well" in text(tab.locator("main"))
    assert text(row(tab, "search_tools")).endswith("None of the hits has been called.")


def test_a_filter_is_shown_in_its_control_and_an_empty_list_says_why(used, tab):
    for path, query, chosen, said in (
        ("/tools", {"server": "off"}, "off (off)", "off is switched off"),
        ("/tools", {"server": "invalid"}, "invalid (invalid)", "invalid has listed no tools"),
        ("/tools", {"server": "broken"}, "broken", "broken has listed no tools"),
        ("/tools", {"server": "gone"}, "gone (not in this config)", "There is no server gone"),
        ("/tools", {"server": "idle", "state": "denied"}, "Denied", "No denied tool of idle Show"),
        ("/tools", {"state": "held"}, "Held", "No held tool Show"),
        ("/tools", {"q": "zebra"}, "Any state", "No tool has these words The filter wants every"),
        ("/activity", {"server": "off"}, "off (off)", "No calls of off It is switched off"),
        ("/activity", {"server": "idle", "show": "problems"}, "Problems", "No problems of idle"),
        ("/activity", {"server": "crm", "show": "searches"}, "crm", "belongs to no one server"),
        ("/", {"q": "zebra"}, "All servers", "No server matches"),
        ("/", {"q": "idle", "show": "failing"}, "Failing (3)", "No server is failing That is"),
    ):
        tab.goto(used.url(path, **query))
        for _ in range(2):  # Sending the form as it stands keeps the filter.
            assert chosen in tab.locator("option:checked").all_inner_texts(), query
            assert said in text(tab.locator(".empty")), query
            click(tab, "Filter")


def test_the_page_shows_the_set_up_and_a_switch_edits_the_file_that_has_the_server(shop, tab):
    home = Home(shop.folder, 0)
    mine, ours, lazy, apart = (shop.server(name).entry for name in ("a", "b", "c", "d"))
    home.write(".cursor/mcp.json", {"mcpServers": {"mine": mine}})
    home.write(home.project / ".cursor" / "mcp.json", {"mcpServers": {"ours": ours}})
    home.write(".gemini/settings.json", {"mcpServers": {"apart": apart}})
    keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in lazy.items())
    codex = home.write(".codex/config.toml", f"[mcp_servers.lazy]\n{keys}")
    there = {"env": home.environ, "cwd": home.project, "stdout": subprocess.PIPE}
    for words in (["cursor"], ["codex", "--keep-names"]):
        subprocess.run([*PROGRAM, "install", *words, "--yes"], check=True, input=b"", **there)
    page = Page(shop, shop.spawn([*PROGRAM, "ui"], **there))
    health_becomes(tab, page, "lazy", "ok just now")

    headings = [text(th).split(" /")[0].split(" ~")[0] for th in tab.locator("tbody th").all()]
    assert headings == [
        *("This project's, for cursor", "ours", "Yours, for cursor", "mine"),
        *("Yours, wrapped, for codex", "lazy", "Yours, for gemini", "apart"),
    ]
    assert "toolsearch install gemini" in tab.inner_text("#outside")
    assert "not counted" in text(row(tab, "lazy")) and "never used" in text(row(tab, "mine"))
    status = subprocess.run([*PROGRAM, "status", "--saved"], check=True, **there).stdout.decode()
    reason = re.search(r"upfront, as [^\n]+", status)[0]
    assert reason in text(tab.locator(".lead").first)
    click(tab, "Tools", "link")
    assert not row(tab, "lazy__work").get_by_role("switch").count()
    click(tab, "Deny ours__work", "switch")
    click(tab, "Servers", "link")
    [projects] = home.config.parent.glob("projects/*.json")
    assert json.loads(projects.read_text())["mcpServers"]["ours"]["denyTools"] == ["work"]
    for name, holder in (("ours", projects), ("mine", home.config), ("lazy", codex)):
        before = {file: file.read_bytes() for file in (projects, home.config, codex)}
        click(tab, f"Enable {name}", "switch")
        assert [file for file in before if file.read_bytes() != before[file]] == [holder]
        assert text(row(tab, name).locator(".health")) == "off"
