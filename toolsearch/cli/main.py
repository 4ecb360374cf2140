"""The `toolsearch` program."""

import logging
import os
import sys

from toolsearch.cli.commands import program
from toolsearch.cli.common import say
from toolsearch.errors import ConfigError, ToolsearchError, UnknownServerError


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # A server's text may hold characters that the terminal's encoding lacks.
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    if sys.platform == "darwin":
        # FAISS and PyTorch each bring OpenMP, and the second to start would abort the process.
        os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
    # The SDK logs tracebacks and whole URLs for faults that we report with secrets masked.
    logging.getLogger("mcp").setLevel(logging.CRITICAL)
    try:
        # On Windows, click would expand `*`, `~` and variables in a wrapped server's arguments.
        program(prog_name="toolsearch", windows_expand_args=sys.argv[1:2] != ["wrap"])
    except (ToolsearchError, OSError) as error:
        if isinstance(error, UnknownServerError):
            from toolsearch.install.hints import hint_if_elsewhere  # No start loads the installer.

            error.hint = hint_if_elsewhere(error.server) or error.hint
        say(f"toolsearch: {error}", err=True)
        sys.exit(2 if isinstance(error, ConfigError) else 1)
