"""Logs in to a server that is still in the client, so that it can move.

A login belongs to a server's name and URL, so the proxy finds it once the entry is in its config.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from toolsearch.config.settings import Config, ServerSettings
from toolsearch.downstream.interfaces import ServerFailure
from toolsearch.install.clients.base import Client
from toolsearch.install.move.plan import Move
from toolsearch.install.proxy_config import temporary_config
from toolsearch.protocol.messages import RpcError, Undelivered
from toolsearch.proxy.core import ProxyCore
from toolsearch.shell import shell_words

_NO_TOOL = "toolsearch_login_check"
_PROBE_SECONDS = 15


@dataclass(frozen=True)
class LoginNeed:
    """What a remote server that lists its tools for anyone wants for a call."""

    refusal: str | None = None
    """Why it refused a call, if it did so for want of a login."""
    is_offered: bool = False
    """Whether it took the call, but names an authorization server. Some tools may need that."""


def login_need(server: ServerSettings) -> LoginNeed:
    """Calls a tool that does not exist, so that nothing can run."""
    from mcp.client.oauth import OAuthError  # Without a remote server, the SDK is not loaded.

    from toolsearch.downstream.oauth.account import LocalAccount, why_no_oauth

    async def probe(index: str) -> LoginNeed:
        config = Config(servers={server.name: server}, environment=server.environment)
        async with ProxyCore(config, index) as core:
            await core.registry.load({})
            session = await core.pool.connection(server.name).supervisor.ready(modern=False)
            try:
                await session.request("tools/call", {"name": _NO_TOOL, "arguments": {}})
            except (RpcError, Undelivered) as error:
                if isinstance(error, Undelivered) and login_command(server.name) in error.recorded:
                    return LoginNeed(f"it takes no calls yet: {error}")
        account = LocalAccount(server)
        if account.unattended or await account.auth.get_tokens():
            return LoginNeed()
        await account.auth.discover()  # Raises where the server names no authorization server.
        return LoginNeed(is_offered=True)

    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        suppress(OAuthError, ServerFailure, TimeoutError),
    ):
        if not why_no_oauth(server):
            return asyncio.run(asyncio.wait_for(probe(scratch), _PROBE_SECONDS))
    return LoginNeed()


def log_in(client: Client, move: Move, say: Callable[[str], None]) -> bool:
    """Runs `toolsearch login` on the entry, and returns whether it worked."""
    with temporary_config({move.name: move.entry}) as config:
        # In this process, its reader of pasted addresses would take the next question's answer.
        command = [sys.executable, "-P", "-m", "toolsearch", "login", "--config", str(config)]
        with subprocess.Popen(
            [*command, "--", move.name],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
            encoding="utf-8",
            errors="replace",
        ) as login:
            for line in login.stdout or ():
                say(in_client_terms(line.rstrip(), client, move, config))
    return login.returncode == 0


def login_command(server: str) -> str:
    """The next step that the proxy's errors give for a server that needs a login."""
    return f"`toolsearch login {shell_words(server)}`"


def in_client_terms(message: str, client: Client, move: Move, config: Path) -> str:
    """The message with a file and a command that apply while the entry is in the client."""
    message = message.replace(str(config), str(move.found.table.path))
    return message.replace(login_command(move.name), f"`toolsearch install {client.name} --login`")
