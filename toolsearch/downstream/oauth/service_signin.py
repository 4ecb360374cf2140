"""`login --service`: the browser is the user's, and the tokens stay at the service.

The service takes whose login it is from the bearer token of each request, and the redirect comes to
this machine's loopback. So a login's address is of no use to anybody to whom it is forwarded.
"""

import asyncio
import re
import secrets
from contextlib import ExitStack, closing, suppress
from urllib.parse import parse_qs, urlsplit

import httpx2

from toolsearch.catalog.text import one_line
from toolsearch.config.environment import PROCESS, SERVICE_TOKEN
from toolsearch.config.service import is_loopback, is_secure
from toolsearch.downstream.network import QuietClient
from toolsearch.downstream.oauth.signin import WAIT_SECONDS, Say, present_login
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.protocol.messages import Json, object_at

_ANSWER_SECONDS = 120
"""The service may ask an authorization server several things in turn."""
_DONE = "200 OK\r\nContent-Type: text/plain\r\n\r\nYou can close this tab."


class Service:
    """A service's routes for logins, as one user reaches them."""

    def __init__(self, url: str, token: str) -> None:
        if not is_secure(url) or re.search("[?#@]", url):
            raise ConfigError(
                "--service must be the https:// URL that your client connects to (http:// on "
                "loopback), since your token goes there."
            )
        if not re.fullmatch("[ -~]+", token.strip()):
            raise ConfigError(f"Set {SERVICE_TOKEN} to the token that you use for the service.")
        self._url = url.rstrip("/") + ("" if urlsplit(url).path.strip("/") else "/mcp")
        self._headers = {"authorization": f"Bearer {token.strip()}"}

    async def log_in(self, server: str, *, browser: bool, say: Say) -> tuple[str, ...]:
        """Returns the scopes that were granted."""
        login, listener = {"server": server, "session": secrets.token_hex(16)}, _Listener()
        with ExitStack() as sockets:
            spare = sockets.enter_context(closing(await listener.listen("127.0.0.1", 0)))
            port = spare.sockets[0].getsockname()[1]
            started = await self._post("login", {**login, "port": port})
            listener.url, redirect = str(started.get("url")), str(started.get("redirectUri"))
            host, fixed = _loopback_of(redirect, listener.url)
            if fixed != port:
                sockets.enter_context(closing(await listener.listen(host, fixed)))
            await present_login(f"http://127.0.0.1:{port}{listener.start_path}", browser, say)
            try:
                target = await asyncio.wait_for(listener.callback, WAIT_SECONDS)
            except TimeoutError:
                raise ToolsearchError("The login was not finished in time. Try again.") from None
        finished = await self._post("login/finish", {**login, "callback": target})
        return tuple(map(str, finished.get("scopes") or ()))

    async def log_out(self, server: str) -> tuple[bool, bool]:
        """Returns whether there were tokens, and whether they were revoked."""
        answer = await self._post("logout", {"server": server})
        return bool(answer.get("held")), bool(answer.get("revoked"))

    async def _post(self, route: str, body: Json) -> Json:
        try:
            async with QuietClient(PROCESS, timeout=_ANSWER_SECONDS) as http:
                response = await http.post(f"{self._url}/{route}", json=body, headers=self._headers)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            cause = str(error) or type(error).__name__
            raise ToolsearchError(f"The service at {self._url} gave no answer: {cause}") from None
        answer = None
        with suppress(ValueError):
            answer = response.json()
        if isinstance(answer, dict) and response.is_success:
            return answer
        said = object_at(answer, "error").get("message") if isinstance(answer, dict) else None
        if not isinstance(said, str):
            status = f"HTTP {response.status_code}"
            raise ToolsearchError(f"{self._url} answered {status}, and not as toolsearch does.")
        hint = f" Check {SERVICE_TOKEN}." if response.status_code == 401 else ""
        raise ToolsearchError(one_line(said, 1000) + hint)


class _Listener:
    """Sends the browser to the login's address, and catches it when it comes back."""

    def __init__(self) -> None:
        self.url = ""
        self.start_path = f"/{secrets.token_hex(16)}"
        self.callback: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        """The path and query of the redirect."""

    async def listen(self, host: str, port: int) -> asyncio.Server:
        try:
            return await asyncio.start_server(self._answer, host, port)
        except OSError as error:
            raise ToolsearchError(
                f"The login's redirect goes to {host}:{port}, where nothing can listen: "
                f"{error.strerror}. Free that port."
            ) from None

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # A browser may keep a spare connection open, which is cancelled when the command ends.
        cut_off = (OSError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError)
        with closing(writer), suppress(*cut_off, ValueError):
            _, target, _ = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split(" ", 2)
            reply = "404 Not Found\r\n\r\n"
            if target == self.start_path:
                reply = f"302 Found\r\nLocation: {self.url}\r\n\r\n"
            elif self.url and _state_of(target) == _state_of(self.url) and not self.callback.done():
                reply = _DONE
                self.callback.set_result(target)
            writer.write(f"HTTP/1.0 {reply}".encode())
            await writer.drain()


def _state_of(url: str) -> list[str] | None:
    return parse_qs(url.rpartition("?")[2]).get("state")


def _loopback_of(redirect_uri: str, url: str) -> tuple[str, int]:
    """Where to listen. No answer of a service may open a port beyond loopback, or a local file."""
    if is_secure(redirect_uri) and is_secure(url) and re.fullmatch("[!-~]+", url):
        redirect = urlsplit(redirect_uri)
        if (
            redirect.hostname
            and redirect.port
            and is_loopback(redirect.hostname)
            and _state_of(url)
        ):
            return redirect.hostname, redirect.port
    raise ToolsearchError("The service's answer holds no address at which it is safe to log in.")
