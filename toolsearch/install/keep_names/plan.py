"""`install --keep-names`: wraps each stdio server where it stands, and undoes that.

No name changes, so no rule needs migrating. Each file works by itself, so a kill between two
writes does no harm.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from msgspec import structs

from toolsearch.config.edit import disk
from toolsearch.config.edit.document import Document, Drafts, Table, without_empty
from toolsearch.config.edit.entries import config_files
from toolsearch.errors import ConfigError
from toolsearch.install.client_files import Places, ServerTable, value_at
from toolsearch.install.client_rules import Effect, ServerInClient
from toolsearch.install.clients import claude_files
from toolsearch.install.clients.base import NEVER, Client
from toolsearch.install.dialect import Unmovable
from toolsearch.install.journal import Journal, MovedServer
from toolsearch.install.keep_names import search_hook
from toolsearch.install.move.install import StagedInstall
from toolsearch.install.move.plan import Failures, InstallOptions, ServerKey, Stay
from toolsearch.install.move.uninstall import StagedUninstall, in_original_layout
from toolsearch.install.registration import index_place, launch
from toolsearch.install.rules.rulebook import Rulebook
from toolsearch.install.scopes import ClientServer, Scope, nearest_scope, project_scope, user_scope
from toolsearch.install.wrapping import (
    RANKER,
    is_ranker,
    is_shared,
    is_wrapped,
    program,
    server_entry,
    unwrapped,
    wrapped,
)
from toolsearch.shell import shell_words

CAPABILITIES: Mapping[str, Table] = {
    "claude-code": {"elicitation": {}, "roots": {"listChanged": True}},
    "codex": {"elicitation": {}},
}
"""The clients that have a tool search of their own, and what each declares. Some servers list
more tools for a client that they can ask."""
CLIENT_NAMES = tuple(CAPABILITIES)
_RUNS_ELSEWHERE = ("environment_id", "experimental_environment")


@dataclass(frozen=True)
class Wrap:
    """A server that will run behind a wrapper, or does already."""

    key: ServerKey
    found: ClientServer
    entry: Table = field(repr=False)
    """The server itself, in the proxy's form."""

    @property
    def is_new(self) -> bool:
        return not is_wrapped(self.found.native)


@dataclass(frozen=True)
class KeepNamesPlan:
    """What `install --keep-names` will do, with the files edited in memory."""

    wraps: tuple[Wrap, ...]
    stays: Mapping[ServerKey, Stay]
    hook: Path | None
    """The settings file that has the search hook."""
    index: str
    configs: tuple[Path, ...]
    """The proxy's configs, of which only the choice of embedding model counts."""
    change: StagedInstall


def make_plan(
    request: InstallOptions, failures: Failures, undone: Collection[Document] = ()
) -> KeepNamesPlan:
    """Writes nothing. `undone` are the client's files as they will be once the proxy is out."""
    client, places = request.client, request.places
    if client.name not in CLIENT_NAMES:
        raise ConfigError(
            f"--keep-names is for {' and '.join(CLIENT_NAMES)}, which search tools by themselves. "
            f"For {client.title}, leave it out."
        )
    files = Drafts({file.path: replace(file, original=file.encode()) for file in undone})
    scopes = _chosen_scopes(request)
    found = {scope: list(_servers(files, scope.tables)) for scope in scopes}
    known = {server.name for servers in found.values() for server in servers}
    for name in sorted(request.forced - known):
        raise ConfigError(f'--force: "{name}" is not one of {", ".join(sorted(known))}.')
    index = index_place(request.index or _index_in_use(found.values()))
    environment = launch(client.name, (), index).get("env", {})
    options = ["--index", index]
    if state := environment.get("TOOLSEARCH_STATE"):
        options += ["--state", state]

    obstacles, wraps, stays = _Obstacles(request, files), [], {}
    for scope, servers in found.items():
        for server in servers:
            key, native = (scope.project, server.name), unwrapped(server.native)
            if is_ranker(server.name, native):
                continue
            try:
                entry = obstacles.entry_of(scope, server, failures.get(key))
            except Unmovable as reason:
                stays[key] = Stay(server, str(reason))
                continue
            wraps.append(Wrap(key, server, entry))
            marks = ["--shared"] * (is_shared(server.native) or native.get("shared") is True)
            new = wrapped(client, server.name, native, [*options, *marks])
            files[server.table.path] = files[server.table.path].amend(_keys(server), new)

    journal, notes, hook = Journal.load(client.name), [], None
    projects = [wrap.key[0] for wrap in wraps]
    configs = tuple(path for path in config_files(request.configs) if path.exists())
    if wraps and client.name == search_hook.CLIENT.name:
        # The user's hook serves every project, so that a window loads the model once.
        scope = user_scope(client, places) if None in journal.wrapped else scopes[0]
        start = [*program(), "hook", *(w for c in configs for w in ("--config", str(c)))]
        ranker = {"command": start[0], "args": [*start[1:], "--index", index], "env": environment}
        try:
            hook = _add_hook(request, scope, files, ranker, obstacles)
            projects.append(scope.project)
        except Unmovable as reason:
            notes.append(f"Claude Code's search keeps its own ranking, since {reason}.")
    if wraps and client.loading(places).defers == NEVER:
        notes.append(
            f"{client.loading(places).basis}. So it goes on sending every definition, which an "
            "install without --keep-names would save."
        )
    for file in files.changed():
        disk.require_writable(file.path)
        if disk.is_tracked(file.path):
            notes.append(f"git tracks {file.path}. It will hold this machine's paths.")
    journal = structs.replace(journal, wrapped=tuple(dict.fromkeys([*journal.wrapped, *projects])))
    change = StagedInstall(journal, (), files.changed(), (), tuple(notes))
    return KeepNamesPlan(tuple(wraps), stays, hook, index, configs, change)


