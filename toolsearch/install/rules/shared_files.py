"""Clients that read another client's file, and what they would lose if `install` changed it.

Each file has one owner, and only the owner's `install` edits it.
"""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from toolsearch.config.edit.document import Table
from toolsearch.errors import ToolsearchError
from toolsearch.install.client_files import Places, list_at, pairs_at, read_settings, value_at
from toolsearch.install.client_rules import ClientRule, Effect, ServerInClient
from toolsearch.install.clients import CLIENTS
from toolsearch.install.clients.base import PROXY, Client
from toolsearch.install.dialect import Unmovable
from toolsearch.install.journal import Journal
from toolsearch.install.scopes import ClientServer, readable_servers, servers_in

NO_LONGER_HIDDEN = "the entry in {} restricts it in this project, and would no longer hide it"
_LIMITS = ("disabled", "allowTools", "denyTools")
_SHARED = (
    # The owner; its file in a project, or None for the user's; the others that read it.
    ("claude-code", ".mcp.json", ("copilot", "qwen", "vscode", "windsurf")),
    ("claude-code", None, ("windsurf",)),
    ("copilot", None, ("vscode",)),
    ("cursor", None, ("windsurf",)),
    ("cursor", ".cursor/mcp.json", ("windsurf",)),
    ("zed", None, ("windsurf",)),
    ("zed", ".zed/settings.json", ("windsurf",)),
)


def other_readers(path: Path, places: Places) -> list[Client]:
    """The clients on this machine that read the servers of that file, besides its owner."""
    for owner, file, readers in _SHARED:
        if path.match(file) if file else _is_users(CLIENTS[owner], path, places):
            return [CLIENTS[name] for name in readers if _reads(name, owner, places)]
    return []


def holds_for_others(
    owner: Client, places: Places, found: ClientServer, tools: Sequence[str] | None
) -> list[str]:
    """Why a server should stay, where moving it would rewrite a file that others read."""
    holds, path = [], found.table.path
    for reader in other_readers(path, places):
        try:
            losses = [*_losses(reader, owner, places, found, tools)]
            if not _is_users(owner, path, places):
                losses += _losses_to_a_project_proxy(reader, owner, places)
        except (ToolsearchError, OSError) as problem:
            losses = [f"its rules cannot be read: {str(problem).rstrip('.')}"]
        holds += [f"{reader.title} reads this file too, and {loss}" for loss in losses[:1]]
    if found.table in owner.user_tables(places):
        holds += [
            f"in this project, {other.title}'s proxy in {file} would hide {owner.title}'s"
            for other, file, reader in _borrowed_proxies(places)
            if reader is owner and not _is_users(other, file, places)
        ]
        holds += [
            NO_LONGER_HIDDEN.format(file)
            for file in _project_files_read_by(owner, places)
            if is_restricted(owner, _entry_in(file, found.name))
        ]
    return holds


def lost_rules(places: Places) -> list[str]:
    """What clients have lost to a proxy in another's file, by `--force` or by a later change."""
    lines = []
    for owner, path, reader in _borrowed_proxies(places):
        with contextlib.suppress(ToolsearchError, OSError):
            if not _is_users(owner, path, places) and _has_proxy(reader, places):
                lines.append(
                    f"In this project, {reader.title} gets {owner.title}'s proxy from {path}, in "
                    "place of its own servers and their limits. To end that, run `toolsearch "
                    f"uninstall {owner.name} --scope project`."
                )
            scopes = Journal.load(owner.name).scopes
            here = (scope for scope in scopes if scope.project in (None, *places.repo_dirs))
            lines += [
                f"{reader.title} gets {server.name} through the proxy in {path}, where its {rule} "
                "does not match. Restrict that server in the config too."
                for scope in here
                if scope.project is None or not _is_users(owner, path, places)
                for server in scope.servers
                for rule in _rules_on(reader, places, server.name, ())
            ]
    return list(dict.fromkeys(lines))


def is_restricted(client: Client, native: object) -> bool:
    """Whether the entry switches its server off, or limits its tools."""
    return _restricts(_entry(client, native))


def _is_users(client: Client, path: Path, places: Places) -> bool:
    return any(table.path == path for table in client.user_tables(places))


