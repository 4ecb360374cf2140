"""Finds the set-up of one folder, from the journals of `install` and the clients' own files.

It only reads. A project's files may be a stranger's, so they never say which config is read, and a
wrapped server in one counts only in the form in which `install` or `add` wrote it.
"""

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from toolsearch.config.edit.document import Document, Table
from toolsearch.config.edit.entries import config_files, entries
from toolsearch.config.extends import with_base
from toolsearch.config.setup import NO_CLIENT, Connection, Placement, Setup, Source
from toolsearch.config.tool_filters import FILTER_KEYS
from toolsearch.errors import ToolsearchError
from toolsearch.install.client_files import Places, list_at, pairs_at, value_at
from toolsearch.install.client_rules import ClientRule, ServerInClient
from toolsearch.install.clients import CLIENTS, claude_files
from toolsearch.install.clients.base import PROXY, Client
from toolsearch.install.clients.claude_code import ClaudeCode
from toolsearch.install.dialect import Unmovable
from toolsearch.install.journal import InstalledScope, Journal
from toolsearch.install.proxy_config import serves
from toolsearch.install.registration import index_place, split_options
from toolsearch.install.rules.rulebook import migrate_rules
from toolsearch.install.rules.shared_files import other_readers
from toolsearch.install.scopes import (
    ClientServer,
    command_words,
    direct_names,
    project_scope,
    proxy_arguments,
    servers_in,
    user_scope,
)
from toolsearch.install.wrapping import is_shared, is_wrapped, server_entry, unshared, unwrapped

_LAUNCH = ("command", "args", "env", "envFile", "cwd", "url", "httpUrl", "serverUrl", "headers")


@dataclass(frozen=True)
class Discovery:
    """Call it for the set-up of `folder`."""

    folder: Path
    named: tuple[Path, ...] | None = None
    """The files of `--config`. They take the place of all that the clients would read."""
    client: str | None = None
    """Only what this client gets."""

    def __call__(self) -> Setup:
        places = Places.here(self.folder)
        found = [
            _ClientHere(client, places)
            for client in CLIENTS.values()
            if self.client == client.name or self.client not in CLIENTS
        ]
        configs = self._configs(found)
        tables = {source.path: _entries_of(source.path) for source in configs}
        wrapped = [source for here in found for source in here.wrappers if self.named is None]
        sources = _in_order([*configs, *wrapped], tables, self.client)
        servers = [*_proxied(configs, tables, found)]
        servers += [s for here in found for s in here.servers if s.kind == "outside" or wrapped]
        project = next((source.project for source in reversed(sources) if source.project), None)
        index_is_given = self.named is not None or os.environ.get("TOOLSEARCH_INDEX")
        return Setup(
            tuple(sources),
            None if index_is_given else _index(found, configs),
            project,
            tuple(servers),
            tuple(filter(None, (here.connection() for here in found))),
            _ambiguous(sources, tables),
            tuple(dict.fromkeys(notice for here in found for notice in here.notices)),
            self,
        )

    def _configs(self, found: Sequence["_ClientHere"]) -> list[Source]:
        readers: dict[Path, list[_ClientHere]] = {}
        for here in found:
            for path in here.configs:
                readers.setdefault(path, []).append(here)
        paths = () if self.named == () else config_files(self.named or ())
        if self.named is None:
            # Whoever sets the variable means that file, and not an install that has another.
            pinned = os.environ.get("TOOLSEARCH_CONFIG")
            chains = [here.configs for here in found if not pinned or paths[0] in here.configs]
            read = [path for chain in chains for path in chain]
            has_its_own = self.client and (read or any(here.wrappers for here in found))
            unread = [] if paths[0] in read or has_its_own else paths
            paths = tuple(path for path in dict.fromkeys([*unread, *read]) if os.path.exists(path))
        sources = []
        for path in paths:
            own = readers.get(path, [])
            project = next((h.project for h in own if path == h.configs[-1]), None)
            variables = {key: value for here in own for key, value in here.variables.items()}
            source = Source(path, project, tuple(h.client.name for h in own), None, variables)
            sources.append(Source(path, clients=source.clients) if self.named else source)
        return sources


