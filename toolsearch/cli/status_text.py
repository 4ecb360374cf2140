"""What `toolsearch status` prints: one screen, or with `--verbose` all that it knows."""

import math
from collections.abc import Iterator, Sequence

from toolsearch.catalog.text import counted, one_line
from toolsearch.cli.here import ambiguity
from toolsearch.config.environment import PROCESS
from toolsearch.config.setup import Connection, Setup
from toolsearch.downstream.logs import log_path
from toolsearch.index.embedders import DEFAULT_MODEL
from toolsearch.install.overview import Overview, names_for, outside_by_client
from toolsearch.protocol.messages import Json
from toolsearch.proxy.status import ServerReport, view_without

_MAX_ROWS, _MAX_FAILURES, _MAX_NOTES, _MAX_OUTPUT, _MAX_NAMED = 12, 4, 5, 2, 10
_WORKING = ("ok", "saved")


def screen(overview: Overview, index: str | None, *, verbose: bool, named: bool) -> Iterator[str]:
    """`named` says that the user gave `--config`, and so may mean it for no client."""
    found, setup = overview.status, overview.setup
    servers = found.servers
    shown = servers if verbose else _most_telling(servers)
    if servers:
        yield from table(shown, setup)
        if rest := len(servers) - len(shown):
            yield f"and {rest:,} more"
        yield ""
    yield _verdict(servers)
    yield from _savings(overview, verbose=verbose, named=named)
    yield from _host(overview.host or {}, verbose=verbose)
    if verbose:
        yield from _details(overview, index)

    failing = [server for server in servers if server.error]
    failures = failing if verbose else failing[:_MAX_FAILURES]
    notes = [*(line for server in servers for line in _notes(server)), *_setup_notes(overview)]
    kept = notes if verbose else notes[:_MAX_NOTES]
    lines = [line for server in failures for line in _failure(server, whole=verbose)]
    # What keeps a tool from the model, or lets a call past a rule, is never left out.
    lines += [*_warnings(overview), *kept, *outside_lines(setup)]
    if more := len(failing) - len(failures) + len(notes) - len(kept):
        lines.append(f"And {more:,} more: toolsearch status --verbose")
    yield from ["", *lines] if lines else []


def table(servers: Sequence[ServerReport], setup: Setup) -> Iterator[str]:
    """A column that would say nothing is left out."""
    columns = {
        "server": [one_line(server.name, 40) for server in servers],
        "state": [server.state for server in servers],
        "tools": [f"{server.tools:,}" for server in servers],
        "tokens": [f"{server.tokens:,.0f}" for server in servers],
        "always loaded": [f"{server.always_loaded or ''}" for server in servers],
        "scope": [_scope(setup, server.name) for server in servers],
        "clients": [_clients(setup, server.name) for server in servers],
    }
    cells = []
    for title, values in columns.items():
        if title in ("server", "state", "tools", "tokens") or set(values) - {"", "user", "none"}:
            width = max(map(len, [title, *values]))
            pad = str.rjust if title in ("tools", "tokens") else str.ljust
            cells.append([pad(text, width) for text in (title, *values)])
    return ("  ".join(row).rstrip() for row in zip(*cells, strict=True))


def remarks(server: ServerReport) -> list[str]:
    """All that there is to say of one server."""
    return [*_failure(server, whole=True), *_held(server), *_notes(server)]


def outside_lines(setup: Setup) -> Iterator[str]:
    wrapping = {connection.client for connection in setup.connections if connection.wraps}
    for client, names in outside_by_client(setup).items():
        step = f"toolsearch install {client}" + " --keep-names" * (client in wrapping)
        yield f"Outside the proxy, in {client}: {_some(names)}. See `{step}`."
    yield from (one_line(server.note, 500) for server in setup.outside if server.note)


def _most_telling(servers: Sequence[ServerReport]) -> list[ServerReport]:
    """Those that fail, then the costliest, in their own order."""
    chosen = set(sorted(servers, key=lambda s: (not s.error, -s.tokens))[:_MAX_ROWS])
    return [server for server in servers if server in chosen]


def _scope(setup: Setup, name: str) -> str:
    scopes = ("project" if entry.project else "user" for entry in setup.placements(name))
    return ", ".join(dict.fromkeys(scopes))


def _clients(setup: Setup, name: str) -> str:
    clients = [
        client + " (wrapped)" * (entry.kind == "wrapped")
        for entry in setup.placements(name)
        for client in dict.fromkeys([*entry.clients, *entry.also])
    ]
    return _some(clients, 3) if clients else "none"


def _verdict(servers: Sequence[ServerReport]) -> str:
    on = [server for server in servers if server.state != "disabled"]
    if not on:
        step = "`toolsearch enable SERVER`" if servers else "`toolsearch install` or `add`"
        return f"No server is switched on. See {step}."
    working = [server for server in on if server.state in _WORKING]
    tried = all(server.state not in ("saved", "unlisted") for server in on)
    tools = counted(sum(server.tools for server in working), "tool")
    state = "Working" if tried else "Working when last tried"
    return f"{state}: {len(working):,} of {counted(len(on), 'server')}, with {tools}."


