"""`toolsearch install`."""

import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import click

from toolsearch.catalog.text import counted
from toolsearch.cli import prompts
from toolsearch.cli.common import say
from toolsearch.cli.keep_names import install_wrappers
from toolsearch.cli.options import config_option, index_option, json_option
from toolsearch.cli.prompts import conclude, tell
from toolsearch.config.edit.document import Document
from toolsearch.config.edit.entries import SERVERS, config_files, edit_lock
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.install import proxy_config, summary
from toolsearch.install.client_files import Places
from toolsearch.install.clients import CLIENTS
from toolsearch.install.clients.base import PROXY
from toolsearch.install.keep_names.plan import recommendation, refuse_if_wrapped
from toolsearch.install.lasting import require_lasting
from toolsearch.install.move import install, measure
from toolsearch.install.move.login import log_in
from toolsearch.install.move.plan import InstallOptions, Plan, make_plan
from toolsearch.install.registration import index_place, launch, registration
from toolsearch.install.scopes import direct_names, readable_servers


@click.command(epilog=f"Clients: {', '.join(CLIENTS)}.")
@click.argument("name", metavar="[CLIENT]", required=False)
@prompts.scope_option
@prompts.yes_option
@prompts.dry_run_option
@click.option(
    "--force",
    multiple=True,
    metavar="SERVER",
    help="Move this server although it fails to start or a client's rule holds it. Repeatable.",
)
@click.option(
    "--keep-names",
    is_flag=True,
    help="For Claude Code and Codex: each server keeps its entry and its tools' names.",
)
@click.option("--login", is_flag=True, help="Log in to servers that need it, without asking.")
@prompts.tracked_option
@click.option("--print", "snippet", is_flag=True, help="Only print the entry, for any client.")
@click.option("--verbose", "-v", is_flag=True, help="Also show paths, and how tokens are counted.")
@config_option
@index_option
@json_option
def install_command(
    name: str | None,
    scope: str | None,
    yes: bool,
    dry_run: bool,
    force: tuple[str, ...],
    keep_names: bool,
    login: bool,
    tracked: bool,
    snippet: bool,
    verbose: bool,
    files: tuple[Path, ...],
    index: str | None,
    as_json: bool,
) -> None:
    """Move a client's servers behind the proxy. With no CLIENT, list the clients found."""
    places = Places.here(Path.cwd())
    if keep_names and (snippet or name is None):
        raise ConfigError("--keep-names edits a client's entries: name it, and leave out --print.")
    if snippet or (name in CLIENTS and not dry_run):
        require_lasting(sys.argv[1:])
    if snippet:
        click.echo(_snippet(name, places, files, index))
    elif name is None:
        _list_clients(places, as_json)
    elif client := CLIENTS.get(name):
        request = InstallOptions(client, places, scope, files, index, frozenset(force), tracked)
        if keep_names:
            install_wrappers(request, yes=yes, dry_run=dry_run, as_json=as_json)
        else:
            _install(
                request, yes=yes, login=login, dry_run=dry_run, verbose=verbose, as_json=as_json
            )
    else:
        raise ConfigError(
            f'"{name}" is not one of {", ".join(CLIENTS)}. For any other client, '
            "`toolsearch install --print` gives the entry to paste."
        )


