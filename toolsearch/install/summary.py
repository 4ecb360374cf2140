"""Puts a plan into words. Of an entry it shows only names, since the rest may be secret."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from toolsearch.catalog.text import counted
from toolsearch.config.edit.document import Document, Table
from toolsearch.config.extends import with_base
from toolsearch.install.client_files import Places, pairs_at, value_at
from toolsearch.install.costs import saving_in_words
from toolsearch.install.keep_names.plan import recommendation
from toolsearch.install.move.install import StagedInstall
from toolsearch.install.move.measure import Savings
from toolsearch.install.move.plan import Failures, Move, Plan, ScopePlan
from toolsearch.install.rules.shared_files import other_readers
from toolsearch.install.scopes import ClientServer, command_words
from toolsearch.shell import shell_words

SCRIPTS = (
    "`toolsearch set scripts true` lets the model chain tools in one script, so the data between "
    "them costs no tokens."
)


def plan_lines(
    plan: Plan, change: StagedInstall, saved: Savings | None, *, verbose: bool
) -> Iterator[str]:
    """What changes, what that saves, and what needs the user's attention."""
    client = plan.request.client
    for part in plan.scopes:
        found = [move.found for move in part.moves] + [stay.found for stay in part.stays]
        for path in dict.fromkeys(server.table.path for server in found):
            yield from _file_lines(client.title, part, path, verbose=verbose)
    changed = {document.path for document in change.client_files}
    is_moving = any(part.moves for part in plan.scopes)
    for table, native in change.registrations:
        if table.path in changed and verbose:
            yield f"The proxy's entry in {table.path}:"
            yield f"  {command_line(native)}"
    for path in dict.fromkeys(table.path for table, _ in change.registrations):
        if path in changed and not (verbose or is_moving):
            yield f"{client.title}: the proxy's entry is written to {path}."
    if saved:
        yield from _savings_lines(saved, client.name, verbose=verbose)
    shown = [*warnings(plan, change, saved), *(_background(plan) if verbose else ())]
    yield from (f"Note: {note}" for note in shown)


def _file_lines(title: str, part: ScopePlan, path: Path, *, verbose: bool) -> Iterator[str]:
    moves = [move for move in part.moves if move.found.table.path == path]
    is_private = part.scope.project and part.scope.project not in path.parents
    whose = " (this project's part)" if is_private else ""
    target = f", to {part.config.path}" if verbose and moves else ""
    yield f"{title}, in {path}{whose}{target}:"
    if plain := [_label(move) for move in moves if not move.notes]:
        yield f"    moves  {', '.join(plain)}"
    for move in (move for move in moves if move.notes):
        yield f"    moves  {_label(move)}: {'; '.join(move.notes)}"
    for stay in (stay for stay in part.stays if stay.found.table.path == path):
        yield f"    stays  {stay.found.name}: {stay.reason}."
    if any(move.switch for move in moves):
        yield "    git tracks this file, so it is not changed. The proxy follows your team's edits."


def _label(move: Move) -> str:
    renamed = f" as {move.name}" * (move.name != move.found.name)
    return f"{move.found.name}{renamed}" + " (off)" * bool(move.entry.get("disabled"))


def plan_json(plan: Plan, change: StagedInstall, saved: Savings | None, failed: Failures) -> Table:
    """`failures` also has the servers that stay for failing: scripts look there for them."""
    staying = {(part.scope.project, stay.found.name) for part in plan.scopes for stay in part.stays}
    failures = {key[1]: cause for key, cause in failed.items() if key in staying}
    return {
        "client": plan.request.client.name,
        "moves": [
            {**where(move.found, part.scope.project), "as": move.name, "notes": move.notes}
            for part in plan.scopes
            for move in part.moves
        ],
        "stays": [
            {**where(stay.found, part.scope.project), "reason": stay.reason}
            for part in plan.scopes
            for stay in part.stays
        ],
        "files": [str(document.path) for document in (*change.configs, *change.client_files)],
        "tokens": saved
        and {
            "basis": saved.basis,
            "upfront": saved.upfront,
            "today": saved.today,
            "after": saved.after,
            "saved": saved.today - saved.after,
        },
        "failures": failures | dict(saved.failures if saved else {}),
        "notes": _all_notes(plan, change, saved),
    }


def where(found: ClientServer, project: Path | None) -> Table:
    scope = "project" if project else "user"
    return {"name": found.name, "scope": scope, "file": str(found.table.path)}


def warnings(plan: Plan, change: StagedInstall, saved: Savings | None) -> list[str]:
    """The notes that are about this user's own servers and rules."""
    client, found = plan.request.client, [*plan.notes, *change.notes, *change.unfinished]
    found += [
        f"{', '.join(servers)} will not get {name}, since another entry refers to it. For a "
        f'server that needs it, add "{name}": "${{{name}}}" to its "env" in the config.'
        for name, servers in (saved.withheld.items() if saved else ())
    ]
    found += [
        f"{name} offers a login, which some tools may need: toolsearch login {shell_words(name)}"
        for name in (saved.anonymous if saved else ())
    ]
    found += shared_file_notes(change.client_files, plan.request.places)
    if any(part.moves for part in plan.scopes):
        found.append(client.caveat)
    in_project = [move for part in plan.scopes if part.scope.project for move in part.moves]
    if any(not move.switch for move in in_project):
        found.append(client.project_caveat)
    return list(filter(None, found))


def shared_file_notes(files: Iterable[Document], places: Places) -> Iterator[str]:
    for file in files:
        if readers := [client.title for client in other_readers(file.path, places)]:
            verb = "read" if readers[1:] else "reads"
            yield f"{' and '.join(readers)} {verb} {file.path} too, and will see this change."


def _background(plan: Plan) -> list[str]:
    if not any(part.moves for part in plan.scopes):
        return []
    return [
        "Where tools are deferred, allowing call_tool allows all but the destructive ones.",
        "With scripts on, the client's rules and hooks see run_script, not the calls inside it.",
    ]


def _all_notes(plan: Plan, change: StagedInstall, saved: Savings | None) -> list[str]:
    general = [SCRIPTS * any(part.moves for part in plan.scopes), recommendation(plan.request)]
    return [*warnings(plan, change, saved), *filter(None, general), *_background(plan)]


def command_line(native: Any) -> str:
    return shell_words(*command_words(native)) or str(value_at(native, "url"))


def launch_line(entry: Any) -> str:
    """For consent to a project's server: all that decides what runs, and what it is told."""
    entry = with_base(entry)
    given = [name for key in ("env", "headers") for name, _ in pairs_at(entry, key)]
    return command_line(entry) + (f"  (with {', '.join(given)})" if given else "")


def _savings_lines(saved: Savings, client: str, *, verbose: bool) -> Iterator[str]:
    yield saving_in_words(saved.today, saved.after)
    if verbose:
        yield f"  {saved.basis}. The {saved.tools:,} definitions come to {saved.upfront:,.0f}."
        yield f"  Searches add to that: `toolsearch bench --client {client}` prices a conversation."
    if saved.resident_for_apps:
        tools = counted(saved.resident_for_apps, "more tool")
        yield f"  Apps keep {tools} resident, in a client that draws them."
    for name, cause in saved.failures.items():
        yield f"  Not counted, and not working behind the proxy yet: {name}: {cause}"
