"""`toolsearch set`."""

import json
from pathlib import Path
from typing import Any

import click

from toolsearch.cli import options
from toolsearch.cli.common import say
from toolsearch.cli.here import setup_here
from toolsearch.cli.prompts import tracked_option
from toolsearch.config.edit.entries import config_files
from toolsearch.config.edit.settings import SECTION, set_key
from toolsearch.config.text import parse_jsonc
from toolsearch.config.variables import variables_in
from toolsearch.downstream.masking import secrets_in
from toolsearch.errors import ConfigError


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("key")
@click.argument("text", metavar="VALUE")
@tracked_option
@options.config_option
@options.unused_index_option
def set_command(key: str, text: str, tracked: bool, files: tuple[Path, ...]) -> None:
    """Change one setting, as in `set scripts true`.

    KEY is a key of `toolSearch`, and a dot leads into an object, as in embedding.model. VALUE is
    JSON or plain text, and null brings back the default.
    """
    keys, value = tuple(key.removeprefix(f"{SECTION}.").split(".")), _value(text)
    if not all(name[:1].isalnum() for name in keys):
        raise ConfigError(f'"{key}" is not a key. Write one such as scripts or embedding.model.')
    setup = setup_here(files)
    users = [s for s in setup.sources if s.wrapped is None and not s.project]
    homes = [s.path for s in users if s.clients or files] or [*config_files(())]
    paths = list(dict.fromkeys([homes[-1], *setup.files][::-1]))[::-1]
    # A command only fetches a secret, whatever its variable is called.
    fetches = keys[0] == "secrets"
    secret = _holds_secret("" if fetches else keys[-1], _commands(value) if fetches else value)
    file = set_key(paths, homes[-1], keys, value, secret=secret, tracked=tracked)
    name = ".".join((SECTION, *keys))
    state = "its default" if value is None else "set" if secret else json.dumps(value)
    say(
        f"{name} is now {state}, in {file.path}." if file.changed else f"{name} is {state} already."
    )
    if keys[0] == "scripts" and keys[1:] and value is not None:
        say("With a limit set, scripts are on.")
    readers = {c for source in setup.sources if source.path == file.path for c in source.clients}
    for connection in setup.connections:
        if not connection.proxied:
            say(f"That changes nothing for {connection.title}, whose servers are wrapped.")
        elif connection.client not in readers:
            say(f"That changes nothing for {connection.title}, whose proxy reads another config.")


def _holds_secret(key: str, value: Any) -> bool:
    """A number is no secret here, though its key may look like one's, as maxResultTokens does."""
    texts = json.loads(json.dumps(value), parse_int=lambda _: None, parse_float=lambda _: None)
    return any(not variables_in(found) for found in secrets_in([], {key: texts}))


def _commands(value: Any) -> Any:
    return [*value.values()] if isinstance(value, dict) else value


def _value(text: str) -> Any:
    if text.lstrip().startswith(("{", "[")):
        return parse_jsonc(text, Path("VALUE"))
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text
