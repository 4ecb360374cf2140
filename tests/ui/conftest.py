import pytest

from tests.harness.waiting import PATIENCE
from tests.published.installed import clean_environment
from tests.store.programs import program

OFFLINE = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --no-proxy-server"
)


@pytest.fixture(scope="module")  # While Playwright is open, this thread cannot call `asyncio.run`.
def browser(tmp_path_factory):
    api = pytest.importorskip("playwright.sync_api", reason="install the dev extra")
    env = clean_environment(tmp_path_factory.mktemp("home"))
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program("chromium"), args=OFFLINE.split(), env=env
        )


@pytest.fixture
def tab(browser):
    # Without the page's own policy, so that only its escaping can keep markup from running.
    with browser.new_context(bypass_csp=True) as context:
        context.set_default_timeout(PATIENCE * 1000)
        tab, asked = context.new_page(), []
        tab.on("request", lambda request: asked.append(request.url))
        yield tab
        assert all(url.startswith("http://127.0.0.1:") for url in asked), asked
