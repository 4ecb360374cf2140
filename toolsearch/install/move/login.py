"""Logs in to a server that is still in the client, so that it can move.

A login belongs to a server's name and URL, so the proxy finds it once the entry is in its config.
"""

import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from toolsearch.install.clients.base import Client
from toolsearch.install.move.plan import Move
from toolsearch.install.proxy_config import temporary_config


def log_in(client: Client, move: Move, say: Callable[[str], None]) -> bool:
    """Runs `toolsearch login` on the entry, and returns whether it worked."""
    with temporary_config({move.name: move.entry}) as config:
        # In this process, its reader of pasted addresses would take the next question's answer.
        command = [sys.executable, "-P", "-m", "toolsearch", "login", "--config", str(config)]
        with subprocess.Popen(
            [*command, "--", move.name],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as login:
            for line in login.stdout or ():
                say(in_client_terms(line.rstrip(), client, move, config))
    return login.returncode == 0


def login_command(move: Move) -> str:
    """The next step that the proxy's errors give for a server that needs a login."""
    return f"`toolsearch login {shlex.quote(move.name)}`"


def in_client_terms(message: str, client: Client, move: Move, config: Path) -> str:
    """The message with a file and a command that apply while the entry is in the client."""
    message = message.replace(str(config), str(move.found.table.path))
    return message.replace(login_command(move), f"`toolsearch install {client.name} --login`")
