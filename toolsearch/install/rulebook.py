"""All of one client's guards: the user's, this project's, and those of the projects it knows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from toolsearch.catalog.text import compact
from toolsearch.errors import ToolsearchError
from toolsearch.install.edit.document import Table
from toolsearch.install.guards import Effect, Guard, Subject
from toolsearch.install.known.base import Client
from toolsearch.install.places import Places
from toolsearch.install.scopes import Scope, project_scope, servers_in
from toolsearch.install.verdict import Verdict, blocker, describe, judge


class Rulebook:
    def __init__(self, client: Client, places: Places, servers: Sequence[str]) -> None:
        self._client = client
        self._user = list(client.user_guards(places, servers))
        self._here: list[Guard] = []
        self._elsewhere: list[Guard] = []
        self._listed: list[Guard] = []
        self._unread: list[str] = []
        self._project_servers: list[tuple[str, Path]] = []
        lineage = places.lineage
        for folder in dict.fromkeys([*lineage, *client.other_projects(places)]):
            try:
                guards = list(client.project_guards(places, folder, servers))
                sites = project_scope(client, places, folder).sites if client.merges_entries else ()
                self._project_servers += [(s.name, s.site.path) for s in servers_in(sites)]
            except (ToolsearchError, OSError) as problem:
                if folder in lineage:
                    raise
                self._unread.append(f"The rules of another project were not read: {problem}")
                continue
            # In the home folder, a project's settings are the user's own file.
            users = {guard.source for guard in self._user}
            guards = [guard for guard in guards if guard.source not in users]
            if folder in lineage:
                self._here += guards
            else:
                self._elsewhere += [guard for guard in guards if guard.effect is not Effect.GRANT]
        self.blocker = blocker(client, [*self._user, *self._here])

    def judge(self, scope: Scope, name: str, tools: Sequence[str] | None, entry: Table) -> Verdict:
        server = Subject(name, self._client.tool_name, tools)
        local = self._here
        if scope.project is None:
            local = [_from_a_project(guard, server) for guard in (*local, *self._elsewhere)]
        return judge(self._client, server, entry, [*self._user, *local])

    def list_later(self, verdict: Verdict) -> None:
        self._listed += verdict.listed

    def notes(self) -> list[str]:
        return [*describe(self._client, self._listed), *self._unread]

    def unenforced(self, scope: Scope, name: str, entry: Table, config: Path) -> Iterator[str]:
        """Guards on a server that is in our config already, which its entry does not carry."""
        verdict = self.judge(scope, name, (), entry)
        for hold in verdict.holds:
            yield f"{name} is behind the proxy already, though {hold}."
        for key, value in verdict.entry.items():
            if value != entry.get(key) and entry.get(key) is not True:
                yield (
                    f"{name} is behind the proxy already, and a rule of the client's does "
                    f'not reach it. In {config}, set its "{key}" to {compact(value)}.'
                )

    def project_files_naming(self, name: str) -> list[Path]:
        return [path for server, path in self._project_servers if server == name]


def _from_a_project(guard: Guard, server: Subject) -> Guard:
    """What is carried holds in every project: right for one tool, too much for a whole server."""
    whole = guard.effect is Effect.OFF or (
        guard.effect is Effect.DENY and "*" in server.globs(guard)
    )
    return replace(guard, effect=Effect.HOLD) if whole else guard
