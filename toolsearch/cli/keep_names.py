"""`toolsearch install CLIENT --keep-names`."""

import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from toolsearch.cli import prompts
from toolsearch.cli.prompts import conclude, tell
from toolsearch.config.edit.entries import edit_lock
from toolsearch.config.settings import ServerSettings, Settings
from toolsearch.errors import ToolsearchError
from toolsearch.install.costs import ToolSet, costs
from toolsearch.install.journal import InstalledScope, Journal
from toolsearch.install.keep_names import plan as keep_names
from toolsearch.install.keep_names.listings import save_for_wrappers
from toolsearch.install.keep_names.plan import KeepNamesPlan, Wrap
from toolsearch.install.move import install, uninstall
from toolsearch.install.move.measure import build_index, measure
from toolsearch.install.move.plan import InstallOptions, ServerKey
from toolsearch.install.move.uninstall import StagedUninstall
from toolsearch.install.proxy_config import temporary_config
from toolsearch.install.summary import launch_line, shared_file_notes, where


@dataclass
class _Trial:
    """What came of starting the servers."""

    failures: dict[ServerKey, str] = field(default_factory=dict)
    listed: dict[str, ToolSet] = field(default_factory=dict)
    working: list[ServerSettings] = field(default_factory=list)


def install_wrappers(request: InstallOptions, *, yes: bool, dry_run: bool, as_json: bool) -> None:
    client = request.client
    undo = _undo_single_proxy(request)
    undone = undo.client_files if undo else ()
    outline = keep_names.make_plan(request, {}, undone)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        trial = _try(request, outline.wraps, scratch if dry_run else outline.index, yes=yes)
    if not dry_run:
        save_for_wrappers(trial.working, outline.index, keep_names.CAPABILITIES[client.name])
    plan = keep_names.make_plan(request, trial.failures, undone)
    loading = client.loading(request.places)
    tokens = costs(client, loading, [*trial.listed.values()], Settings().context_window).resident
    tell(_plan_lines(request, plan, trial, undo), err=as_json)
    if plan.wraps:
        tell([f"Tokens in every request: {tokens:,.0f}, before and after."], err=as_json)

    applied = bool(plan.wraps) and not (dry_run or plan.change.is_empty)
    ending = ["Nothing new." if plan.wraps and not dry_run else "Nothing was changed."]
    if applied:
        prompts.require_yes(yes)
        with edit_lock():
            # The client may have written its files while the servers started.
            undo = _undo_single_proxy(request)
            fresh = keep_names.make_plan(request, trial.failures, undo.client_files if undo else ())
            if fresh.wraps != plan.wraps:
                raise ToolsearchError("The client's servers changed meanwhile. Run this again.")
            if undo:
                uninstall.apply(undo)
                fresh = keep_names.make_plan(request, trial.failures)
            install.apply(fresh.change)
        ending = [
            *_index_for_hook(request, plan),
            f"Done. Restart {client.title}. To undo it: toolsearch uninstall {client.name}",
            f"Backups are in {plan.change.journal.backup_folder}.",
        ]
    report = {
        "client": client.name,
        "keepNames": True,
        "wraps": [where(wrap.found, wrap.key[0]) | {"new": wrap.is_new} for wrap in plan.wraps],
        "stays": [
            where(stay.found, k[0]) | {"reason": stay.reason} for k, stay in plan.stays.items()
        ],
        "hook": plan.hook,
        "files": [file.path for file in plan.change.client_files],
        "tokens": {"basis": loading.basis, "today": tokens, "after": tokens, "saved": 0},
        "failures": {name: cause for (_, name), cause in trial.failures.items()},
        "notes": [*(undo.notes if undo else ()), *plan.change.notes],
        "applied": applied,
    }
    conclude(ending, as_json, report)
    if not (dry_run or plan.wraps):
        raise ToolsearchError(f"{client.title} has no stdio server that could be wrapped.")


def _undo_single_proxy(request: InstallOptions) -> StagedUninstall | None:
    """A proxy that was registered by hand is left alone, since its servers would go with it."""
    if not Journal.load(request.client.name).scopes:
        return None
    return uninstall.stage(request.client, request.places, request.scope, tracked=request.tracked)


def _try(request: InstallOptions, wraps: Collection[Wrap], index: str, *, yes: bool) -> _Trial:
    """Starts and lists the servers, which saves their listings in the index."""
    trial, client = _Trial(), request.client.name
    commands = [(wrap.found.name, launch_line(wrap.entry)) for wrap in wraps if wrap.key[0]]
    consent = yes or not commands or prompts.may_start(commands)
    if wraps:
        tell(["Starting the servers, to try them..."], err=True)
    # Scope by scope, since a project's server may have the name of one of the user's.
    for project in dict.fromkeys(wrap.key[0] for wrap in wraps):
        entries = {wrap.found.name: wrap.entry for wrap in wraps if wrap.key[0] == project}
        if project and not consent:
            trial.failures |= {(project, n): "you did not let it be started" for n in entries}
            continue
        capabilities = keep_names.CAPABILITIES[client]
        found = measure([], entries, index, client, "all", capabilities, wrapped=True)
        for name in entries:
            if cause := found.errors.get(name) or found.lost_extension(request.client, name):
                trial.failures[project, name] = cause.rstrip(".")
            else:
                trial.listed[name] = ToolSet.direct(found.view, name)
                trial.working.append(found.view.servers[name].settings)
    return trial


def _index_for_hook(request: InstallOptions, plan: KeepNamesPlan) -> Iterator[str]:
    """Only the hook searches, so without it no model is fetched."""
    if plan.hook:
        with temporary_config({wrap.found.name: wrap.entry for wrap in plan.wraps}) as servers:
            installed = InstalledScope(None, (*plan.configs, servers), plan.index)
            yield from build_index(installed, request.client.name)


def _plan_lines(
    request: InstallOptions, plan: KeepNamesPlan, trial: _Trial, undo: StagedUninstall | None
) -> Iterator[str]:
    title = request.client.title
    if undo and plan.wraps:
        names = ", ".join(server.name for server in undo.returned) or "no server"
        yield f"{title} has the single proxy. That is taken out first, and gives back {names}."
        yield from (f"  {note}" for note in undo.notes)
    rows = [(wrap.found, _fate(wrap, trial)) for wrap in plan.wraps]
    rows += [(s.found, f"stays  {s.found.name}: {s.reason}.") for s in plan.stays.values()]
    for path in dict.fromkeys(found.table.path for found, _ in rows):
        yield f"{title}, in {path}:"
        yield from (f"    {line}" for found, line in rows if found.table.path == path)
    if plan.wraps:
        yield "Names, rules and hooks stay as they are. A wrapped server starts on first use."
    if plan.hook:
        yield f"A hook in {plan.hook} puts our ranking into {title}'s own tool search."
    shared = shared_file_notes(plan.change.client_files, request.places)
    yield from (f"Note: {note}" for note in (*plan.change.notes, *shared))


def _fate(wrap: Wrap, trial: _Trial) -> str:
    line = (
        f"wraps  {wrap.found.name}" if wrap.is_new else f"keeps  {wrap.found.name}: wrapped already"
    )
    return line + (f" (not listed: {cause})" if (cause := trial.failures.get(wrap.key)) else "")
