"""Masks the secrets of one server's entry, or of a whole config."""

import contextlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from toolsearch.child.secrets import SHORTEST, Finder, looks_like_a_key, masker_of
from toolsearch.config.settings import Config, ServerSettings
from toolsearch.config.text import parse_jsonc, read_text
from toolsearch.errors import ConfigError


class Masker:
    """Masks what one server may print: its entry's values, and whatever looks like a credential."""

    def __init__(self, server: ServerSettings) -> None:
        self._server = server

    def __call__(self, text: str) -> str:
        return self._mask(text) if text else text

    @cached_property
    def _mask(self) -> Callable[[str], str]:
        found = Finder()
        _find_in_entry(found, self._server)
        found.in_inherited(self._server.environment.variables)
        return masker_of(found.secrets, found.suspects)


def config_masker(config: Config, credentials: Iterable[str] = ()) -> Callable[[str], str]:
    """Masks the secrets of a whole config, and leaves its harmless values. Build it once."""
    found, settings = Finder(), config.settings
    for server in config.servers.values():
        _find_in_entry(found, server)
    for entry in _entries_left_out(config):
        found.in_json("", entry)
    found.in_inherited(config.environment.variables)
    found.secrets.update(filter(looks_like_a_key, config.environment.variables.values()))
    found.secrets.update(token.secret for token in settings.service.tokens)
    found.secrets.update((settings.embedding.api_key or "", *credentials))
    found.in_text(settings.embedding.url or "")
    return masker_of(found.secrets, set())


def stored_log_masker(config: Config, name: str) -> Callable[[str], str]:
    """For reading a log, in which a value may stand from before it was known to be a secret."""
    return Masker(config.servers[name]) if name in config.servers else config_masker(config)


def secrets_in(words: Sequence[str], values: Mapping[str, Any]) -> set[str]:
    """The likely secrets in a command line or URL, and in named values such as `env`."""
    found = Finder()
    found.in_words(words)
    found.in_json("", values)
    return found.secrets | {value for value in found.suspects if len(value) >= SHORTEST}


def _entries_left_out(config: Config) -> Iterable[Any]:
    """Entries that are switched off or have a fault, as written: `Config` has only their names."""
    names = {*config.disabled, *config.problems}
    documents: list[Any] = [config.document]
    for path in config.files if names else ():
        with contextlib.suppress(ConfigError):
            documents.append(parse_jsonc(read_text(path), path))
    for document in documents:
        for table in document.values() if isinstance(document, Mapping) else ():
            if isinstance(table, Mapping):
                yield from (table[name] for name in names & table.keys())


def _find_in_entry(found: Finder, server: ServerSettings) -> None:
    for name, value in (*server.substituted.items(), *server.env.items()):
        found.in_variable(name, value)
    for name, value in server.headers.items():
        found.in_header(name, value)
    found.in_text(server.command)  # A whole line as the command is a common slip.
    found.in_words(server.args)
    found.in_text(server.url)
    found.suspects.update(re.findall(r"(?<=[^/]/)(?=[^/?]*\d)[^/?]{20,}", server.url))
    found.secrets.update((server.oauth.client_secret or "", *server.credentials))
