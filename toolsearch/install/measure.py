"""Lists servers that are in a config, or are about to be."""

import json
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from toolsearch.config.load import load_config
from toolsearch.deferral.view import View
from toolsearch.errors import ToolsearchError
from toolsearch.install.edit.document import Table
from toolsearch.install.journal import Installed
from toolsearch.install.ours import SERVERS
from toolsearch.proxy.survey import survey
from toolsearch.store.opening import open_store
from toolsearch.store.records import Usage


@dataclass(frozen=True)
class Measurement:
    view: View
    errors: Mapping[str, str]
    """By server, why it could not be listed."""


def measure(
    files: Sequence[Path], entries: Table, index: str, client: str | None, start: str
) -> Measurement:
    """`entries` are laid over `files`. `start` is `all`, `unlisted` or `none`."""
    with tempfile.TemporaryDirectory() as folder:
        overlay = Path(folder, "entries.json")
        overlay.write_text(json.dumps({SERVERS: entries}, default=str), encoding="utf-8")
        config = load_config([*files, overlay], client=client)
    found = survey(config, index, start=start, embed=False, client=client)
    errors = {
        server.name: server.error.removeprefix(f"{overlay}: {SERVERS}.{server.name}").lstrip(".: ")
        for server in found.servers
        if server.error
    }
    return Measurement(found.view, errors)


def build_index(installed: Installed, client: str) -> Iterator[str]:
    """Embeds the saved listings. The move is done by now, so a failure is only reported."""
    try:
        config = load_config(installed.configs, client=client)
        if not survey(config, installed.index, start="none", embed=False).tools:
            return
        found = survey(config, installed.index, start="none", show_download=sys.stderr.isatty())
    except ToolsearchError as error:
        yield f"The index was not built, so the proxy will do that as it starts: {error}"
        return
    yield f"Indexed {found.tools:,} tools in {installed.index}."
    if found.search and found.search.problem:
        yield f"For now, search is by keyword only. {found.search.problem}"
    yield from found.notices


def recorded_usage(index: str) -> list[Usage]:
    store = open_store(index)
    with closing(store.database):
        return store.usage()
