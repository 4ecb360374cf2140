"""`toolsearch changes`."""

import contextlib
import difflib
import json
from pathlib import Path
from typing import Any

import click

from toolsearch.catalog.text import one_line
from toolsearch.cli import options
from toolsearch.cli.common import config_of, say, say_json
from toolsearch.proxy.approvals import Change, changes, note_shown
from toolsearch.proxy.survey import survey
from toolsearch.store.opening import open_store


@click.command()
@options.config_option
@options.index_option
@options.json_option
def command(files: tuple[Path, ...], index: str | None, as_json: bool) -> None:
    """List every server, and show the definitions that changed since they were approved."""
    config = config_of(files)
    for server in survey(config, index, embed=False).servers:
        if server.error:
            say(server.error, err=True)
    with contextlib.closing(open_store(index)) as store:
        found: list[Change] = []
        for name, settings in config.servers.items():
            own = changes(store, settings)
            note_shown(store, name, own)
            found += own
    held = [config.servers[c.server].hold_changes and c.after is not None for c in found]
    if as_json:
        rows = [
            {**vars(change), "change": _kind(change), "held": is_held}
            for change, is_held in zip(found, held, strict=True)
        ]
        say_json({"changes": rows})
        return
    for change, is_held in zip(found, held, strict=True):
        say(heading(change) + (", held" if is_held else ""))
        if change.after is not None:
            lines = difflib.unified_diff(_lines(change.before), _lines(change.after), lineterm="")
            say("\n".join(f"  {line}" for line in list(lines)[2:]))
    say("Run `toolsearch approve SERVER` to accept a server's changes." if found else "No changes.")


def heading(change: Change) -> str:
    return f"{one_line(change.server)}: {one_line(change.tool) or 'instructions'} {_kind(change)}"


def _kind(change: Change) -> str:
    return "removed" if change.after is None else "added" if change.before is None else "changed"


def _lines(definition: Any) -> list[str]:
    if definition is None:
        return []
    return json.dumps(definition, indent=2, sort_keys=True, ensure_ascii=False).split("\n")
