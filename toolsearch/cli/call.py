"""`toolsearch call`."""

import sys
from pathlib import Path

import click
import msgspec

from toolsearch.catalog.text import one_line, printable
from toolsearch.cli import options
from toolsearch.cli.common import log_to_stderr, view_key_of
from toolsearch.cli.here import config_here, without_ambiguous
from toolsearch.cli.shell_client import call_through_proxy
from toolsearch.config.text import decode, parse_jsonc
from toolsearch.errors import ConfigError
from toolsearch.protocol.messages import Json, encode
from toolsearch.protocol.numbers import read_float

_SOURCE = Path("the arguments")


@click.command()
@click.argument("name")
@click.argument("arguments", metavar="[JSON]", default="{}")
@click.option("--yes", is_flag=True, help="Confirm the call, if its tool needs that.")
@options.config_option
@options.index_option
@options.profile_option
@options.whose_option
@options.json_option
def call_command(
    name: str,
    arguments: str,
    yes: bool,
    files: tuple[Path, ...],
    index: str | None,
    profile: str | None,
    client: str | None,
    as_json: bool,
) -> None:
    """Call a tool, as the model does. JSON is its arguments, or - to read them from stdin."""
    log_to_stderr()
    text = decode(sys.stdin.buffer.read(), _SOURCE) if arguments == "-" else arguments
    parsed = parse_jsonc(text, _SOURCE, read_float)
    if not isinstance(parsed, dict):
        raise ConfigError('The arguments must be a JSON object, such as {"path": "a.txt"}.')
    config, index = config_here(files, index, client=client)
    config = without_ambiguous(config)
    view_key = view_key_of(config, profile)
    result = call_through_proxy(
        config,
        index,
        view_key,
        name,
        parsed,
        yes=yes,
        needs_listing=lambda core: name not in core.snapshot.view(view_key).tools,
    )
    (_show_json if as_json else _show)(result)
    sys.exit(1 if result.get("isError") else 0)


def _show(result: Json) -> None:
    blocks = result["content"] if isinstance(result["content"], list) else [result["content"]]
    failed = bool(result.get("isError"))
    for block in blocks:
        if isinstance(block, dict) and isinstance(block.get("text"), str):
            _write(block["text"], block["text"], err=failed)
        else:
            _write(whole := encode(block).decode(), one_line(whole), err=failed)
    if not blocks and "structuredContent" in result:
        _show_json(result["structuredContent"])


def _show_json(value: object) -> None:
    _write(text := msgspec.json.format(encode(value), indent=2).decode(), text)


def _write(text: str, on_a_terminal: str, *, err: bool = False) -> None:
    """A file or a pipe gets the server's own bytes, and then a line end."""
    stream = sys.stderr if err else sys.stdout
    if stream.isatty():
        click.echo(printable(on_a_terminal), err=err)
    else:
        stream.buffer.write(text.encode(errors="replace") + b"\n")
        stream.flush()
