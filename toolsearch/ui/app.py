"""Serves the page. A GET shows a screen and changes nothing; a POST presses one of its buttons."""

import asyncio
import json
import secrets
import time
from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

from cachetools import LRUCache
from jinja2 import PackageLoader
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from toolsearch.catalog.text import counted, cut, summary
from toolsearch.catalog.tool import fingerprint
from toolsearch.config.settings import Config
from toolsearch.errors import ToolsearchError
from toolsearch.proxy.core import ProxyCore
from toolsearch.proxy.switches import set_denied, set_pinned
from toolsearch.report.charts import TEMPLATES
from toolsearch.report.sections import duration
from toolsearch.report.usage import step_for
from toolsearch.serve.http.address import Address
from toolsearch.serve.http.run import web_server
from toolsearch.serve.process import allow_more_files, stop_event
from toolsearch.shell import shell_words
from toolsearch.ui import pages
from toolsearch.ui.access import AccessCheck
from toolsearch.ui.dashboard import Dashboard

_Screen = Callable[[Dashboard, pages.Asked], Awaitable[pages.Shown]]
_SCREENS: dict[str, _Screen] = {
    "/": pages.servers,
    "/log": pages.log,
    "/tools": pages.tools,
    "/changes": pages.changes,
    "/search": pages.search,
    "/activity": pages.activity,
    "/usage": pages.usage,
}
_MAX_FORM_BYTES = 64 * 1024
_MAX_OUTCOMES = 100


def _button_id(action: str, name: str) -> str:
    return f"{action}-{fingerprint(name)[:12]}"


def _ago(moment: float) -> str:
    seconds = time.time() - moment
    for size, unit in ((86_400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= size:
            return f"{counted(int(seconds // size), unit)} ago"
    return "just now"


def _short_path(path: Path) -> str:
    return str("~" / path.relative_to(Path.home()) if path.is_relative_to(Path.home()) else path)


_TEMPLATES = TEMPLATES.overlay(loader=PackageLoader("toolsearch.ui"))
_TEMPLATES.filters = TEMPLATES.filters | {
    "shell_words": shell_words,
    "n": "{:,.0f}".format,
    "ago": _ago,
    "moment": lambda at: f"{datetime.fromtimestamp(at):%b %d, %H:%M:%S}",
    "as_json": partial(json.dumps, indent=2, ensure_ascii=False),
    "button_id": _button_id,
    "counted": counted,
    "cut": cut,
    "duration": duration,
    "short_path": _short_path,
    "step": step_for,
    "summary": summary,
}


def make_app(dashboard: Dashboard) -> Starlette:
    outcomes: LRUCache[str, dict[str, object]] = LRUCache(_MAX_OUTCOMES)
    """What each press did, until the screen that it leads to has shown it."""

    async def show(screen: _Screen, request: Request) -> Response:
        await dashboard.refresh()
        asked = dict(request.query_params)
        outcome = outcomes.pop(asked.pop("done", ""), None)

        def url(path: str | None = None, **query: object) -> str:
            """With no path, this screen with its filters."""
            query = {**({"token": asked["token"]} if path else asked), **query}
            kept = {key: value for key, value in query.items() if value != ""}
            return f"{path or request.url.path}?{urlencode(kept, errors='replace')}"

        try:
            name, status, shown = screen.__name__, 200, await screen(dashboard, asked)
        except (pages.NotFound, ToolsearchError, OSError) as error:
            status = 404 if isinstance(error, pages.NotFound) else 503
            name, shown = "error", {"cause": str(error)}
        text = _TEMPLATES.get_template(f"{name}.html.jinja").render(
            **shown,
            screen=name,
            asked=asked,
            url=url,
            dashboard=dashboard,
            view=dashboard.view,
            wrapped=dashboard.only_wrapped,
            config=dashboard.core.config,
            outcome=outcome,
        )
        return HTMLResponse(text, status)

    async def press(request: Request) -> Response:
        length = request.headers.get("content-length", "")
        if not length.isdigit() or int(length) > _MAX_FORM_BYTES:
            return PlainTextResponse(f"A form takes at most {_MAX_FORM_BYTES:,} bytes.", 413)
        form = dict(parse_qsl((await request.body()).decode("utf-8", "replace")))
        action, name, value = (form.get(key, "") for key in ("do", "name", "value"))
        actions: dict[str, Callable[[], Awaitable[list[str]]]] = {
            "enable": partial(dashboard.enable, name, value == "on"),
            "pin": partial(dashboard.switch_tool, set_pinned, name, value == "on"),
            "deny": partial(dashboard.switch_tool, set_denied, name, value == "on"),
            "check": partial(dashboard.check, name),
            "approve": partial(dashboard.approve, name, value),
        }
        if action not in actions:
            return PlainTextResponse(f'"do" must be one of: {", ".join(actions)}.', 400)
        if action in ("enable", "pin", "deny") and value not in ("on", "off"):
            return PlainTextResponse('"value" must be on or off.', 400)
        await dashboard.refresh()
        done = secrets.token_hex(4)  # So that neither a second click nor another tab takes it.
        try:
            outcomes[done] = {"lines": await actions[action](), "failed": False}
        except (ToolsearchError, OSError) as error:
            outcomes[done] = {"lines": [str(error)], "failed": True}
        # The fragment gives the keyboard's focus back to the button.
        query = request.url.include_query_params(done=done).query
        back = f"{request.url.path}?{query}#{_button_id(action, name)}"
        return RedirectResponse(back, 303)

    routes = [Route(path, partial(show, screen)) for path, screen in _SCREENS.items()]
    return Starlette(routes=[*routes, *(Route(path, press, methods=["POST"]) for path in _SCREENS)])


async def serve_page(
    config: Config, index: str | None, port: int, announce: Callable[[str], None]
) -> None:
    """`announce` gets the address, with the token in it."""
    stop, token = stop_event(), secrets.token_urlsafe(24)
    allow_more_files()
    with Address("127.0.0.1", port).listen() as listener:
        port = listener.getsockname()[1]
        async with ProxyCore(config, index) as core:
            dashboard = Dashboard(core)
            await dashboard.begin()
            server = web_server(AccessCheck(make_app(dashboard), port, token))
            serving = asyncio.create_task(server.serve([listener]))
            serving.add_done_callback(lambda _: stop.set())
            announce(f"http://127.0.0.1:{port}/?token={token}")
            await stop.wait()
            server.should_exit = True
            await serving
