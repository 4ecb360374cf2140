"""Claude Code's MCP servers, started and listed: its own, its plugins', and those behind us."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from toolsearch.audit.extensions import SERVER, Item
from toolsearch.config.edit.document import Document
from toolsearch.config.edit.entries import config_files, entries
from toolsearch.config.environment import PROCESS
from toolsearch.config.settings import Settings
from toolsearch.deferral.view import View
from toolsearch.errors import ConfigError
from toolsearch.history.advice import most_called
from toolsearch.install.client_files import Places, pairs_at
from toolsearch.install.client_rules import Effect, ServerInClient
from toolsearch.install.clients import CLIENTS, claude_files
from toolsearch.install.clients.base import PROXY, ToolLoading
from toolsearch.install.costs import Cost, ToolSet, costs
from toolsearch.install.dialect import Unmovable, each_string
from toolsearch.install.move.measure import Measurement, measure, recorded_usage
from toolsearch.install.registration import index_place, split_options
from toolsearch.install.rules.rulebook import migrate_rules
from toolsearch.install.scopes import nearest_scope, proxy_arguments, servers_in
from toolsearch.protocol.messages import Json

CLIENT = CLIENTS["claude-code"]
_NO_CONSENT = "a project's server: not started without your consent (--yes)"


@dataclass(frozen=True)
class AuditedServer:
    """A server in Claude Code's files, not yet started."""

    item: Item
    """The server's row before it is measured. A note there says why it is not loaded."""
    native: Any = field(repr=False)

    @property
    def needs_consent(self) -> bool:
        return self.item.scope == "project" and not self.item.note


def find_servers(places: Places) -> list[AuditedServer]:
    """From the lowest precedence to the highest."""
    scopes = {"user": CLIENT.user_tables(places), "project": nearest_scope(CLIENT, places).tables}
    servers = [*_from_plugins(places)]
    for scope, tables in scopes.items():
        servers += [
            AuditedServer(Item(SERVER, s.name, scope, s.table.path), s.native)
            for s in servers_in(tables)
        ]
    off = claude_files.switched_off(places)
    last = {server.item.name: server for server in servers}

    def noted(server: AuditedServer) -> AuditedServer:
        name = server.item.name
        note = "hidden by another of this name" * (last[name] is not server)
        return replace(
            server, item=replace(server.item, note="switched off" if name in off else note)
        )

    return list(map(noted, servers))


def server_items(
    servers: Sequence[AuditedServer],
    places: Places,
    consent: bool,
    files: Sequence[Path],
    index: str | None,
) -> tuple[list[Item], Json]:
    """`files` and `index` stand in for those that the proxy's registration names."""
    rows = [server.item for server in servers if server.item.note]
    wanted = [server for server in servers if not server.item.note]
    refused = [server for server in wanted if server.needs_consent and not consent]
    rows += [_unmeasured(server.item, _NO_CONSENT) for server in refused]
    wanted = [server for server in wanted if server not in refused]
    proxy = next((s for s in wanted if proxy_arguments(s.native) is not None), None)
    loaded, failed = _start([server for server in wanted if server is not proxy], places)
    rows += failed

    options = split_options(proxy and proxy.native)[0]
    place = index_place(index or next(iter(options["--index"]), None))
    loading, window, view = CLIENT.loading(places), Settings().context_window, None
    if proxy or files:
        files = config_files(files or [*map(Path, options["--config"])])
        item = proxy.item if proxy else Item(SERVER, PROXY, "user", files[-1])
        try:
            behind = measure(files, {}, place, CLIENT.name, "all")
        except ConfigError as problem:
            rows.append(_unmeasured(item, str(problem)))
        else:
            loaded.append((replace(item, note="the proxy, "), ToolSet.proxy(behind.view)))
            window = behind.view.settings.context_window
            rows += _behind(behind, item, files, loading)
            view = behind.view
    elif PROCESS.default_config.exists():
        # Claude Code does not use the proxy, but another client may have left a record of calls.
        view = measure([PROCESS.default_config], {}, place, None, "none").view
    found = costs(CLIENT, loading, [offer for _, offer in loaded], window)
    rows += [_measured(*pair, cost) for pair, cost in zip(loaded, found.servers, strict=True)]
    if found.shared:
        note = "Claude Code adds them for servers with resources"
        rows.append(
            Item(SERVER, "(resource tools)", "user", loaded[0][0].path, found.shared, 0, note)
        )
    return rows, _usage(view, place)


