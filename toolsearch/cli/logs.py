"""`toolsearch logs`."""

import contextlib
import json
import time
from collections.abc import Iterator
from pathlib import Path

import click

from toolsearch.catalog.text import one_line
from toolsearch.child.log import MAX_LOG_BYTES
from toolsearch.cli import options
from toolsearch.cli.common import say, say_json
from toolsearch.cli.here import config_here, unknown_server
from toolsearch.downstream.logs import log_path, read_log
from toolsearch.downstream.masking import stored_log_masker
from toolsearch.errors import ConfigError

_POLL_SECONDS = 0.3


@click.command()
@click.argument("server")
@options.last_option("--lines", 100)
@options.follow_option
@options.config_option
@options.unused_index_option
@options.json_option
def logs_command(
    server: str, lines: int, follow: bool, files: tuple[Path, ...], as_json: bool
) -> None:
    """Show what a server printed, and its starts and stops, with secrets masked."""
    path = log_path(server)
    if not path.exists():  # A log outlives its entry, and is wanted most when a config is broken.
        _check_name(server, files)
        say(f'Server "{one_line(server)}" has no log yet. It will be {path}.', err=True)
    whole = read_log(server, MAX_LOG_BYTES)
    last = whole[-lines:]
    with contextlib.suppress(ConfigError):
        last = list(map(stored_log_masker(config_here(files, None)[0], server), last))
    if follow:
        with contextlib.suppress(KeyboardInterrupt):
            for line in _following(server, whole, last):
                say(json.dumps(line) if as_json else line)
    elif as_json:
        say_json({"server": server, "path": str(path), "lines": last})
    elif last:
        say("\n".join(last))


def _check_name(server: str, files: tuple[Path, ...]) -> None:
    config, _ = config_here(files, None)
    if server not in (*config.servers, *config.problems, *config.disabled):
        raise unknown_server(config, server)


def _following(server: str, seen: list[str], first: list[str]) -> Iterator[str]:
    yield from first
    stamp = None
    while True:
        time.sleep(_POLL_SECONDS)
        with contextlib.suppress(FileNotFoundError):
            status = log_path(server).stat()
            if stamp == (stamp := (status.st_mtime_ns, status.st_size)):
                continue
            # The log file is briefly empty while its older half is dropped.
            if now := read_log(server, MAX_LOG_BYTES):
                yield from now[_overlap(seen, now) :]
                seen = now


def _overlap(seen: list[str], now: list[str]) -> int:
    """How many lines the log still begins with. At its bound, it loses its older half."""
    for start, line in enumerate(seen):
        kept = len(seen) - start
        if line == now[0] and kept <= len(now) and seen[start:] == now[:kept]:
            return kept
    return 0