def _reads(reader: str, owner: str, places: Places) -> bool:
    if reader != "windsurf":
        return os.path.exists(CLIENTS[reader].user_tables(places)[-1].path.parent)
    # Windsurf imports only since it became Devin, and can be told not to.
    [path] = places.find("${CONFIG}/devin/config.json")
    with contextlib.suppress(ToolsearchError):
        if value_at(read_settings(path), "read_config_from", owner.removesuffix("-code")) is False:
            return False
    return os.path.exists(path.parent)


def _project_files_read_by(reader: Client, places: Places) -> list[Path]:
    return [
        folder / file
        for owner, file, readers in _SHARED
        if file and reader.name in readers and _reads(reader.name, owner, places)
        for folder in places.repo_dirs
    ]


def _entry_in(path: Path, name: str) -> object:
    """A client skips another's file if that cannot be parsed."""
    with contextlib.suppress(ToolsearchError):
        return value_at(read_settings(path), "mcpServers", name)
    return None


def _borrowed_proxies(places: Places) -> Iterator[tuple[Client, Path, Client]]:
    """Each proxy here that another client starts too: its owner, its file, and that client."""
    for owner in dict.fromkeys(CLIENTS[name] for name, _, _ in _SHARED):
        for found in readable_servers(owner, places)[0]:
            for reader in other_readers(found.table.path, places) if found.name == PROXY else ():
                yield owner, found.table.path, reader


def _losses(
    reader: Client, owner: Client, places: Places, found: ClientServer, tools: Sequence[str] | None
) -> Iterator[str]:
    for rule in _rules_on(reader, places, found.name, tools):
        yield f"its {rule} would not match behind the proxy"
    if "disabled" in owner.dropped and _entry(reader, found.native).get("disabled"):
        yield 'honours its "disabled", which would be left out'
    if found.name in _restricted_entries(reader, places):
        yield "would get it without the limits of its own entry of that name"


def _losses_to_a_project_proxy(reader: Client, owner: Client, places: Places) -> Iterator[str]:
    """A project's proxy has the user's servers too, and takes the place of the reader's own."""
    if _has_proxy(reader, places):
        yield "a proxy in it would hide that client's own"
    installed = Journal.load(owner.name).scope(None)
    names = [server.name for server in servers_in(owner.user_tables(places))]
    names += [server.name for server in installed.servers] if installed else []
    restricted = _restricted_entries(reader, places)
    for name in names:
        if name != PROXY and (name in restricted or _rules_on(reader, places, name, ())):
            yield f"would get {owner.title}'s {name} without its own limits on that server"


def _has_proxy(client: Client, places: Places) -> bool:
    return any(server.name == PROXY for server in servers_in(client.user_tables(places)))


def _rules_on(
    reader: Client, places: Places, name: str, tools: Sequence[str] | None
) -> list[ClientRule]:
    """A rule that covers all of the proxy's tools as well goes on working, and is left out."""
    server, proxy = (ServerInClient(n, reader.tool_name, tools) for n in (name, PROXY))
    rules = [*reader.user_rules(places, [name])]
    for folder in places.repo_dirs:
        rules += reader.project_rules(places, folder, [name])
    return [
        rule
        for rule in rules
        if rule.effect is not Effect.GRANT and server.applies(rule)
        if not proxy.is_covered(rule, "any__other")
    ]


def _restricted_entries(reader: Client, places: Places) -> list[str]:
    """The reader's own entries with a limit, also those that are behind its proxy."""
    entries = [(s.name, _entry(reader, s.native)) for s in readable_servers(reader, places)[0]]
    entries += [(s.name, s.entry) for i in Journal.load(reader.name).scopes for s in i.servers]
    return [name for name, entry in entries if _restricts(entry)]


def _restricts(entry: Table) -> bool:
    return bool(entry.get("disabled") or "allowTools" in entry or list_at(entry, "denyTools"))


def _entry(client: Client, native: object) -> Table:
    """Of an entry that could not move, only its limits."""
    keys = [key for key, meaning in client.fields.items() if meaning in _LIMITS]
    limits = {key: value for key, value in pairs_at(native) if key in keys}
    for attempt in (native, {"command": "any", **limits}):
        with contextlib.suppress(Unmovable):
            return client.translate(attempt).entry
    return {}
