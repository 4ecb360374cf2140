"""What several commands do before and after their work."""

import contextlib
import json
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from toolsearch.catalog.text import printable
from toolsearch.config.load import find_profile, load_config
from toolsearch.config.options import parse_mode
from toolsearch.config.settings import Config
from toolsearch.deferral.client_limits import limits_of
from toolsearch.deferral.view import ViewKey
from toolsearch.store.opening import open_store
from toolsearch.store.store import Store


def config_of(
    files: Sequence[str | Path], mode: str | None = None, client: str | None = None
) -> Config:
    return load_config(
        files, mode=None if mode is None else parse_mode(mode, "--mode"), client=client
    )


def view_key_of(config: Config, profile: str | None, client: str | None = None) -> ViewKey:
    return ViewKey(find_profile(config, profile).name, limits_of(client))


@contextlib.contextmanager
def opened_record(index: str | None) -> Iterator[Store]:
    with contextlib.closing(open_store(index)) as store:
        if store.database.notice:
            say(f"toolsearch: {store.database.notice}", err=True)
        yield store


def say(text: str = "", *, err: bool = False) -> None:
    """Prints text that may hold a server's words."""
    click.echo(printable(text), err=err)


def say_json(value: Any) -> None:
    say(json.dumps(value, indent=2))


class _Printable(logging.Formatter):
    """Keeps a server's control characters from reaching the terminal."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def log_to_stderr(level: int = logging.WARNING) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Printable("toolsearch: %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("toolsearch").setLevel(level)