def recommendation(request: InstallOptions) -> str:
    """What an install without `--keep-names` says of it; nothing where it would not help."""
    client = request.client
    if client.name not in CLIENT_NAMES or client.loading(request.places).defers == NEVER:
        return ""
    return (
        f"{client.title}'s own tool search is on, so we recommend `toolsearch install "
        f"{client.name} --keep-names`. With that, every rule and hook goes on matching."
    )


def refuse_if_wrapped(request: InstallOptions) -> None:
    """For an install without `--keep-names`, which would put wrappers behind the proxy."""
    files, name = Drafts(), request.client.name
    for scope in _chosen_scopes(request) if name in CLIENT_NAMES else ():
        if any(is_wrapped(server.native) for server in _servers(files, scope.tables)):
            raise ConfigError(
                f"{request.client.title} was installed with --keep-names. To take new servers, add "
                f"--keep-names. To change to the single proxy, run `toolsearch uninstall {name}` "
                "first."
            )


def stage_undo(client: Client, places: Places, scope: str | None) -> StagedUninstall | None:
    """Writes nothing. None where nothing is wrapped.

    The journal is needed only for the files' layout, and to find other projects than this one.
    """
    if client.name not in CLIENT_NAMES:
        return None
    journal, files, returned, notes = Journal.load(client.name), Drafts(), [], []
    by_scope: dict[str | None, Sequence[Path | None]] = {
        "user": [None],
        "project": places.repo_dirs,
        None: [None, *places.repo_dirs, *journal.wrapped],
    }
    chosen = list(dict.fromkeys(by_scope[scope]))
    with_files = {folder for backup in journal.backups for folder in backup.path.parents}
    for gone in [at for at in chosen if at and at in with_files and not at.exists()]:
        chosen.remove(gone)  # The project may be on a disk that is not mounted.
        notes.append(f"{gone} is not there, so it is left for later.")
    for project in chosen:
        where = project_scope(client, places, project) if project else user_scope(client, places)
        for server in _servers(files, where.tables, strict=project in journal.wrapped):
            file, native = files[server.table.path], unwrapped(server.native)
            if is_ranker(server.name, native):
                files[file.path] = file.drop(_keys(server))
            elif is_wrapped(server.native):
                files[file.path] = file.amend(_keys(server), native)
                returned.append(MovedServer(server.name, server.table, native, "", server.name, {}))
        if client.name == search_hook.CLIENT.name and (files.changed() or journal.wrapped):
            path = search_hook.settings_file(places, project)
            files[path] = search_hook.without_hook(files[path])
    left = tuple(project for project in journal.wrapped if project not in chosen)
    if not files.changed() and left == journal.wrapped and not notes:
        return None
    edited = tuple(in_original_layout(file, journal, _meaning) for file in files.changed())
    for file in edited:
        disk.require_writable(file.path)
    made = {backup.path for backup in journal.backups if backup.before is None}
    empty = frozenset(f.path for f in edited if f.path in made and not without_empty(f.data))
    journal = structs.replace(journal, wrapped=left)
    return StagedUninstall(journal, edited, (), empty, tuple(returned), tuple(notes))


