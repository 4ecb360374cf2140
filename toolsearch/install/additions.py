"""Puts a new server where the clients will find it: into a config, or wrapped into their files."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from toolsearch.config.edit import disk
from toolsearch.config.edit.document import Document, Table
from toolsearch.config.edit.entries import check_form, config_files, entries, keys_of
from toolsearch.config.reader import is_remark
from toolsearch.config.setup import Setup
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.install.client_files import Places, value_at
from toolsearch.install.clients import CLIENTS
from toolsearch.install.clients.base import PROXY, Client
from toolsearch.install.dialect import Unmovable
from toolsearch.install.journal import Journal
from toolsearch.install.move import install
from toolsearch.install.move.install import StagedInstall
from toolsearch.install.move.plan import InstallOptions, make_plan
from toolsearch.install.proxy_config import normalized, possible_secrets
from toolsearch.install.registration import index_place, launch
from toolsearch.install.scopes import project_scope, servers_in, user_scope
from toolsearch.install.wrapping import wrapped

_HARMLESS_TO_LOSE = ("type", "shared", "description", "name", "autoApprove", "alwaysAllow")


@dataclass(frozen=True)
class Addition:
    """What the user asked `add` to do."""

    name: str
    entry: Table = field(repr=False)
    places: Places
    """For a project's server, its folder is the project's."""
    in_project: bool = False
    named: tuple[Path, ...] = ()
    index: str | None = None
    tracked: bool = False


@dataclass
class StagedAddition:
    """Every file that an addition will write, edited in memory."""

    configs: list[Document] = field(default_factory=list)
    in_clients: dict[str, StagedInstall] = field(default_factory=dict)
    """By client, for those whose own files change, and that need a restart."""

    @property
    def files(self) -> list[Document]:
        """Those that get the entry."""
        changes = self.in_clients.values()
        return [*self.configs, *(f for c in changes for f in (c.configs or c.client_files)[-1:])]


def stage(request: Addition, setup: Setup) -> StagedAddition:
    """Writes nothing. Raises for all that can be refused before the server is tried."""
    staged, places = StagedAddition(), request.places
    check_form(config_files(request.named)[-1], request.name, request.entry)
    paths = [*config_files(request.named)[-1:]] if request.named else []
    for connection in () if request.named else setup.connections:
        client = CLIENTS[connection.client]
        own = [
            source.path
            for source in setup.sources
            if source.wrapped is None and client.name in source.clients
            if bool(source.project) == request.in_project
        ]
        if own:
            paths.append(own[-1])
        elif request.in_project and not project_scope(client, places, places.folder).tables:
            continue
        elif connection.wraps:
            staged.in_clients[client.name] = _in_client(request, client)
        elif request.in_project:
            staged.in_clients[client.name] = _with_project_proxy(request, client)
    if not (paths or staged.in_clients):
        if request.in_project:
            raise ToolsearchError(
                "No client that uses toolsearch has settings for a project here. Run "
                "`toolsearch install CLIENT` first, or leave out --scope project."
            )
        paths += config_files(())
    staged.configs += [_with_entry(request, Document.read(path)) for path in dict.fromkeys(paths)]
    for file in staged.files:
        disk.require_writable(file.path)
        if not request.tracked and (possible_secrets(request.entry) or file not in staged.configs):
            disk.require_untracked(file.path)
    return staged


def apply(request: Addition, staged: StagedAddition) -> None:
    """Call it inside `edit_lock`, with an addition that was staged there."""
    for config in staged.configs:
        disk.save(config, private=True)  # Any argument or URL may be a secret.
    for change in staged.in_clients.values():
        for file in change.client_files if possible_secrets(request.entry) else ():
            if not change.configs and file.original is not None:
                disk.write(file.path, file.original, private=True)
        install.apply(change)


def _with_entry(request: Addition, config: Document) -> Document:
    if request.name in entries(config):
        raise _taken(request, config.path)
    return config.put(keys_of(config, request.name), request.entry)


def _taken(request: Addition, path: Path) -> ToolsearchError:
    return ToolsearchError(
        f'{path}: has a server "{request.name}" already. Choose another name, or remove it first.'
    )


def _in_client(request: Addition, client: Client) -> StagedInstall:
    """As `install --keep-names` would leave it: a command is wrapped, and a URL is not."""
    places, name = request.places, request.name
    project = places.folder if request.in_project else None
    scope = project_scope(client, places, project) if project else user_scope(client, places)
    for server in servers_in(scope.tables):
        if server.name == name:
            raise _taken(request, server.table.path)
    native = _native(request, client)
    if "command" in native:
        index = index_place(request.index)
        options = ["--index", index, *["--shared"] * bool(request.entry.get("shared"))]
        if state := launch(client.name, (), index).get("env", {}).get("TOOLSEARCH_STATE"):
            options += ["--state", state]
        native = wrapped(client, name, native, options)
    table, journal = scope.tables[-1], Journal.load(client.name)
    file = Document.read(table.path).put((*table.keys, name), native)
    journal = structs.replace(journal, wrapped=tuple(dict.fromkeys([*journal.wrapped, project])))
    return StagedInstall(journal, (), (file,), (), ())


def _native(request: Addition, client: Client) -> Table:
    entry = normalized(request.entry)
    entry = {("url" if key.endswith("Url") else key): value for key, value in entry.items()}
    try:
        native = client.render({"type": "http"} | entry if "url" in entry else entry, {})
        kept = client.translate(native).entry
        for key, value in entry.items():
            if value and key not in (*kept, *_HARMLESS_TO_LOSE) and not is_remark(key):
                raise Unmovable(f'it has no "{key}"')
    except Unmovable as reason:
        raise ConfigError(
            f"Nothing was added. With --keep-names the entry goes into {client.title}'s own file, "
            f"and {reason}."
        ) from None
    return native


def _with_project_proxy(request: Addition, client: Client) -> StagedInstall:
    """Registers a proxy for the project. Its other servers stay where they are, unstarted."""
    options = InstallOptions(client, request.places, "project", tracked=request.tracked)
    [outline] = make_plan(options, None).scopes
    staying = {(outline.scope.project, move.found.name): "unasked" for move in outline.moves}
    plan = make_plan(options, {}, staying)
    [part] = plan.scopes
    part = replace(part, config=_with_entry(request, part.config))
    # A proxy that defers the user's servers alone also does so with one more.
    user = {server.name: server.native for server in servers_in(client.user_tables(request.places))}
    waited_for = value_at(user, PROXY, "alwaysLoad") is True
    change = install.stage(replace(plan, scopes=(part,)), [part.scope.project] * waited_for)
    if not change.registrations:
        raise ToolsearchError(
            f"{client.title} cannot be given a proxy for this project, so nothing was added. "
            f"`toolsearch install {client.name} --scope project` says why."
        )
    return change
