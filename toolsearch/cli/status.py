"""`toolsearch status` and `index`: both look at every server, and report what they found."""

import sys
from functools import partial
from pathlib import Path

import click

from toolsearch.catalog.text import counted, one_line
from toolsearch.cli import options
from toolsearch.cli.common import config_of, say, say_json
from toolsearch.cli.progress import index_with_progress
from toolsearch.deferral.unmatched import suggestion
from toolsearch.downstream.logs import log_path
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.install.hints import hint_if_elsewhere
from toolsearch.install.rules.routes import uncovered_routes
from toolsearch.install.scopes import servers_outside
from toolsearch.protocol.messages import Json
from toolsearch.proxy.status import ServerReport, Status, collect_status

_QUICK_TO_EMBED = 50
_MAX_NAMED = 10


@click.command()
@click.argument("server", required=False)
@click.option("--saved", is_flag=True, help="Report from the index, and start no server.")
@options.config_option
@options.index_option
@options.mode_option
@options.profile_option
@options.client_option
@options.json_option
def status_command(
    server: str | None,
    saved: bool,
    files: tuple[Path, ...],
    index: str | None,
    mode: str | None,
    profile: str | None,
    client: str | None,
    as_json: bool,
) -> None:
    """Show each server's health, tools and tokens; the mode, and why.

    It starts every server, and names rules that match nothing and definitions that changed.
    With SERVER, only that one is started, and its tools are listed.
    """
    config = config_of(files, mode, client)
    start = "none" if saved else "all"
    look = partial(collect_status, config, index, start=start, profile=profile, client=client)
    if server is not None:
        known = [*config.servers, *config.problems, *config.disabled]
        if server not in known:
            hint = hint_if_elsewhere(server) or suggestion(server, known)
            raise ConfigError(f'There is no server "{server}". {hint}'.rstrip())
        _show_one(look(only=[server], embed=False), server, as_json)
        sys.exit(2 if server in config.problems else 0)
    found = look(on_embedded=_few)
    outside, uncovered = servers_outside(Path.cwd()), uncovered_routes(Path.cwd())
    if as_json:
        say_json(as_document(found) | {"outside": outside, "uncoveredRoutes": uncovered})
    else:
        _show(found)
        for name, servers in outside.items():
            if servers:
                listed = ", ".join(map(one_line, servers))
                say(f"Outside the proxy, in {name}: {listed}. See `toolsearch install {name}`.")
        for name, gaps in uncovered.items():
            for gap in gaps:
                say(f"{gap}. Run `toolsearch install {name}`.")
    sys.exit(2 if config.problems else 0)


def _few(done: int, total: int) -> None:
    """A report should not turn into a long job."""
    if total - done > _QUICK_TO_EMBED:
        raise ToolsearchError(
            f"{total - done:,} tools have no vector yet. `toolsearch index` or `serve` makes them."
        )


def _show_one(found: Status, name: str, as_json: bool) -> None:
    view, reports = found.view, [report for report in found.servers if report.name == name]
    if not reports:
        raise ConfigError(f'Server "{name}" is not in the profile "{view.profile.name}".')
    own = view.servers[name].tools if name in view.servers else ()
    tools = [{"name": t.public, "tokens": round(t.tokens), "state": view.state_of(t)} for t in own]
    if as_json:
        document = as_document(found)
        [row] = (row for row in document["servers"] if row["name"] == name)
        say_json(document | {"servers": [row | {"toolList": tools}]})
        return
    _show_table(reports)
    width = max((len(tool.public) for tool in own), default=0)
    for tool in tools:
        say(f"  {tool['name']:<{width}} {tool['tokens']:>7,}  {tool['state']}")
    for line in remarks(reports[0]):
        say(line)


def _show_table(servers: list[ServerReport]) -> None:
    rows = [("server", "state", "tools", "tokens", "always loaded")]
    rows += [
        (one_line(s.name), s.state, f"{s.tools:,}", f"{s.tokens:,.0f}", f"{s.always_loaded or ''}")
        for s in servers
    ]
    width = max(len(row[0]) for row in rows)
    for name, state, tools, tokens, pinned in rows:
        say(f"{name:<{width}}  {state:<8} {tools:>6} {tokens:>9}  {pinned}".rstrip())


def _show(found: Status) -> None:
    _show_table(found.servers)
    view = found.view
    loading = "deferred" if view.deferred else "upfront"
    say(f"\nMode {view.settings.mode}: {loading}, as {found.reason}.")
    say(f"Resident: {view.resident_tokens:,.0f} tokens. All tools: {found.upfront_tokens:,.0f}.")
    if found.search and found.search.semantic:
        say(f"Search: keywords and vectors of {found.search.model}.")
    elif found.search:
        say(f"Search: lexical, by keyword only. {found.search.problem}")
    if not found.servers:
        say("The config has no servers. See `toolsearch install` and `toolsearch add`.")
    if view.profile.read_only and not found.tools:
        say("The profile is read-only, and no tool is covered by a server's trustReadOnly.")
    for line in [*(line for server in found.servers for line in remarks(server)), *found.notices]:
        say(line)


def as_document(found: Status) -> Json:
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
                "asksToBeLoaded": server.asks_to_be_loaded,
                "held": server.held,
                "changed": server.changed,
                "error": server.error,
                "problems": server.problems,
                "log": str(log_path(server.name)),
            }
            for server in found.servers
        ],
        "notices": found.notices,
    }


def remarks(server: ServerReport) -> list[str]:
    name = one_line(server.name)
    lines = [server.error.replace("\n", "\n    ")] if server.error else []
    if server.state == "failed":
        lines.append(f"    Log: {log_path(server.name)}")
    lines += [f'Server "{name}": {problem}.' for problem in server.problems]
    if server.held:
        lines.append(
            f'Server "{name}": held as new or changed: {_some(server.held)}. '
            "See `toolsearch changes`."
        )
    if server.changed:
        lines.append(
            f'Server "{name}": changed since it was approved: {_some(server.changed)}. '
            "See `toolsearch changes`."
        )
    if server.asks_to_be_loaded:
        lines.append(
            f'Server "{name}" asks that these always be loaded: {_some(server.asks_to_be_loaded)}. '
            'To grant that, set "alwaysLoad": "requested".'
        )
    return lines


def _some(names: tuple[str, ...]) -> str:
    rest = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(map(one_line, names[:_MAX_NAMED])) + rest


@click.command()
@options.config_option
@options.index_option
@options.json_option
def index_command(files: tuple[Path, ...], index: str | None, as_json: bool) -> None:
    """List every server, embed what changed, and save it."""
    config = config_of(files)
    found = index_with_progress(config, index)
    assert found.search is not None
    lines = [line for server in found.servers for line in remarks(server)] + found.notices
    if found.search.problem:
        lines.append(f"Search is by keyword only. {found.search.problem}")
    for line in lines:
        say(line, err=True)
    if as_json:
        say_json(as_document(found) | {"embedded": found.search.embedded})
    else:
        listed = sum(server.state == "ok" for server in found.servers)
        found_what = f"{counted(found.tools, 'tool')} from {counted(listed, 'server')}"
        say(f"{found_what}; {found.search.embedded:,} embedded.")
    failed = found.search.problem or found.unsaved or any(s.error for s in found.servers)
    sys.exit(2 if config.problems else 1 if failed else 0)
