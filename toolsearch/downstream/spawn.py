"""Starts a child process on the event loop: a server, or the command of a secret."""

import asyncio
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from toolsearch.child.process_tree import SPAWN_OPTIONS
from toolsearch.child.program import command_line


async def spawn(
    protocol: asyncio.SubprocessProtocol,
    words: Sequence[str],
    env: Mapping[str, str],
    folder: Path,
    stdin: int = subprocess.PIPE,
) -> None:
    """Raises `OSError` or `ValueError`."""
    loop, line = asyncio.get_running_loop(), command_line(words[0], words[1:], env, str(folder))
    options: dict[str, Any] = {"env": env, "cwd": folder, "stdin": stdin, **SPAWN_OPTIONS}
    if isinstance(line, str):
        await loop.subprocess_shell(lambda: protocol, line, **options)
    else:
        await loop.subprocess_exec(lambda: protocol, *line, **options)
