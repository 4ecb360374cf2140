"""`toolsearch run`."""

import json
import re
import sys
from pathlib import Path
from typing import Any, BinaryIO

import click
import msgspec
from msgspec.structs import replace

from toolsearch.catalog.names.public import RUN_SCRIPT
from toolsearch.cli import options
from toolsearch.cli.common import log_to_stderr, say, say_json, view_key_of
from toolsearch.cli.here import config_here, without_ambiguous
from toolsearch.cli.shell_client import call_through_proxy
from toolsearch.config.settings import ScriptLimits
from toolsearch.config.text import decode
from toolsearch.protocol import messages


@click.command()
@click.argument("script", metavar="FILE", type=options.UserFile("rb"))
@click.option("--yes", is_flag=True, help="Confirm the calls whose tools need that.")
@options.config_option
@options.index_option
@options.profile_option
@options.whose_option
@options.json_option
def run_command(
    script: BinaryIO,
    yes: bool,
    files: tuple[Path, ...],
    index: str | None,
    profile: str | None,
    client: str | None,
    as_json: bool,
) -> None:
    """Run a script that calls tools. FILE is its Python, or - to read it from stdin."""
    log_to_stderr()
    code = decode(script.read(), Path(script.name))
    config, index = config_here(files, index, client=client)
    config = without_ambiguous(config)
    # `scripts` decides what a model is offered. A shell needs no offer, and no result in pages.
    limits = config.settings.scripts or ScriptLimits()
    settings = replace(config.settings, scripts=limits, max_result_tokens=sys.maxsize)
    config = replace(config, settings=settings)
    view_key = view_key_of(config, profile)
    result = call_through_proxy(config, index, view_key, RUN_SCRIPT, {"code": code}, yes=yes)
    text = result["content"][0]["text"]
    if result.get("isError"):
        say_json({"error": text}) if as_json else say(text, err=True)
        sys.exit(1)
    answer, _ = messages.decode(text.encode())
    if as_json:
        _say_exactly(answer)
        return
    if answer["printed"]:
        say(answer["printed"].removesuffix("\n"))
    if answer["result"] is not None:
        (say if isinstance(answer["result"], str) else _say_exactly)(answer["result"])
    if "note" in answer:
        say(answer["note"], err=True)


def _say_exactly(value: Any) -> None:
    """Print JSON in ASCII, as `say_json` does, but with every digit of its numbers."""
    text = msgspec.json.format(messages.encode(value), indent=2).decode()
    say(re.sub(r"[^\0-~]+", lambda found: json.dumps(found[0])[1:-1], text))
