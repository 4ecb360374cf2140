"""The `toolsearch` program."""

import os
import sys
from typing import Any

from toolsearch.errors import ConfigError, ToolsearchError


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # A server's text may hold characters that the terminal's encoding lacks.
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    if sys.platform == "darwin":
        # FAISS and PyTorch each bring OpenMP, and the second to start would abort the process.
        os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
    try:
        _run(sys.argv[1:])
    except (ToolsearchError, OSError) as error:
        from toolsearch.cli.common import say

        say(f"toolsearch: {error}", err=True)
        sys.exit(2 if isinstance(error, ConfigError) else 1)
    except KeyboardInterrupt:
        sys.exit("Aborted!")  # As click says it.


def _run(words: list[str]) -> None:
    options = plain_serve_options(words)
    import logging

    # The SDK logs tracebacks and whole URLs for faults that we report with secrets masked.
    logging.getLogger("mcp").setLevel(logging.CRITICAL)
    if options is not None:
        from toolsearch.cli.serving import serve

        serve(**options)
    else:
        from toolsearch.cli.commands import program

        # On Windows, click would expand `*`, `~` and variables in a wrapped server's arguments.
        program(prog_name="toolsearch", windows_expand_args=words[:1] != ["wrap"])


def plain_serve_options(words: list[str]) -> dict[str, Any] | None:
    """The options of `serve` on stdio, written as `--flag value`. None for any other command line.

    A client waits for this one, and importing click would add a tenth to that wait.
    """
    if words[:1] != ["serve"] or len(words) % 2 == 0:
        return None
    options: dict[str, Any] = {"files": ()}
    for flag, value in zip(words[1::2], words[2::2], strict=True):
        if os.name == "nt" and not set(value).isdisjoint("*?[~%$"):  # click expands these there.
            return None
        if flag == "--config":
            options["files"] += (value,)
        elif flag in ("--index", "--mode", "--profile", "--client"):
            options[flag.removeprefix("--")] = value
        else:
            return None
    return options
