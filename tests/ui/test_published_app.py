"""A published App, drawn by the official host library in Chromium, behind the proxy."""

import re
import socket
import subprocess
from pathlib import Path

import pytest

from tests.harness.waiting import PATIENCE
from tests.published.installed import TOOLS, clean_environment, node, required

pytestmark = pytest.mark.heavy

MODULES = TOOLS / "apps" / "node_modules"


def test_an_app_draws_itself_and_calls_its_own_tool(shop, tab, tmp_path):
    from playwright.sync_api import expect

    env = clean_environment(tmp_path)
    host = subprocess.check_output(
        [node(), required(MODULES / "esbuild/bin/esbuild"), "--bundle"],
        input=Path(__file__).with_name("app_host.js").read_text(encoding="utf-8"),
        cwd=MODULES.parent,
        env=env,
        encoding="utf-8",
    )
    app = required(MODULES / "@modelcontextprotocol/server-system-monitor/dist/index.js")
    shop.entries["monitor"] = {"command": node(), "args": [app, "--stdio"]}
    shop.server("other", tools=["work", "poll-system-stats"])
    shop.save(mode=True)
    shop.env = {k: v for k, v in shop.env.items() if k.startswith(("TOOLSEARCH", "HF_", "PYTHON"))}
    shop.env |= env
    proxy = shop.serve_http()
    # The host's page has the proxy's origin, which is the only one that the proxy admits.
    page = proxy.url.replace("/mcp", "/host")
    tab.route(page, lambda route: route.fulfill(content_type="text/html", body="<body>"))
    tab.goto(page)
    tab.add_script_tag(content=host)

    listed = tab.evaluate("([url, headers]) => drawApp(url, headers)", [proxy.url, proxy.headers])

    own = ["monitor__get-system-info", "monitor__poll-system-stats"]
    assert listed == ["search_tools", "call_tool", *own]
    drawn, patience = tab.frame_locator("iframe").locator, PATIENCE * 1000
    expect(drawn("#info-hostname")).to_have_text(socket.gethostname(), timeout=patience)
    # Only the App's own call, by a bare name, brings the memory in use.
    expect(drawn("#memory-percent")).to_have_text(re.compile(r"\d+%"), timeout=patience)
    tab.screenshot(path=tmp_path / "app.png")
