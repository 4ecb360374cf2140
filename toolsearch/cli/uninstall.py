"""`toolsearch uninstall`."""

from functools import partial
from pathlib import Path

import click

from toolsearch.cli import options, prompts
from toolsearch.cli.prompts import conclude, tell
from toolsearch.config.edit.entries import edit_lock
from toolsearch.install.client_files import Places
from toolsearch.install.clients import CLIENTS
from toolsearch.install.keep_names import plan as keep_names
from toolsearch.install.move import uninstall


@click.command()
@click.argument("name", metavar="CLIENT", type=click.Choice(list(CLIENTS)))
@prompts.scope_option
@prompts.yes_option
@prompts.dry_run_option
@prompts.tracked_option
@options.unused_config_option
@options.unused_index_option
@options.json_option
def uninstall_command(
    name: str,
    scope: str | None,
    yes: bool,
    dry_run: bool,
    tracked: bool,
    as_json: bool,
) -> None:
    """Give a client back its servers, and take the proxy out."""
    client, places = CLIENTS[name], Places.here(Path.cwd())
    # One scope may have wrappers, and another the single proxy.
    stagers = [keep_names.stage_undo]
    if not uninstall.has_only_wrappers(client):
        stagers.append(partial(uninstall.stage, tracked=tracked))
    parts = [part for stage in stagers if (part := stage(client, places, scope))]
    if not parts:
        where = f" in the {scope} scope" if scope else ""
        lines = [
            f"The proxy is not installed in {client.title}{where}, so there is nothing to undo."
        ]
        conclude(lines, as_json, {"client": name, "applied": False, "returned": [], "notes": []})
        return
    edits_client = any(part.client_files for part in parts)
    lines = [f"{client.title}: the proxy will be taken out."] * edits_client
    for part in parts:
        for file in part.client_files:
            names = [s.name for s in part.returned if (s.switch or s.table).path == file.path]
            lines.append(f"  {file.path}: gets back {', '.join(names) or 'no server'}")
        lines += part.notes
    tell(lines, err=as_json)
    if not dry_run:
        prompts.require_yes(yes)
        with edit_lock():
            # The client may have written its file while the question stood.
            parts = []
            for stage in stagers:
                if part := stage(client, places, scope):
                    uninstall.apply(part)
                    parts.append(part)
    returned = [{"name": s.name, "file": str(s.table.path)} for p in parts for s in p.returned]
    notes = [note for part in parts for note in part.notes]
    done = f"Done. Restart {client.title}."
    ending = done if edits_client else f"None of {client.title}'s files was changed."
    conclude(
        ["Nothing was changed." if dry_run else ending],
        as_json,
        {"client": name, "applied": not dry_run, "returned": returned, "notes": notes},
    )
