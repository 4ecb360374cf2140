"""`toolsearch audit`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import date
from pathlib import Path

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from toolsearch.audit.extensions import SURFACES, Item, file_items
from toolsearch.audit.servers import CLIENT, find_servers, server_items
from toolsearch.catalog.text import one_line
from toolsearch.cli.options import config_option, index_option, json_option
from toolsearch.cli.prompts import conclude, may_start, tell
from toolsearch.install.client_files import Places
from toolsearch.install.summary import launch_line
from toolsearch.protocol.messages import Json

_WIDTH_IN_A_PIPE = 200


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Start this project's servers without asking.")
@config_option
@index_option
@json_option
def audit_command(yes: bool, files: tuple[Path, ...], index: str | None, as_json: bool) -> None:
    """Show what each of Claude Code's extensions costs, and what is never used."""
    places = Places.here(Path.cwd())
    items = file_items(places)
    servers = find_servers(places)
    project_servers = [(s.item.name, launch_line(s.native)) for s in servers if s.needs_consent]
    consent = yes or not project_servers or may_start(project_servers)
    measured, usage = server_items(servers, places, consent, files, index)
    items = sorted(
        [*items, *measured], key=lambda i: (SURFACES.index(i.surface), -(i.resident or 0))
    )
    basis = CLIENT.loading(places).basis
    if not as_json:
        _print_table(items)
        tell([f"Tokens are UTF-8 bytes divided by 4. {basis}.", *_usage_lines(usage)], err=False)
        return
    by_surface = {name: _sums([i for i in items if i.surface == name]) for name in SURFACES}
    data = {"items": [*map(asdict, items)], "surfaces": by_surface, "total": _sums(items)}
    conclude([], True, {**data, "basis": basis, "usage": usage})


def _sums(items: Sequence[Item]) -> dict[str, float]:
    return {
        "resident": sum(item.resident or 0 for item in items),
        "on_demand": sum(item.on_demand or 0 for item in items),
    }


def _print_table(items: Sequence[Item]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for title in ("extension", "scope", "resident", "on demand", "note"):
        is_figure = title in ("resident", "on demand")
        table.add_column(title, justify="right" if is_figure else "left", overflow="fold")
    for surface in SURFACES:
        rows = [item for item in items if item.surface == surface]
        table.add_row(
            f"{surface} ({len(rows)})", "", *map(_figure, _sums(rows).values()), style="bold"
        )
        for item in rows:
            note = item.note
            if item.upfront is not None:
                note += f": {_figure(item.upfront)} upfront, {_figure(item.deferred)} deferred"
            cells = (f"  {one_line(item.name)}", one_line(item.scope), _figure(item.resident))
            # As `Text`, a name such as `[red]` is not taken for markup.
            table.add_row(*map(Text, (*cells, _figure(item.on_demand), one_line(note, 400))))
    table.add_row("total", "", *map(_figure, _sums(items).values()), style="bold")
    console = Console()
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_PIPE
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _figure(tokens: float | None) -> str:
    return "?" if tokens is None else f"{tokens:,.0f}"


def _usage_lines(usage: Json) -> Iterator[str]:
    if usage["since"] is None:
        yield "The proxy has recorded no calls yet, so it cannot tell what is never used."
        return
    since = date.fromtimestamp(usage["since"])
    yield f"The proxy has recorded {usage['calls']:,} calls since {since}."
    yield f"Never used: {', '.join(usage['never_used']) or 'none'}."
    for tool in usage["worth_always_load"]:
        yield (
            'Worth "alwaysLoad" on {server}: {tool}, called {calls:,} times, '
            "for {tokens:,.0f} tokens in every request."
        ).format_map(tool)