def project_folders(places: Places) -> list[Path]:
    """The folders whose project this may be, nearest first. With no repository, all below home."""
    if os.path.lexists(places.repo_dirs[-1] / ".git"):
        return places.repo_dirs
    above = list(places.folder.parents)
    return [places.folder, *(above[: above.index(places.home)] if places.home in above else above)]


@dataclass
class _ClientHere:
    """What one client starts in the folder."""

    client: Client
    places: Places
    notices: list[str] = field(default_factory=list)
    servers: list[Placement] = field(default_factory=list)
    """Those that are wrapped or outside."""
    wrappers: list[Source] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._journal, self._folders = Journal(self.client.name), project_folders(self.places)
        with self._noting():
            self._journal = Journal.load(self.client.name, self.places.folder)
        self._natives = {server.name: (project, server) for project, server in self._read()}
        scopes = (self._journal.scope(project) for project in (*self._folders, None))
        self._installed = next(filter(None, scopes), None) or self._registered_by_hand()
        self.configs = self._installed.configs if self._installed else ()
        self.project = self._installed.project if self._installed else None
        self.index = self._installed.index if self._installed else None
        if self._natives:
            with self._noting():
                self.variables = self.client.added_variables(self.places)
        direct = direct_names([server for _, server in self._natives.values()])
        for project, server in self._natives.values():
            if is_wrapped(server.native):
                self._take_wrapped(project, server)
            elif server.name in direct:
                self.servers.append(self._placement(project, server))

    def connection(self) -> Connection | None:
        scopes = {None, *self._folders}
        wraps, problem = bool(self.wrappers or scopes.intersection(self._journal.wrapped)), ""
        if not (self._installed or wraps):
            return None
        ours = [s.native for _, s in self._natives.values() if s.is_proxy]
        for program in (words[0] for words in map(command_words, ours) if words):
            if os.path.isabs(program) and not shutil.which(program):
                problem = f"it starts {program}, which is gone"
        for path in (path for path in self.configs if not os.path.exists(path)):
            problem = f"its proxy reads {path}, which is gone"
        if self._installed and all(proxy_arguments(native) is None for native in ours):
            problem = "" if self.notices else "its entry for the proxy is gone"
        again = f"toolsearch install {self.client.name}" + " --keep-names" * wraps
        problem = problem and f"{problem}. Run `{again}`."
        return Connection(self.client.name, self.client.title, bool(self.configs), wraps, problem)

    @cached_property
    def _rules(self) -> list[ClientRule]:
        return self.client.rules_here(self.places)

    @cached_property
    def _switched_off(self) -> set[str]:
        return claude_files.switched_off(self.places)

    @contextlib.contextmanager
    def _noting(self) -> Iterator[None]:
        """One client's broken file must not hide the servers of the others."""
        try:
            yield
        except (ToolsearchError, OSError) as problem:
            self.notices.append(str(problem))

    def _read(self) -> Iterator[tuple[Path | None, ClientServer]]:
        client, places = self.client, self.places
        with self._noting():
            projects = [project_scope(client, places, at) for at in reversed(self._folders)]
            for scope in (user_scope(client, places), *projects):
                for table in scope.tables:
                    with self._noting():
                        for server in servers_in([table]):
                            if not self._journal.following(table, server.name):
                                yield scope.project, server

    def _registered_by_hand(self) -> InstalledScope | None:
        """As after `install --print`, and only in the user's own file."""
        project, server = self._natives.get(PROXY, (None, None))
        if project or server is None or proxy_arguments(server.native) is None:
            return None
        given = split_options(server.native)[0]
        paths = [Path(os.path.expanduser(path)) for path in given["--config"]]
        if not all(path.is_absolute() for path in paths):
            return None
        index = next((place for place in given["--index"] if os.path.isabs(place)), None)
        return InstalledScope(None, tuple(paths) or config_files(()), index_place(index))

    def _placement(self, project: Path | None, server: ClientServer, note: str = "") -> Placement:
        path = server.table.path
        also = tuple(reader.name for reader in other_readers(path, self.places))
        return Placement(server.name, "outside", path, project, (self.client.name,), also, note)

    @cached_property
    def borrowers(self) -> tuple[str, ...]:
        """The other clients that start this one's proxy, since they read its file."""
        _, proxy = self._natives.get(PROXY, (None, None))
        return self._placement(None, proxy).also if proxy else ()

    def _take_wrapped(self, project: Path | None, server: ClientServer) -> None:
        client, name, path = self.client, server.name, server.table.path
        try:
            if project and not self._was_installed(project, server):
                raise Unmovable(
                    "it is not as you installed it. If you trust it, run `toolsearch uninstall "
                    f"{client.name} --scope project`, and install with --keep-names again"
                )
            entry = server_entry(client, unwrapped(server.native))
            entry |= {"shared": True} if is_shared(server.native) else {}
            # The client's deny and ask rules go on holding for a call from the shell.
            subject = ServerInClient(name, client.tool_name)
            entry = migrate_rules(client, subject, entry, self._rules).entry
            off_list = None
            if is_claude := isinstance(client, ClaudeCode):
                entry["disabled"] = name in self._switched_off
                off_list = _claude_off_list(self.places, name)
        except (Unmovable, ToolsearchError, OSError) as reason:
            note = f"No command starts {name} of {path}: {str(reason).rstrip('.')}."
            self.servers.append(self._placement(project, server, note))
            return
        keys, clients = (*server.table.keys, name), (client.name,)
        placement = self._placement(project, server)
        self.servers.append(
            replace(placement, kind="wrapped", keys=keys, off_list=off_list, can_pin=is_claude)
        )
        options = list(map(str, server.native["args"][: server.native["args"].index("--")]))
        self.wrappers.append(Source(path, project, clients, {name: entry}, self.variables))
        if "--index" in options[:-1]:
            self.index = self.index or options[options.index("--index") + 1]

    def _was_installed(self, project: Path, server: ClientServer) -> bool:
        """Whether the user's own file has it, or else the backups show that we wrapped it.

        An entry that merely stood in a file when we edited that file does not count.
        """
        path = server.table.path
        if any(table.path == path for table in self.client.user_tables(self.places)):
            return True
        edits = []
        for backup in self._journal.backups if project in self._journal.wrapped else ():
            with contextlib.suppress(ToolsearchError, OSError):
                if backup.path == path:
                    edits.append([self._in_copy(c, server) for c in (backup.before, backup.after)])
        now = server.native
        we_wrapped_it = any(
            self._same(unwrapped(after), unwrapped(now))
            for before, after in edits
            if is_wrapped(after) and not is_wrapped(before)
        )
        # The wrapper's own arguments count too, since they name the index.
        return we_wrapped_it and any(self._same(unshared(a), unshared(now)) for _, a in edits)

    def _in_copy(self, name: str | None, server: ClientServer) -> Any:
        copy = Document(server.table.path, None, "", {}).with_text(self._journal.copy(name))
        return copy.table(server.table.keys).get(server.name)

    def _same(self, native: Any, other: Any) -> bool:
        try:
            first, second = (_launch_of(self.client.translate(n).entry) for n in (native, other))
        except Unmovable:
            return False
        return first == second


