"""Saves files so that a kill leaves the old bytes or the new ones."""

import contextlib
import os
import stat
import subprocess
import tempfile
from pathlib import Path

from toolsearch.errors import ToolsearchError
from toolsearch.install.edit.document import Document

_GIT_SECONDS = 20


def save(document: Document, *, private: bool = False) -> None:
    """Refuses where another program has written the file since it was read."""
    if not document.changed:
        return
    current = document.path.read_bytes() if document.path.exists() else None
    if current != document.original:
        raise ToolsearchError(
            f"{document.path}: another program changed it just now, so it is left as it is. "
            "Close the client, and run the command again."
        )
    write(document.path, document.encode(), private=private)


def write(path: Path, content: bytes, *, private: bool = False) -> None:
    """A new or private file is for its owner alone; any other keeps its mode."""
    # Replacing a link would cut the file off from the dotfiles that it points into.
    target = Path(os.path.realpath(path))
    draft = None
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(prefix=f".{target.name}.", dir=target.parent)
        with os.fdopen(handle, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            _take_on(target.stat(), draft, private)
        os.replace(draft, target)
    except OSError as error:
        if draft:
            Path(draft).unlink(missing_ok=True)
        raise ToolsearchError(
            f"{path}: cannot be written: {error.strerror}. It is as it was; put that right, and "
            "run the command again."
        ) from None
    _sync_folder(target.parent)


def require_writable(path: Path) -> None:
    """A rename would get past a read-only mark, which the user set for a reason."""
    if path.exists() and not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise ToolsearchError(f"{path}: is read-only, so nothing was changed. Make it writable.")


def is_tracked(path: Path) -> bool:
    """Whether git tracks the file. Inside a repository where git cannot say, it counts as so."""
    target = Path(os.path.realpath(path))
    if not target.exists() or not any((up / ".git").exists() for up in target.parents):
        return False
    # A repository's own config may name a program as its file monitor.
    command = ["git", "-c", "core.fsmonitor=false", "--literal-pathspecs", "ls-files"]
    try:
        listed = subprocess.run(
            [*command, "--", target.name],
            cwd=target.parent,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return True
    return bool(listed.stdout)


def _take_on(old: os.stat_result, draft: str, private: bool) -> None:
    if not private:
        os.chmod(draft, stat.S_IMODE(old.st_mode))
    if hasattr(os, "chown"):
        with contextlib.suppress(PermissionError):
            os.chown(draft, old.st_uid, old.st_gid)


def _sync_folder(folder: Path) -> None:
    """The order of the writes is what keeps a server safe, so it must outlast a power cut."""
    with contextlib.suppress(OSError):  # Windows cannot open a folder.
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