def _savings(overview: Overview, *, verbose: bool, named: bool) -> Iterator[str]:
    found, setup = overview.status, overview.setup
    used = [c for c in setup.connections if not named or c.client in overview.savings]
    for connection in used:
        yield f"{connection.title}: {_for_client(overview, connection)}"
        if verbose and (saving := overview.savings.get(connection.client)):
            yield f"    {saving.basis}."
    only_wrapped = setup.wrapped - {s.name for s in setup.servers if s.kind == "proxied"}
    view = view_without(found.view, only_wrapped) if only_wrapped else found.view
    if view.servers:
        if not overview.savings:
            said = _tokens(round(view.upfront_tokens), round(view.resident_tokens))
            yield said[0].upper() + said[1:]
        loading = "deferred" if view.deferred else "upfront"
        yield f"Mode {view.settings.mode}: {loading}, as {view.reason}."
    if not (used or named):
        yield "No client uses toolsearch here yet. Next: toolsearch install"


def _for_client(overview: Overview, connection: Connection) -> str:
    if connection.problem:
        return f"gets none of them, since {connection.problem}"
    said = []
    if saving := overview.savings.get(connection.client):
        said.append(_tokens(saving.direct, saving.now))
    off = {server.name for server in overview.status.servers if server.state == "disabled"}
    if wrapped := len({*names_for(overview.setup, connection.client, "wrapped")} - off):
        start = "starts" if wrapped == 1 else "start"
        said.append(
            f"{counted(wrapped, 'wrapped server')} {start} on first use, not with every window. "
            "Tokens are as they were."
        )
    return " ".join(said) or "has toolsearch, and no server is switched on in it."


def _tokens(direct: int, now: int) -> str:
    saved = f"{math.floor(100 * (1 - now / direct))}%" if now < direct else "nothing yet"
    return f"the proxy saves {saved}. Tools take {now:,} tokens a request, in place of {direct:,}."


def _host(host: Json, *, verbose: bool) -> Iterator[str]:
    if host.get("silent"):
        yield "The background host does not answer, so each window does its own work."
    elif host and (host["models"] or host["servers"]):
        held = ["the search model"] * bool(host["models"])
        held += dict.fromkeys(server["name"] for server in host["servers"])
        yield f"The background host (process {host['pid']}) runs: {_some(held)}."
        for server in host["servers"] if verbose else ():
            windows = counted(server["windows"], "window")
            name, folder = one_line(server["name"]), one_line(server["folder"], 200)
            yield f"    {name}: process {server['pid']}, for {windows} in {folder}"


def _details(overview: Overview, index: str | None) -> Iterator[str]:
    found = overview.status
    resident = found.view.resident_tokens
    yield f"Resident: {resident:,.0f} tokens. All tools: {found.upfront_tokens:,.0f}."
    if found.search and found.search.semantic:
        embedding = found.view.settings.embedding
        model = embedding.model or ("the endpoint" if embedding.url else DEFAULT_MODEL)
        yield f"Search: keywords and vectors of {model.rstrip('/').rpartition('/')[2]}."
    for path in dict.fromkeys(source.path for source in overview.setup.sources):
        yield f"Servers from: {path}"
    place = index or PROCESS.default_index
    yield f"Index: {'a PostgreSQL database' if '://' in place else place}"


def _failure(server: ServerReport, *, whole: bool) -> Iterator[str]:
    if not server.error:
        return
    first, *output = server.error.split("\n")
    if not whole and len(output) > _MAX_OUTPUT + 1:
        output = [output[0], *output[-_MAX_OUTPUT:]]
    yield first + " That is from the last time it ran." * server.remembered
    yield from (f"    {line}" for line in output)
    if whole and server.state == "failed":
        yield f"    Log: {log_path(server.name)}"


def _warnings(overview: Overview) -> Iterator[str]:
    found = overview.status
    if found.search and not found.search.semantic:
        yield f"Search: lexical, by keyword only. {found.search.problem}"
    if found.view.profile.read_only and not found.tools:
        yield "The profile is read-only, and no tool is covered by a server's trustReadOnly."
    yield from (line for server in found.servers for line in _held(server))
    yield from (*found.notices, *overview.lost_rules)
    for client, gaps in overview.uncovered.items():
        yield from (f"{gap}. Run `toolsearch install {client}`." for gap in gaps)


def _setup_notes(overview: Overview) -> Iterator[str]:
    for name, clients in overview.setup.ambiguous.items():
        yield f'Server "{one_line(name)}": {ambiguity(clients)}'
    yield from (f"Not read: {notice}" for notice in overview.setup.notices)


def _held(server: ServerReport) -> Iterator[str]:
    if server.held:
        yield (
            f'Server "{one_line(server.name)}": held as new or changed: {_some(server.held)}. '
            "See `toolsearch changes`."
        )


def _notes(server: ServerReport) -> Iterator[str]:
    name = one_line(server.name)
    if server.changed:
        yield (
            f'Server "{name}": changed since it was approved: {_some(server.changed)}. '
            "See `toolsearch changes`."
        )
    yield from (f'Server "{name}": {problem}.' for problem in server.problems)
    if server.asks_to_be_loaded:
        yield (
            f'Server "{name}" asks that these always be loaded: {_some(server.asks_to_be_loaded)}. '
            'To grant that, set "alwaysLoad": "requested".'
        )


def _some(names: Sequence[str], most: int = _MAX_NAMED) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(one_line, names[:most])) + rest