def _claude_off_list(places: Places, name: str) -> tuple[Path, tuple[str, ...]]:
    """Claude Code switches a server off for one project at a time."""
    lists = [("projects", folder.as_posix(), "disabledMcpServers") for folder in places.repo_dirs]
    state = claude_files.state(places)
    holding = (keys for keys in lists if name in list_at(state, *keys))
    return claude_files.state_file(places), next(holding, lists[-1])


def _launch_of(entry: Any) -> list[Any]:
    return [value_at(entry, key) or None for key in _LAUNCH]


def _in_a_project(source: Source) -> bool:
    return source.project is not None


def _entries_of(path: Path) -> Table:
    """Empty for a file that cannot be read. Loading the config says what is wrong with it."""
    try:
        return entries(Document.read(path))
    except ToolsearchError:
        return {}


def _in_order(
    sources: Sequence[Source], tables: dict[Path, Table], client: str | None
) -> list[Source]:
    """The user's before the project's. At each level, a config's entry wins over a wrapped one.

    But an entry gives way if it is not for `client`, or `uninstall` has kept it for no client.
    """
    used = {
        name
        for table in tables.values()
        for name, entry in table.items()
        if (serves(entry, client) if client else value_at(entry, "clients") != [])
    }

    def rank(source: Source) -> tuple[bool, int]:
        kind = 1 if source.wrapped is None else 0 if used & source.wrapped.keys() else 2
        return _in_a_project(source), kind

    return sorted(sources, key=rank)