class _Obstacles:
    """Decides whether an entry can be wrapped."""

    def __init__(self, request: InstallOptions, files: Drafts) -> None:
        client, places = request.client, request.places
        self._request, self._client = request, client
        self._rules = Rulebook(client, places, ())
        rules = client.rules_here(places)
        self.policies = [rule for rule in rules if rule.kind == "policy"]
        """Policies allow or deny servers by their commands, which a wrapper changes."""
        self._overlays = [g for g in rules if g.kind == "entry" and g.effect is Effect.HOLD]
        self._users = {s.name for s in _servers(files, client.user_tables(places))}
        is_claude = client.name == search_hook.CLIENT.name
        self._off = claude_files.switched_off(places) if is_claude else set()

    def entry_of(self, scope: Scope, server: ClientServer, failure: str | None) -> Table:
        """Raises `Unmovable`. One that is wrapped already stays so, whether or not it starts."""
        client, name, native = self._client, server.name, unwrapped(server.native)
        if value_at(native, "url") is not None:
            raise Unmovable("it is remote, so there is no process to save")
        if server.is_proxy and not is_wrapped(server.native):
            raise Unmovable("it is a toolsearch proxy itself")
        entry = server_entry(client, native)
        if entry.get("disabled") or name in self._off:
            raise Unmovable("it is switched off")
        self.require_untracked(server.table.path)
        if is_wrapped(server.native):
            return entry
        for policy in self.policies:
            raise Unmovable(f"the {policy} goes by its command")
        for key in native.keys() & _RUNS_ELSEWHERE:
            raise Unmovable(f'with "{key}", it may run on another machine')
        for path in self._merged_files(scope, name):
            raise Unmovable(f"{path} has an entry that {client.title} merges with it")
        if failure and name not in self._request.forced:
            raise Unmovable(
                f"it was not seen to work: {failure}. To wrap it anyway, add "
                f"--force {shell_words(name)}"
            )
        return entry

    def require_untracked(self, path: Path) -> None:
        if not self._request.tracked and disk.is_tracked(path):
            raise Unmovable(f"git tracks {path}. To rewrite it, add --tracked")

    def _merged_files(self, scope: Scope, name: str) -> Iterator[Path]:
        """Such an entry may set `args` alone, which would then go to the wrapper's command."""
        subject = ServerInClient(name, self._client.tool_name)
        yield from (rule.source for rule in self._overlays if subject.could_apply(rule))
        own = {table.path for table in scope.tables}
        yield from (path for path in self._rules.project_files_naming(name) if path not in own)
        if self._client.merges_entries and scope.project and name in self._users:
            yield self._client.user_tables(self._request.places)[-1].path


def _add_hook(
    request: InstallOptions, scope: Scope, files: Drafts, ranker: Table, obstacles: _Obstacles
) -> Path:
    table, path = scope.tables[-1], search_hook.settings_file(request.places, scope.project)
    for policy in obstacles.policies:
        raise Unmovable(f"the {policy} may shut out our ranker")
    for file in (table.path, path):
        obstacles.require_untracked(file)
    existing = files[table.path].table(table.keys).get(RANKER)
    if existing is not None and not is_ranker(RANKER, existing):
        raise Unmovable(f'{table.path} has another server called "{RANKER}"')
    native = without_empty((existing or {}) | request.client.render(ranker, {}))
    files[table.path] = files[table.path].put((*table.keys, RANKER), native)
    files[path] = search_hook.with_hook(files[path])
    return path


def _chosen_scopes(request: InstallOptions) -> list[Scope]:
    client, places = request.client, request.places
    scopes = [user_scope(client, places)] if request.scope != "project" else []
    return scopes + ([nearest_scope(client, places)] if request.scope != "user" else [])


def _servers(
    files: Drafts, tables: Sequence[ServerTable], *, strict: bool = True
) -> list[ClientServer]:
    """Without `strict`, a file that cannot be read has none."""
    found = []
    for table in tables:
        try:
            natives = files[table.path].table(table.keys)
        except ConfigError:
            if strict:
                raise
            continue
        found += [ClientServer(n, table, v) for n, v in natives.items() if isinstance(v, dict)]
    return found


def _index_in_use(found: Collection[Sequence[ClientServer]]) -> str | None:
    for args in (s.native["args"] for servers in found for s in servers if is_wrapped(s.native)):
        if "--index" in args[: args.index("--")]:
            return str(args[args.index("--index") + 1])
    return None


def _keys(server: ClientServer) -> tuple[str, ...]:
    return (*server.table.keys, server.name)


def _meaning(data: Any) -> Any:
    """For comparing: an empty list of arguments or of hooks says the same as none."""
    if not isinstance(data, dict):
        return data
    return without_empty({key: _meaning(value) for key, value in data.items() if value != []})
