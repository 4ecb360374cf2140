"""`toolsearch call`."""

import sys
from pathlib import Path

import click

from toolsearch.catalog.names import CALL_TOOL
from toolsearch.catalog.text import compact, one_line
from toolsearch.cli import options
from toolsearch.cli.common import audience_of, config_of, log_to_stderr, say, say_json
from toolsearch.cli.shell_client import call_through_proxy
from toolsearch.config.text import decode, parse_jsonc
from toolsearch.errors import ConfigError
from toolsearch.protocol.messages import Json

_SOURCE = Path("the arguments")


@click.command()
@click.argument("name")
@click.argument("arguments", metavar="[JSON]", default="{}")
@click.option("--yes", is_flag=True, help="Confirm the call, if its tool needs that.")
@options.config_option
@options.index_option
@options.profile_option
@options.json_option
def command(
    name: str,
    arguments: str,
    yes: bool,
    files: tuple[Path, ...],
    index: str | None,
    profile: str | None,
    as_json: bool,
) -> None:
    """Call a tool, as the model does. JSON is its arguments, or - to read them from stdin."""
    log_to_stderr()
    text = decode(sys.stdin.buffer.read(), _SOURCE) if arguments == "-" else arguments
    parsed = parse_jsonc(text, _SOURCE)
    if not isinstance(parsed, dict):
        raise ConfigError('The arguments must be a JSON object, such as {"path": "a.txt"}.')
    config = config_of(files)
    audience = audience_of(config, profile)
    result = call_through_proxy(
        config,
        index,
        audience,
        CALL_TOOL,
        {"name": name, "arguments": parsed},
        yes=yes,
        needs_listing=lambda core: name not in core.snapshot.view(audience).tools,
    )
    (say_json if as_json else _show)(result)
    sys.exit(1 if result.get("isError") else 0)


def _show(result: Json) -> None:
    blocks = result["content"] if isinstance(result["content"], list) else [result["content"]]
    for block in blocks:
        is_text = isinstance(block, dict) and isinstance(block.get("text"), str)
        say(block["text"] if is_text else one_line(compact(block)), err=bool(result.get("isError")))
    if not blocks and "structuredContent" in result:
        say_json(result["structuredContent"])
