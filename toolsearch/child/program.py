"""Finds the program that a server's command names, and words the line that starts it."""

import os
import re
import sys
from collections.abc import Mapping, Sequence

_BATCH_SUFFIXES = (".bat", ".cmd")
_SUFFIXES = (".com", ".exe", *_BATCH_SUFFIXES)
"""What Windows can start. The other suffixes of PATHEXT are documents, which a shell opens."""
_PLAIN_WORD = re.compile(r"[\w@#$*+./:?\\-]+", re.ASCII)


def find_program(command: str, variables: Mapping[str, str], folder: str) -> str | None:
    """The file that `command` means for a child with these variables and this working folder."""
    is_path = bool(os.path.dirname(command))
    places = [""] if is_path else variables.get("PATH", os.defpath).split(os.pathsep)
    names = [command]
    if sys.platform == "win32":
        # The folder comes last, so that a project's own `npx.cmd` is not taken for the real one.
        places = [*(place.strip('"') for place in places if place), ""]
        if not command.lower().endswith(_SUFFIXES):
            # Beside `npx.cmd` lies `npx`, which is a script for other systems.
            names = [command + suffix for suffix in _SUFFIXES] + names * is_path
    paths = (os.path.join(folder, place, name) for place in places for name in names)
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def command_line(
    command: str, arguments: Sequence[str], variables: Mapping[str, str], folder: str
) -> list[str] | str:
    """The words to start, or a line for the shell. Raises `OSError` or `ValueError`."""
    if sys.platform == "win32":
        # Windows itself would look in our own folder and PATH, and only for an `.exe`.
        if (program := find_program(command, variables, folder)) is None:
            raise FileNotFoundError(command)
        command = os.path.abspath(program)
        if command.lower().endswith(_BATCH_SUFFIXES):
            return batch_command_line(command, arguments)
    return [command, *arguments]


def batch_command_line(program: str, arguments: Sequence[str]) -> str:
    """The line that gives a Windows batch file, such as `npx.cmd`, these arguments unchanged.

    cmd.exe reads it, and takes `&`, `|`, `<`, `>` and `^` as text only between quotes.
    """

    def quoted(word: str) -> str:
        if "\n" in word or "\r" in word:
            raise ValueError("a batch file cannot be given an argument with a line break")
        if _PLAIN_WORD.fullmatch(word):
            return word
        # A doubled quote keeps cmd.exe between quotes, where an escaped one would not.
        word = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""')
        # Nothing escapes `%`. An empty slice of %cd% after it keeps %NAME% from being expanded.
        return '"' + word.replace("%", "%%cd:~,%") + '"'

    return " ".join([f'"{program}"', *map(quoted, arguments)])


def cause_of_no_start(command: str, error: Exception) -> str:
    if not isinstance(error, FileNotFoundError):
        return f'"{command}" cannot be run: {error}'
    step = 'Put its arguments in "args"' if " " in command else "Install it, or fix the path"
    return f'the command "{command}" was not found. {step}'
