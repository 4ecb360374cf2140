"""`toolsearch uninstall`."""

from pathlib import Path

import click

from toolsearch.cli.options import config_option, index_option, json_option
from toolsearch.cli.prompts import (
    conclude,
    dry_run_option,
    require_yes,
    scope_option,
    tell,
    yes_option,
)
from toolsearch.install import ours, uninstall
from toolsearch.install.known import CLIENTS
from toolsearch.install.places import Places


@click.command()
@click.argument("name", metavar="CLIENT", type=click.Choice(list(CLIENTS)))
@scope_option
@yes_option
@dry_run_option
@config_option
@index_option
@json_option
def command(
    name: str,
    scope: str | None,
    yes: bool,
    dry_run: bool,
    files: tuple[Path, ...],
    index: str | None,
    as_json: bool,
) -> None:
    """Give a client back its servers, and take the proxy out."""
    del files, index  # The journal knows where the servers went.
    client, places = CLIENTS[name], Places.here(Path.cwd())
    undoing = uninstall.stage(client, places, scope)
    if undoing is None:
        where = f" in the {scope} scope" if scope else ""
        lines = [
            f"The proxy is not installed in {client.title}{where}, so there is nothing to undo."
        ]
        conclude(lines, as_json, {"client": name, "applied": False, "returned": [], "notes": []})
        return
    lines = [f"{client.title}: the proxy will be taken out."]
    for file in undoing.client_files:
        names = [server.name for server in undoing.returned if server.site.path == file.path]
        lines.append(f"  {file.path}: gets back {', '.join(names) or 'no server'}")
    tell([*lines, *undoing.notes], err=as_json)
    if not dry_run:
        require_yes(yes)
        with ours.editing():
            # The client may have written its file while the question stood.
            undoing = uninstall.stage(client, places, scope) or undoing
            uninstall.apply(undoing)
    returned = [{"name": s.name, "file": str(s.site.path)} for s in undoing.returned]
    conclude(
        ["Nothing was changed." if dry_run else f"Done. Restart {client.title}."],
        as_json,
        {"client": name, "applied": not dry_run, "returned": returned, "notes": undoing.notes},
    )
