"""Joins the servers' status to the set-up: what each client gets, and what that saves it."""

from dataclasses import dataclass
from pathlib import Path

from toolsearch.config.environment import PROCESS, Environment
from toolsearch.config.setup import Connection, Setup
from toolsearch.downstream.logs import log_path
from toolsearch.errors import ToolsearchError
from toolsearch.install.client_files import Places
from toolsearch.install.clients import CLIENTS
from toolsearch.install.costs import ToolSet, costs
from toolsearch.install.rules.routes import uncovered_routes
from toolsearch.install.rules.shared_files import lost_rules
from toolsearch.protocol.messages import Json
from toolsearch.proxy.status import Status, view_without
from toolsearch.sharing.link import host_status


@dataclass(frozen=True)
class Saving:
    """One client's tokens in every request, with its servers connected directly and as they are."""

    direct: int
    now: int
    basis: str


@dataclass(frozen=True)
class Overview:
    """All that `status` reports."""

    status: Status
    setup: Setup
    savings: dict[str, Saving]
    """By client, for those that get a server through the proxy."""
    uncovered: dict[str, list[str]]
    """By client, its rules on `call_tool` that another call tool would get past."""
    lost_rules: list[str]
    """Rules that do not match behind a proxy which their client takes from another's file."""
    host: Json | None
    """What the background host runs, if there is one."""

    @classmethod
    def of(
        cls, status: Status, setup: Setup, folder: Path, environment: Environment = PROCESS
    ) -> "Overview":
        found = {c.client: _saving(status, setup, c, folder) for c in setup.connections}
        savings = {client: saving for client, saving in found.items() if saving}
        lost, host = lost_rules(Places.here(folder)), host_status(str(environment.state_dir))
        return cls(status, setup, savings, uncovered_routes(folder), lost, host)

    def as_json(self, environment: Environment = PROCESS) -> Json:
        setup = self.setup
        return status_json(self.status, setup, environment) | {
            "outside": outside_by_client(setup),
            "uncoveredRoutes": self.uncovered,
            "host": self.host,
            "lostRules": self.lost_rules,
            "project": str(setup.project) if setup.project else None,
            "clients": [self._client_json(connection) for connection in setup.connections],
        }

    def _client_json(self, connection: Connection) -> Json:
        saving = self.savings.get(connection.client)
        return {
            "client": connection.client,
            "proxied": names_for(self.setup, connection.client, "proxied"),
            "wrapped": names_for(self.setup, connection.client, "wrapped"),
            "problem": connection.problem or None,
            "tokens": saving
            and {"direct": saving.direct, "now": saving.now, "basis": saving.basis},
        }


def names_for(setup: Setup, client: str, kind: str) -> list[str]:
    return [s.name for s in setup.servers if s.kind == kind and client in s.clients]


def outside_by_client(setup: Setup) -> dict[str, list[str]]:
    clients = dict.fromkeys(client for server in setup.outside for client in server.clients)
    return {client: names_for(setup, client, "outside") for client in clients}


def status_json(found: Status, setup: Setup, environment: Environment = PROCESS) -> Json:
    search = found.search
    return {
        "mode": str(found.view.settings.mode),
        "deferred": found.view.deferred,
        "reason": found.reason,
        "tools": found.tools,
        "upfrontTokens": round(found.upfront_tokens),
        "residentTokens": round(found.view.resident_tokens),
        "search": search
        and {
            "kind": "hybrid" if search.semantic else "lexical",
            "model": search.model,
            "problem": search.problem,
        },
        "servers": [
            {
                "name": server.name,
                "state": server.state,
                "tools": server.tools,
                "tokens": round(server.tokens),
                "alwaysLoaded": server.always_loaded,
                "asksToBeLoaded": list(server.asks_to_be_loaded),
                "held": list(server.held),
                "changed": list(server.changed),
                "error": server.error,
                "problems": list(server.problems),
                "log": str(log_path(server.name, environment)),
                "clients": setup.clients_of(server.name),
                "entries": [
                    {
                        "file": str(entry.file),
                        "scope": "project" if entry.project else "user",
                        "wrapped": entry.kind == "wrapped",
                    }
                    for entry in setup.placements(server.name)
                ],
            }
            for server in found.servers
        ],
        "notices": [*found.notices, *setup.notices],
    }


def _saving(status: Status, setup: Setup, connection: Connection, folder: Path) -> Saving | None:
    client, own = CLIENTS[connection.client], names_for(setup, connection.client, "proxied")
    if not own:
        return None
    try:
        loading = client.loading(Places.here(folder))
    except ToolsearchError:  # The set-up has a notice of that file.
        return None
    view = view_without(status.view, {s.name for s in setup.servers}.difference(own), client.name)
    direct = [ToolSet.direct(view, name) for name in own if name in view.servers]
    before, now = (
        round(costs(client, loading, servers, view.settings.context_window).resident)
        for servers in (direct, [ToolSet.proxy(view)])
    )
    return Saving(before, now, loading.basis)