def _proxied(
    configs: Sequence[Source], tables: dict[Path, Table], found: Sequence[_ClientHere]
) -> Iterator[Placement]:
    def holder(paths: Sequence[Path], name: str) -> Path | None:
        return next((path for path in reversed(paths) if name in tables.get(path, ())), None)

    for source in configs:
        for name, entry in tables[source.path].items():
            getting = [
                here
                for here in found
                if holder(here.configs, name) == source.path and serves(entry, here.client.name)
            ]
            clients = tuple(here.client.name for here in getting)
            also = tuple(dict.fromkeys(other for here in getting for other in here.borrowers))
            if clients or holder(list(tables), name) == source.path:
                yield Placement(name, "proxied", source.path, source.project, clients, also)


def _index(found: Sequence[_ClientHere], configs: Sequence[Source]) -> str | None:
    """Where clients differ, that of the first one that has a project here."""
    read = {client for source in configs for client in source.clients}
    using = [here for here in found if here.index and (here.client.name in read or here.wrappers)]
    return min(using, key=lambda here: not here.project).index if using else None


def _ambiguous(sources: Sequence[Source], tables: dict[Path, Table]) -> dict[str, tuple[str, ...]]:
    """The names whose winning entry cannot stand for the entry that another client has."""
    by_name: dict[str, list[tuple[Source, Any]]] = {}
    for source in sources:
        for name, entry in (source.wrapped or tables[source.path]).items():
            by_name.setdefault(name, []).append((source, entry))
    found = {}
    for name, (*others, (winner, won)) in by_name.items():
        getting = [client for client in winner.clients if serves(won, client)]
        in_force = {c: (s, entry) for s, entry in others for c in s.clients if serves(entry, c)}
        rivals = [
            client
            for client, (source, entry) in in_force.items()
            if client not in getting
            and _conflicts(entry, won, same_level=_in_a_project(source) == _in_a_project(winner))
        ]
        if rivals:
            found[name] = (*(getting or [NO_CLIENT]), *rivals)
    return found


def _conflicts(entry: Any, winner: Any, *, same_level: bool) -> bool:
    """A project's server may take the place of the user's, but never of a rule on that name."""
    entry, winner = _comparable(entry), _comparable(winner)
    if any(value_at(entry, key) not in (None, value_at(winner, key)) for key in FILTER_KEYS):
        return True
    if _launch_of(entry) != _launch_of(winner):
        return same_level
    return _is_off(entry) != _is_off(winner)


def _comparable(entry: Any) -> Any:
    """Without the variables that it only passes on, which each client has its own way to write."""
    if not isinstance(entry := with_base(entry), dict):
        return entry
    env = {
        name: value
        for name, value in pairs_at(entry, "env")
        if value not in (f"${{{name}}}", f"${{{name}:-}}", f"${{env:{name}}}")
    }
    return entry | {"env": env}


def _is_off(entry: Any) -> bool:
    return value_at(entry, "disabled") is True or value_at(entry, "enabled") is False
