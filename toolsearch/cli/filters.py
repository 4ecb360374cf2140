"""The options that choose events of the record, for `history` and `stats`."""

import contextlib
import re
import time
from collections.abc import Iterator
from datetime import datetime

import click

from toolsearch.catalog.text import one_line
from toolsearch.cli.common import say
from toolsearch.store.opening import open_store
from toolsearch.store.store import Store

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
NOTHING_RECORDED = (
    "Nothing is recorded yet. Searches and calls are recorded unless toolSearch.history is off, "
    "which by default it is when toolSearch.learn is."
)


def _moment(context: click.Context, parameter: click.Parameter, text: str | None) -> float:
    if text is None:
        return 0
    if span := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhdw])", text):
        return time.time() - float(span[1]) * _UNITS[span[2]]
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError, OSError):
        raise click.BadParameter(
            f'"{one_line(text)}" is not a time. Give one such as 30m, 2h, 7d or 2026-05-01T09:00.'
        ) from None


since_option = click.option(
    "--since", metavar="TIME", callback=_moment, help="Such as 30m, 2h, 7d or 2026-05-01T09:00."
)
server_option = click.option("--server", metavar="NAME", help="Only calls to this server.")
tool_option = click.option("--tool", metavar="NAME", help="Only this tool, such as git__git_log.")
client_option = click.option("--client", metavar="NAME", help="Only the client of this name.")
identity_option = click.option("--identity", metavar="NAME", help="Only this user of the service.")


@contextlib.contextmanager
def opened_record(index: str | None) -> Iterator[Store]:
    with contextlib.closing(open_store(index)) as store:
        if store.database.notice:
            say(f"toolsearch: {store.database.notice}", err=True)
        yield store