def _usage(view: View | None, index: str) -> Json:
    """What the proxy's counts of calls say. With no calls, nothing can be called unused."""
    usage = [row for row in recorded_usage(index) if row.server in view.servers] if view else []
    used = {row.server for row in usage}
    return {
        "calls": sum(row.calls for row in usage),
        "since": min((row.first_used for row in usage), default=None),
        "never_used": [name for name in view.servers if name not in used] if view and used else [],
        "worth_always_load": [
            {"server": tool.server, "tool": tool.name, "calls": calls, "tokens": tool.tokens}
            for tool, calls in (most_called(usage, view) if view else ())
        ],
    }


def _start(
    servers: Sequence[AuditedServer], places: Places
) -> tuple[list[tuple[Item, ToolSet]], list[Item]]:
    """The servers that could be listed, and the rest."""
    # Claude Code does not send a denied tool.
    denials = [rule for rule in CLIENT.rules_here(places) if rule.effect is Effect.DENY]
    translated, errors = {}, {}
    for server in servers:
        subject = ServerInClient(server.item.name, CLIENT.tool_name)
        try:
            entry = CLIENT.translate(server.native).entry
            translated[subject.name] = migrate_rules(CLIENT, subject, entry, denials).entry
        except Unmovable as reason:
            errors[server.item.name] = f"not measured: {reason}"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        found = measure((), translated, scratch, CLIENT.name, "all")
    errors |= found.errors
    rows = [server.item for server in servers]
    return (
        [(item, ToolSet.direct(found.view, item.name)) for item in rows if item.name not in errors],
        [_unmeasured(item, errors[item.name]) for item in rows if item.name in errors],
    )


def _behind(
    behind: Measurement, proxy: Item, files: Sequence[Path], loading: ToolLoading
) -> Iterator[Item]:
    """What is resident of these is in the proxy's row."""
    view = behind.view
    sources = {name: path for path in files for name in entries(Document.read(path))}
    for name in dict.fromkeys([*view.servers, *behind.errors]):
        path = sources.get(name, files[-1])
        # A project's proxy reads the user's config first, and its own last.
        item = Item(SERVER, name, proxy.scope if path == files[-1] else "user", path)
        if name in behind.errors:
            yield _unmeasured(item, f"behind the proxy: {behind.errors[name]}")
            continue
        offer = ToolSet.direct(view, name)
        [cost] = costs(CLIENT, loading, [offer], view.settings.context_window).servers
        later = [
            t for t in view.tools.values() if t.server == name and t.public not in view.upfront
        ]
        cost = replace(cost, resident=0, on_demand=sum(tool.tokens for tool in later))
        yield _measured(replace(item, note="behind the proxy, "), offer, cost)


def _from_plugins(places: Places) -> Iterator[AuditedServer]:
    for plugin in claude_files.enabled_plugins(places):
        data = claude_files.config_dir(places) / "plugins" / "data" / plugin.name
        given = {"PLUGIN_ROOT": plugin.root, "PLUGIN_DATA": data, "PROJECT_DIR": places.folder}
        variables = {f"CLAUDE_{key}": str(path) for key, path in given.items()}
        for path, table in plugin.configs("mcpServers", ".mcp.json"):
            for name, native in pairs_at(table):
                item = Item(SERVER, f"plugin:{plugin.name}:{name}", f"plugin {plugin.name}", path)
                filled = each_string(native, partial(_fill, variables))
                if isinstance(filled, dict) and "command" in filled:
                    filled["env"] = variables | dict(pairs_at(filled, "env"))
                yield AuditedServer(item, filled)


def _fill(variables: dict[str, str], text: str) -> str:
    for name, value in variables.items():
        text = text.replace(f"${{{name}}}", value)
    return text


def _unmeasured(item: Item, note: str) -> Item:
    return replace(item, resident=None, on_demand=None, note=note)


def _measured(item: Item, offer: ToolSet, cost: Cost) -> Item:
    count = len(offer.tools)
    return replace(item, note=f"{item.note}{count:,} tool{'s' * (count != 1)}", **asdict(cost))
