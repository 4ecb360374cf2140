"""Saves a client's settings files, and says which of them must be left alone."""

import os
import stat
import subprocess
from pathlib import Path

from toolsearch.config.edit.document import Document
from toolsearch.errors import ToolsearchError
from toolsearch.files import HELD, remove, stays_open, write_atomically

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
    try:
        # Replacing a link would cut the file off from the dotfiles that it points into.
        write_atomically(Path(os.path.realpath(path)), content, private=private)
    except OSError as error:
        raise ToolsearchError(
            f"{path}: cannot be written: {error.strerror}. It is as it was; put that right, and "
            "run the command again."
        ) from None


def delete(path: Path) -> None:
    try:
        remove(path.resolve())
    except OSError as error:
        raise ToolsearchError(
            f"{path}: cannot be deleted: {error.strerror}. Put that right, and run the command "
            "again."
        ) from None


def is_writable(path: Path) -> bool:
    """A rename would get past a read-only mark, which the user set for a reason."""
    return not path.exists() or bool(
        path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)
    )


def require_writable(path: Path) -> None:
    """Call it for each of a command's files before the first is written."""
    if not is_writable(path):
        raise ToolsearchError(f"{path}: is read-only, so nothing was changed. Make it writable.")
    if stays_open(path):
        raise ToolsearchError(
            f"{path}: {HELD}, so nothing was changed. Close the client or the editor, and run the "
            "command again."
        )


def require_untracked(path: Path) -> None:
    if is_tracked(path):
        raise ToolsearchError(
            f"{path}: git tracks it, so nothing was changed. To rewrite it, add --tracked."
        )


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
