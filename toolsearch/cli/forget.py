"""`toolsearch forget`."""

import contextlib
from pathlib import Path

import click

from toolsearch.catalog.text import counted, one_line
from toolsearch.cli import options
from toolsearch.cli.common import say, say_json
from toolsearch.cli.here import index_here
from toolsearch.cli.prompts import require_yes, yes_option
from toolsearch.errors import ConfigError
from toolsearch.history.tables import clear, count_events
from toolsearch.store.opening import open_store
from toolsearch.store.records import LearnedPair


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--list", "listing", is_flag=True, help="Show the pairs with their IDs; drop none.")
@yes_option
@options.config_option
@options.index_option
@options.json_option
def forget_command(
    ids: tuple[str, ...],
    listing: bool,
    yes: bool,
    files: tuple[Path, ...],
    index: str | None,
    as_json: bool,
) -> None:
    """Clear what search has learned and the record of its use, or only the pairs of these IDs.

    With no ID it asks first, and then clears every project in the index, shapes of results too.
    """
    with contextlib.closing(open_store(index_here(files, index), must_write=True)) as store:
        known = {pair.id: pair for pair in store.learned_pairs()}
        if unknown := [name for name in ids if name not in known]:
            raise ConfigError(
                f'There is no learned pair "{one_line(unknown[0])}", so nothing was forgotten. '
                "`toolsearch forget --list` shows the IDs."
            )
        pairs = [known[name] for name in dict.fromkeys(ids or known)]
        events = 0
        if not (listing or ids):
            _confirm(len(pairs), count_events(store), yes)
        if not listing:
            store.forget(pairs if ids else None)
            events = 0 if ids else clear(store)
            store.database.erase_deleted()
    if as_json:
        say_json([_as_json(pair) for pair in pairs])
    elif not listing:
        say(f"Forgot {counted(len(pairs), 'learned pair')} of a query and a tool.")
        if events:
            say(f"Cleared the record of searches and calls: {counted(events, 'event')}.")
    else:
        say("\n".join(map(_as_line, pairs)) or "Nothing has been learned.")


def _confirm(pairs: int, events: int, yes: bool) -> None:
    if pairs or events:
        say(
            f"This erases {counted(pairs, 'learned pair')}, the record of "
            f"{counted(events, 'event')} and the saved shapes of results. They are those of every "
            "project and user of this index, whichever --config is given.",
            err=True,
        )
        require_yes(yes)


def _as_json(pair: LearnedPair) -> dict[str, object]:
    return {key: value for key, value in pair._asdict().items() if key != "learned_at"}


def _as_line(pair: LearnedPair) -> str:
    owner = f", {one_line(pair.identity)}" if pair.identity else ""
    tool = one_line(f"{pair.server}__{pair.tool}")
    return f'{pair.id}  "{one_line(pair.query)}" -> {tool} ({counted(pair.times, "time")}{owner})'