def _install(
    request: InstallOptions, *, yes: bool, login: bool, dry_run: bool, verbose: bool, as_json: bool
) -> None:
    refuse_if_wrapped(request)
    outline = make_plan(request, None)
    staged = install.stage(outline, ())  # What can be refused is refused before any server starts.
    tell(filter(None, [recommendation(request)]), err=as_json)
    project_servers = [move for part in outline.scopes if part.scope.project for move in part.moves]
    commands = [(move.found.name, summary.launch_line(move.entry)) for move in project_servers]
    consent = yes or not project_servers or prompts.may_start(commands)
    allowed = [part.scope.project for part in outline.scopes if consent or not part.scope.project]
    if staged.registrations:
        tell(["Starting the servers, to try them..."], err=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        index = scratch if dry_run else outline.scopes[-1].before.index
        trial = measure.TrialRun(outline, staged, allowed, index)
        for key, move in [] if dry_run else list(trial.logins):
            # --yes is for scripts, which have no one to use the browser.
            question = f"{key[1]} {'needs' if key in trial.failures else 'offers'} a login."
            wanted = login or (not yes and prompts.ask(f"{question} Log in now?"))
            if wanted and log_in(request.client, move, partial(say, err=True)):
                trial.retry(key, move)
        plan = make_plan(request, trial.tools, trial.failures)
        saved = trial.savings(plan)
    deferring = saved.deferring if saved else frozenset()
    change = install.stage(plan, deferring)
    tell(summary.plan_lines(plan, change, saved, verbose=verbose), err=as_json)
    applied = not (dry_run or change.is_empty)
    ending = ["Nothing was changed." if dry_run or not change.registrations else "Nothing new."]
    if applied:
        prompts.require_yes(yes)
        with edit_lock():
            # The client may have written its files while the servers started.
            fresh = make_plan(request, trial.tools, trial.failures)
            if _moves(fresh) != _moves(plan):
                raise ToolsearchError("The client's servers changed meanwhile. Run this again.")
            install.apply(install.stage(fresh, deferring))
        client = request.client
        widest = trial.parts(plan)[-1:]
        ending = [line for part in widest for line in measure.build_index(part.before, client.name)]
        ending.append(
            f"Done. Restart {client.title}. To undo it: toolsearch uninstall {client.name}"
        )
        if saved and not saved.has_scripts:
            ending.append(summary.SCRIPTS)
        if verbose and change.journal.backup_folder.exists():
            ending.append(f"Backups are in {change.journal.backup_folder}.")
    report = summary.plan_json(plan, change, saved, trial.failures)
    conclude(ending, as_json, {**report, "applied": applied})
    if change.unfinished and not dry_run:
        raise ToolsearchError(" ".join(change.unfinished))
    if not (dry_run or change.registrations) and any(part.stays for part in plan.scopes):
        raise ToolsearchError("No server could move, so the proxy was not registered.")


def _moves(plan: Plan) -> list[object]:
    return [part.moves for part in plan.scopes]


def _list_clients(places: Places, as_json: bool) -> None:
    rows, lines = [], []
    for name, client in CLIENTS.items():
        found, problems = readable_servers(client, places)
        file = client.user_tables(places)[-1].path
        if found or problems or os.path.exists(file if file.parent == places.home else file.parent):
            outside = direct_names(found)
            installed = any(server.is_proxy for server in found)
            row = {"client": name, "file": file, "installed": installed, "outside": outside}
            rows.append({**row, "problems": problems})
            state = "has the proxy" if installed else "no proxy"
            servers = counted(len(outside), "server")
            lines.append(f"{name:<15} {state:<14} {servers:>11} outside  {file}")
            lines += [f"  Not counted: {problem}" for problem in problems]
    if rows:
        lines.append("Next: toolsearch install CLIENT")
    else:
        lines.append(f"No client's settings were found. Known: {', '.join(CLIENTS)}.")
    lines.append("For any other client: toolsearch install --print")
    conclude(lines, as_json, {"clients": rows})


def _snippet(name: str | None, places: Places, files: tuple[Path, ...], index: str | None) -> str:
    client, configs = CLIENTS.get(name or ""), config_files(files)
    entry = launch(client.name if client else None, configs, index_place(index))
    if client is None:
        return json.dumps({SERVERS: {PROXY: entry}}, indent=2)
    served = proxy_config.served(map(Document.read, configs), client.name)
    table = client.user_tables(places)[-1]
    native = registration(client, entry, served, None, deferring=False)
    return Document(table.path, None, "", {}).put((*table.keys, PROXY), native).text.rstrip()
