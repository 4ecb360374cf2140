"""The token that a service makes for the user who runs it, when its config names no other."""

import logging
import os
import re
import secrets
from pathlib import Path

from filelock import FileLock

from toolsearch.config.settings import Config
from toolsearch.errors import ToolsearchError
from toolsearch.files import remove, write_atomically

_LOCK_SECONDS = 10
_log = logging.getLogger(__name__)


def owner_token(config: Config) -> str:
    """Reads or makes the token, keeps it from the servers, and logs how to use it."""
    path = config.environment.state_dir / "http-token"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Two services that start at once must end up with the same token.
        with FileLock(path.with_suffix(".lock"), _LOCK_SECONDS, mode=0o600):
            token = _read(path) or _make(path)
    except OSError as error:
        raise ToolsearchError(
            f"The service's token cannot be kept in {path}: {error}. Set TOOLSEARCH_STATE to a "
            "folder that you can write to, or set toolSearch.tokens."
        ) from None
    _withhold_from_servers(token, config)
    _log.info(
        "Clients must send the header `Authorization: Bearer TOKEN`, with the token in %s",
        path,
        extra={"fields": {"event": "token", "path": str(path)}},
    )
    return token


def _read(path: Path) -> str | None:
    if not path.exists():
        return None
    token, status = path.read_bytes().strip(), path.stat()
    if os.name == "posix" and (status.st_mode & 0o077 or status.st_uid != os.geteuid()):
        fault = "was open to other users"
    elif not re.fullmatch(rb"[!-~]{16,}", token):
        fault = "held no token of 16 or more ASCII characters"
    else:
        return token.decode()
    _log.warning("%s %s, so it gets a new token. Give that one to your clients.", path, fault)
    return None


def _make(path: Path) -> str:
    token = secrets.token_hex(32)
    remove(path)  # A file that is replaced would pass on its owner.
    write_atomically(path, token.encode(), private=True)
    return token


def _withhold_from_servers(token: str, config: Config) -> None:
    """The shell that starts the service may have exported the token for a client."""
    named = {name for server in config.servers.values() for name in server.referred}
    for name, value in list(os.environ.items()):
        if token in value and name not in named:
            del os.environ[name]
