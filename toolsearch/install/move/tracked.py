"""Takes servers from a project file that git tracks, and leaves that file as it is.

Claude Code has private settings for a project, in the user's own file. There each such server is
switched off and the proxy is registered. The proxy's entry for the server `extends` the tracked
one, so it *follows* what the team writes there later.
"""

from pathlib import Path

from toolsearch.config.edit.document import Document, Table
from toolsearch.config.extends import EXTENDS, INHERITED, base_problem, reference_to
from toolsearch.install.client_files import Places, ServerTable, list_at
from toolsearch.install.clients import claude_files
from toolsearch.install.clients.base import PROXY, Client
from toolsearch.install.clients.claude_code import ClaudeCode
from toolsearch.install.dialect import Unmovable
from toolsearch.install.journal import MovedServer
from toolsearch.install.scopes import ClientServer, Scope, servers_in


def off_list(client: Client, places: Places, project: Path | None) -> ServerTable | None:
    """None where the client has no private settings for that folder.

    Claude Code keeps them by the root of the main checkout, for all its folders and worktrees.
    """
    if not (isinstance(client, ClaudeCode) and project and (project / ".git").is_dir()):
        return None
    keys = ("projects", project.as_posix(), claude_files.OFF_LIST)
    return ServerTable(claude_files.state_file(places), keys)


def switch_for(client: Client, places: Places, scope: Scope, found: ClientServer) -> ServerTable:
    """Raises `Unmovable` unless the proxy may run this server of a tracked file."""
    path, switch = found.table.path, off_list(client, places, scope.project)
    has_proxy = any(server.name == PROXY for server in servers_in([found.table]))
    if switch is None or switch.path == path or has_proxy:
        raise Unmovable(f"git tracks {path}. To rewrite it, add --tracked")
    if not claude_files.approves(places, path.parent, found.name):
        raise Unmovable(
            f"you have not approved it in {client.title}. Do that first, or rewrite {path.name} "
            "with --tracked"
        )
    return switch


def following_entry(found: ClientServer, entry: Table) -> Table:
    """The translated `entry`, with `extends` in place of all that the tracked file decides."""
    if entry.get("disabled"):
        raise Unmovable("it is switched off")
    for key in (key for key in INHERITED if key in entry and key != "type"):
        if entry[key] != found.native.get(key):
            raise Unmovable(
                f'the proxy would read its "{key}" otherwise. To move it, add --tracked'
            )
    own = {key: value for key, value in entry.items() if key not in INHERITED}
    return {EXTENDS: reference_to(found.table.path, found.name), **own}


def is_outdated(server: MovedServer) -> bool:
    """Whether the project has changed so that the proxy no longer starts the server."""
    return base_problem(server.entry.get(EXTENDS)) is not None


def switched(file: Document, switch: ServerTable, name: str, *, on: bool) -> Document:
    off = list_at(file.data, *switch.keys)
    if (name not in off) == on:
        return file
    return file.with_list(
        switch.keys, [other for other in off if other != name] + [name] * (not on)
    )
