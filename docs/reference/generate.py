"""Writes commands.md and configuration.md from the code: `python docs/reference/generate.py`."""

import ast
import inspect
import json
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import click

from toolsearch.cli.main import HEADINGS, HIDDEN, load_command
from toolsearch.config import settings
from toolsearch.config.reader import key_fields

FOLDER = Path(__file__).parent
OBJECTS = {
    "mcpServers.NAME": settings.ServerSettings,
    "mcpServers.NAME.oauth": settings.OAuthSettings,
    "toolSearch": settings.Settings,
    "toolSearch.embedding": settings.EmbeddingSettings,
    "toolSearch.scripts": settings.ScriptLimits,
    "toolSearch.profiles.NAME": settings.Profile,
    "toolSearch.tokens.NAME": settings.TokenSettings,
    "toolSearch.oidc": settings.OidcSettings,
    "toolSearch.http": settings.ServiceSettings,
}
"""Each JSON object of a config, with the class that describes its keys."""

_NOTICE = "<!-- Made by generate.py from {}. Edit that, then run the script. -->\n"
_TYPES = {bool: "boolean", int: "whole number", float: "number", str: "string", tuple: "list"}
_NAMED_KEY = re.compile(r"(?m)^`(\w+)` \((.+?)\): ")


class Key(NamedTuple):
    """One row of the reference."""

    name: str
    type: str
    default: str
    meaning: str


def pages() -> dict[Path, str]:
    return {
        FOLDER / "commands.md": "\n".join(_commands()),
        FOLDER / "configuration.md": "\n".join(_configuration()),
    }


def _commands() -> Iterator[str]:
    yield _NOTICE.format("toolsearch/cli")
    yield "# Commands\n"
    yield "`toolsearch COMMAND --help` prints the same, and `toolsearch --version` the version."
    yield "[Config files and the command line](config-files.md) has the exit statuses and the rules"
    yield "that hold for every command.\n"
    for heading, names in {**HEADINGS, "Run by clients": HIDDEN}.items():
        yield f"## {heading}\n"
        for name in names:
            yield from _command(name, load_command(name))


def _command(name: str, command: click.Command) -> Iterator[str]:
    context = click.Context(command)
    yield f"### `{name}`\n"
    yield f"```text\ntoolsearch {name} {' '.join(command.collect_usage_pieces(context))}\n```\n"
    for text in filter(None, (command.help, command.epilog)):
        yield inspect.cleandoc(text) + "\n"
    rows = []
    for option in command.params:
        if isinstance(option, click.Option):
            if not option.help:
                raise ValueError(f"The option {option.opts[0]} of {name} has no help text.")
            value = "" if option.is_flag else f" {option.make_metavar(context)}"
            rows.append((f"`{', '.join(option.opts)}{value}`", option.help))
    yield _table(("option", "meaning"), rows)


def _configuration() -> Iterator[str]:
    yield _NOTICE.format("toolsearch/config/settings.py")
    yield "# Configuration\n"
    yield "These are the keys of each object. [Config files](config-files.md) says where"
    yield "the files are, and how patterns, variables and other clients' keys are read.\n"
    for path, holder in OBJECTS.items():
        yield f"## `{path}`\n"
        rows = [(f"`{key.name}`", *key[1:]) for key in keys_of(holder)]
        yield _table(("key", "type", "default", "meaning"), rows)


def keys_of(holder: Any) -> Iterator[Key]:
    """The keys that a class of settings describes. `settings.py` says how it describes them."""
    [definition] = ast.parse(inspect.getsource(holder)).body
    plain = {field: (key, kind) for key, (field, kind) in key_fields(holder).items()}
    for node, following in pairwise([*definition.body, None]):
        if not isinstance(node, ast.AnnAssign):
            continue
        field = node.target.id
        text = inspect.cleandoc(following.value.value) if isinstance(following, ast.Expr) else ""
        default = _default(holder, field)
        if field not in plain:
            yield from _named_keys(text, default)
        elif text:
            key, kind = plain[field]
            yield _key(key, _type(kind), default, text)
        else:
            raise ValueError(f"{holder.__name__}.{field} is a key, and has no docstring.")
    yield from _named_keys(inspect.getdoc(holder), "none")


def _named_keys(text: str, default: str) -> Iterator[Key]:
    parts = _NAMED_KEY.split(text)
    for name, kind, meaning in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        yield _key(name, kind, default, meaning)


def _key(name: str, kind: str, default: str, text: str) -> Key:
    meaning, _, stated = " ".join(text.split()).partition(" Default: ")
    return Key(name, kind, stated.removesuffix(".") or default, meaning)


def _type(kind: Any) -> str:
    while get_origin(kind) in (Annotated, Union, UnionType):
        kind = get_args(kind)[0]
    if get_origin(kind) is Literal:
        *others, last = (f"`{choice}`" for choice in get_args(kind))
        return f"{', '.join(others)} or {last}"
    return _TYPES[get_origin(kind) or kind]


def _default(holder: Any, field: str) -> str:
    required = [part for part in ("name", "secret") if part in holder.__annotations__]
    match getattr(holder(**dict.fromkeys(required, "")), field):
        case bool() as flag:
            return f"`{json.dumps(flag)}`"
        case int() | float() as number:
            return f"{number:,}"
        case str() as text if text:
            return f"`{text}`"
        case settings.EVERYTHING:
            return "all"
    return "none"


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in (head, *rows)]
    lines = [f"| {line} |\n" for line in lines]
    return "".join([lines[0], "|---" * len(head) + "|\n", *lines[1:]])


if __name__ == "__main__":
    for path, page in pages().items():
        path.write_text(page, encoding="utf-8", newline="\n")
