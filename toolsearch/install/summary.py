"""Puts a plan into words. Of an entry it shows only names, since the rest may be secret."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toolsearch.catalog.text import counted
from toolsearch.config.edit.document import Table
from toolsearch.install.client_files import pairs_at, value_at
from toolsearch.install.costs import saving_in_words
from toolsearch.install.keep_names.plan import recommendation
from toolsearch.install.move.install import StagedInstall
from toolsearch.install.move.measure import Savings
from toolsearch.install.move.plan import Failures, Plan
from toolsearch.install.scopes import ClientServer, command_words


def plan_lines(plan: Plan, change: StagedInstall, saved: Savings | None) -> Iterator[str]:
    title = plan.request.client.title
    for part in plan.scopes:
        if part.moves or part.stays:
            whose = f"project {part.scope.project}" if part.scope.project else "user"
            yield f"{title}, {whose}:"
        for path in dict.fromkeys(move.found.table.path for move in part.moves):
            yield f"  From {path} to {part.config.path}:"
            for move in (move for move in part.moves if move.found.table.path == path):
                renamed = f" as {move.name}" * (move.name != move.found.name)
                off = " (off)" * bool(move.entry.get("disabled"))
                yield f"    moves  {move.found.name}{renamed}{off}"
                yield from (f"             {note}" for note in move.notes)
        for stay in part.stays:
            yield f"    stays  {stay.found.name}: {stay.reason}."
    changed = {document.path for document in change.client_files}
    for table, native in change.registrations:
        if table.path in changed:
            yield f"The proxy's entry in {table.path}:"
            yield f"  {command_line(native)}"
    if saved:
        yield from _savings_lines(saved, plan.request.client.name)
    yield from (f"Note: {note}" for note in notes(plan, change, saved))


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
        "notes": notes(plan, change, saved),
    }


def where(found: ClientServer, project: Path | None) -> Table:
    scope = "project" if project else "user"
    return {"name": found.name, "scope": scope, "file": str(found.table.path)}


def notes(plan: Plan, change: StagedInstall, saved: Savings | None) -> list[str]:
    general = []
    if any(part.moves for part in plan.scopes):
        general = [
            "Where tools are deferred, allowing call_tool allows all but the destructive ones.",
            'To move data between tools without the model, set "toolSearch": {"scripts": true}. '
            "The client's rules and hooks then see run_script, not the calls inside it.",
            plan.request.client.caveat,
        ]
    if any(part.scope.project and part.moves for part in plan.scopes):
        general.append(plan.request.client.project_caveat)
    withheld = [
        f"{', '.join(servers)} will not get {name}, since another entry refers to it. For a "
        f'server that needs it, add "{name}": "${{{name}}}" to its "env" in the config.'
        for name, servers in (saved.withheld.items() if saved else ())
    ]
    general.append(recommendation(plan.request))
    return [*plan.notes, *change.notes, *change.unfinished, *withheld, *filter(None, general)]


def command_line(native: Any) -> str:
    return shlex.join(command_words(native)) or str(value_at(native, "url"))


def launch_line(entry: Any) -> str:
    """For consent to a project's server: all that decides what runs, and what it is told."""
    given = [name for key in ("env", "headers") for name, _ in pairs_at(entry, key)]
    return command_line(entry) + (f"  (with {', '.join(given)})" if given else "")


def _savings_lines(saved: Savings, client: str) -> Iterator[str]:
    yield saving_in_words(saved.today, saved.after)
    yield f"  {saved.basis}. The {saved.tools:,} definitions come to {saved.upfront:,.0f}."
    if saved.resident_for_apps:
        tools = counted(saved.resident_for_apps, "more tool")
        yield f"  Apps keep {tools} resident, in a client that draws them."
    yield f"  Searches add to that: `toolsearch bench --client {client}` prices a conversation."
    for name, cause in saved.failures.items():
        yield f"  Not counted, and not working behind the proxy yet: {name}: {cause}"
