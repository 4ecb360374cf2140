"""The interactive part of a login: a browser, or an address pasted from one elsewhere."""

import http.client
import os
import sqlite3
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from urllib.parse import parse_qs, urlsplit

import anyio.to_thread
from mcp.client import oauth as sdk

from toolsearch.downstream.oauth.account import Account

# Long enough to find a password and a second factor, and inside the life of the SDK's request.
WAIT_SECONDS = 15 * 60
# The listener is in this process, so it answers at once or has already closed.
_LISTENER_SECONDS = 10

Say = Callable[[str], None]


async def log_in(account: Account, *, browser: bool, say: Say) -> tuple[str, ...]:
    """Get and store new tokens, and return the scopes granted. Raises the SDK's `OAuthError`."""
    try:
        if account.server.oauth.client_id:
            await account.bind_issuer()
        if account.unattended:
            await account.auth.refresh()
        else:
            await _ask_user(account, browser, say)
        await account.vault.stamp()
    except (OSError, sqlite3.Error) as error:
        raise sdk.OAuthUnavailableError(reason="store_failed") from error
    return (await account.auth.status()).scopes


async def _ask_user(account: Account, browser: bool, say: Say) -> None:
    challenge = await account.last_challenge()
    present = partial(present_login, browser=browser, say=say)
    try:
        await sdk.authorize_in_browser(
            account.auth, challenge, open_url=present, timeout=WAIT_SECONDS
        )
    finally:
        # Also after a failure: a scope that is never granted must not spoil every later login.
        await account.forget_challenge()


async def present_login(start_url: str, browser: bool, say: Say) -> None:
    # `start_url` is on loopback, which keeps the real one out of the browser's
    # command line. A browser on another machine needs the real one.
    listener = urlsplit(start_url)
    url = await anyio.to_thread.run_sync(_get, listener.netloc, listener.path)
    say(f"Open this address in a browser, on this machine or any other:\n\n  {url}\n")
    say("If the browser ends on a page that does not load, paste that page's address here.")
    state = parse_qs(url.rpartition("?")[2])["state"][0]
    # Daemon threads, because neither a read of the terminal nor some browsers ever return.
    threading.Thread(target=_relay_pasted, args=(listener.netloc, state, say), daemon=True).start()
    if browser:
        threading.Thread(target=webbrowser.open, args=(start_url,), daemon=True).start()


def _relay_pasted(listener: str, state: str, say: Say) -> None:
    """Make the request that the other machine's browser could not; nothing pasted is fetched."""
    for line in _typed_lines():
        with suppress(ValueError, OSError, http.client.HTTPException):
            pasted = urlsplit(line.strip("'\""))
            found = parse_qs(pasted.query)
            if found.get("state") == [state] and ("code" in found or "error" in found):
                _get(listener, f"{pasted.path}?{pasted.query}")
                return
        say("That is not where this login ended. Paste the whole address, with its code and state.")


def _typed_lines() -> Iterator[str]:
    # Not `sys.stdin`: a thread that is left waiting on it holds a lock that aborts Python's exit.
    pending = b""
    with suppress(OSError):
        while chunk := os.read(0, 4096):
            *lines, pending = (pending + chunk).split(b"\n")
            yield from (line.decode(errors="replace").strip() for line in lines if line.strip())
    if pending.strip():
        yield pending.decode(errors="replace").strip()


def _get(listener: str, target: str) -> str:
    """Request `target` from the listener, past any proxy, and return where it redirects."""
    with closing(http.client.HTTPConnection(listener, timeout=_LISTENER_SECONDS)) as connection:
        connection.request("GET", target)
        return connection.getresponse().getheader("Location", "")
