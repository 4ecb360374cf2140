"""`toolsearch bench`."""

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from toolsearch.cli import options
from toolsearch.cli.common import opened_record, say, say_json
from toolsearch.cli.here import config_here
from toolsearch.cli.progress import index_with_progress
from toolsearch.deferral.client_limits import limits_of
from toolsearch.deferral.view import View
from toolsearch.errors import ToolsearchError
from toolsearch.files import write_atomically
from toolsearch.history.events import Event
from toolsearch.history.tables import read_events
from toolsearch.install.client_files import Places
from toolsearch.install.clients import CLIENTS
from toolsearch.install.costs import ToolSet, costs, saving_in_words
from toolsearch.proxy.status import collect_status
from toolsearch.report.costs import Conversation, Prices
from toolsearch.report.html_output import as_page
from toolsearch.report.json_output import as_document
from toolsearch.report.queries import read_queries
from toolsearch.report.report import measure
from toolsearch.report.resident import ClientLoading, Resident, in_mode
from toolsearch.report.sections import as_lines

_MAX_STEPS, _MAX_TOKENS, _MAX_PRICE = 1000, 100_000_000, 1_000_000
_CACHE_READ_SHARE, _CACHE_WRITE_SHARE = 0.1, 1.25
_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _count(flag: str, default: int, least: int, most: int, about: str) -> _Decorator:
    kind, text = click.IntRange(least, most), f"{about} Default: {default:,}."
    return click.option(flag, type=kind, default=default, metavar="N", help=text)


def _price(flag: str, default: float | None, about: str) -> _Decorator:
    def check(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
        if value is not None and (math.isnan(value) or not 0 <= value <= _MAX_PRICE):
            raise click.BadParameter(f"{value:g} is not a price. Give a number such as 2.5.")
        return value

    return click.option(flag, type=float, default=default, callback=check, metavar="$", help=about)


@click.command()
@_count("--turns", Conversation.turns, 1, _MAX_STEPS, "Turns in the conversation.")
@_count("--tools-used", Conversation.tools_used, 0, _MAX_STEPS, "Different tools that it uses.")
@_count("--prompt-tokens", Conversation.prompt_tokens, 0, _MAX_TOKENS, "The client's own prompt.")
@_count("--turn-tokens", Conversation.turn_tokens, 0, _MAX_TOKENS, "What the user adds in a turn.")
@_price("--input-price", Prices.input, f"For a million input tokens. Default: {Prices.input}.")
@_price("--output-price", Prices.output, f"For a million output tokens. Default: {Prices.output}.")
@_price("--cache-read-price", None, f"Default: {_CACHE_READ_SHARE} times the input price.")
@_price("--cache-write-price", None, f"Default: {_CACHE_WRITE_SHARE} times the input price.")
@click.option(
    "--queries",
    "query_file",
    type=options.UserPath(path_type=Path),
    metavar="FILE",
    help='Report hit rates. A line is {"query": "...", "relevant": ["server__tool"]}.',
)
@click.option(
    "--html",
    "page",
    type=options.UserPath(path_type=Path, dir_okay=False, writable=True),
    metavar="FILE",
    help="Also write the report as one page with charts.",
)
@click.option("--recorded", is_flag=True, help="Also price the conversations in the record.")
@click.option("--client", metavar="NAME", help="Also compare with this client's own deferral.")
@options.config_option
@options.index_option
@options.profile_option
@options.json_option
def bench_command(
    turns: int,
    tools_used: int,
    prompt_tokens: int,
    turn_tokens: int,
    input_price: float,
    output_price: float,
    cache_read_price: float | None,
    cache_write_price: float | None,
    query_file: Path | None,
    page: Path | None,
    recorded: bool,
    client: str | None,
    files: tuple[Path, ...],
    index: str | None,
    profile: str | None,
    as_json: bool,
) -> None:
    """Compare deferred with upfront loading on your own servers. It calls none of their tools."""
    if page is not None and not page.parent.is_dir():
        raise click.BadParameter(f"there is no folder {page.parent}.", param_hint="--html")
    prices = Prices(
        input_price,
        output_price,
        _or_share(cache_read_price, input_price, _CACHE_READ_SHARE),
        _or_share(cache_write_price, input_price, _CACHE_WRITE_SHARE),
    )
    config, index = config_here(files, index, client=client)
    queries = read_queries(query_file) if query_file else []
    events = _model_events(index) if recorded else []

    found = collect_status(config, index, embed=False, profile=profile, client=client)
    notices = [server.error for server in found.servers if server.error] + found.notices
    if found.tools:
        search = index_with_progress(config, index, start="none").search
        if search and search.problem:
            notices.append(f"Search is by keyword only. {search.problem}")
    for notice in notices:
        say(notice, err=True)
    if not found.tools:
        say("toolsearch: there is no tool to measure. See `toolsearch status`.", err=True)
        sys.exit(2 if config.problems else 1)

    report = measure(
        config,
        index,
        found.view,
        Conversation(turns, tools_used, prompt_tokens, turn_tokens),
        prices,
        queries=queries,
        client=_loading(client, found.view) if client else None,
        notices=notices,
        events=events,
    )
    if as_json:
        say_json(as_document(report))
    else:
        say("\n".join(as_lines(report)))
    if page is not None:
        try:
            # The page is private, since it may quote the record's queries.
            write_atomically(page, as_page(report).encode(), private=True)
        except OSError as error:
            raise ToolsearchError(f"{page}: cannot be written: {error.strerror}.") from None
    sys.exit(2 if config.problems else 0)


def _model_events(index: str | None) -> list[Event]:
    with opened_record(index) as store:
        events = [event for event in read_events(store) if event.sent]
    if not events:
        raise ToolsearchError(
            "--recorded: the record has no search or call of a model. See `toolsearch history`."
        )
    return events


def _or_share(price: float | None, input_price: float, share: float) -> float:
    return round(input_price * share, 10) if price is None else price


def _loading(name: str, view: View) -> ClientLoading:
    """By the reckoning of `install` and `audit`, so that all three give the same figures."""
    client, window = CLIENTS[name], view.settings.context_window
    loading = client.loading(Places.here(Path.cwd()))
    offers = [ToolSet.direct(view, server) for server in view.servers]
    whole = costs(client, loading, offers, window)
    bare = costs(client, loading, [replace(o, instructions="") for o in offers], window)
    by_server = {o.name: cost.resident for o, cost in zip(offers, bare.servers, strict=True)}
    deferred_tools = sum(
        not (marked and loading.honours_always_load)
        for offer, cost in zip(offers, whole.servers, strict=True)
        if cost.on_demand
        for _, _, marked in offer.tools
    )
    proxy = ToolSet.proxy(in_mode(view, "true", limits_of(name)))
    proxied = costs(client, loading, [proxy], window)
    configured = costs(client, loading, [ToolSet.proxy(view)], window)
    return ClientLoading(
        name=name,
        title=client.title,
        basis=loading.basis,
        alone=Resident(by_server, whole.resident - bare.resident, whole.shared),
        saving=saving_in_words(whole.resident, configured.resident),
        deferred_tools=deferred_tools,
        proxied=proxied.resident,
        unlocking=proxied.servers[0].on_demand,
    )
