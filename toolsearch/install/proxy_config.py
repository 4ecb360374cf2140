"""The proxy's config, as `install` and `uninstall` edit it."""

import hashlib
import itertools
import json
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from toolsearch.catalog.names.public import valid_prefix
from toolsearch.config.edit.document import Document, Table
from toolsearch.config.edit.entries import SERVERS, entries, keys_of
from toolsearch.config.extends import with_base
from toolsearch.downstream.masking import secrets_in
from toolsearch.install.client_files import list_at, pairs_at, value_at
from toolsearch.install.clients import CLIENTS
from toolsearch.install.dialect import each_string

_PROJECTS = "projects"
CLIENTS_KEY = "clients"
KEPT_KEY = "keptFor"
"""The clients whose `uninstall` kept the entry, since they could not take all of it."""
TRUST_KEY, TRUSTED_BY_KEY = "trustReadOnly", "trustedBy"
_REFERENCE = re.compile(
    r"\$\{[^}]*?(?::-([^}]+))?\}|\{(?:env|file):[^}]*\}|(?<![^\s=:])\$[A-Z_][A-Z\d_]*\b"
)
"""A variable in any client's syntax, with its default."""
_LIKE_A_PASSWORD = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[^\s/\\.-]{6,}")


def project_config(user_config: Path, client: str, project: Path, taken: Collection[Path]) -> Path:
    """A project's config. It lies outside the project, so that no secret can be committed."""
    digest = hashlib.sha256(os.fsencode(project)).hexdigest()[:8]
    stem = f"{valid_prefix(project.name)}-{digest}"
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    paths = (user_config.parent / _PROJECTS / f"{stem}.{client}.json" for stem in stems)
    return next(path for path in paths if path not in taken)


def is_project_config(path: Path, client: str) -> bool:
    return path.parent.name == _PROJECTS and path.name.endswith(f".{client}.json")


def serves(entry: Any, client: str) -> bool:
    return value_at(entry, CLIENTS_KEY) is None or client in list_at(entry, CLIENTS_KEY)


def served(configs: Iterable[Document], client: str) -> list[Any]:
    """All that a client's proxy reads: its servers, and any `toolSearch` section."""
    found = []
    for config in configs:
        found += [with_base(entry) for entry in entries(config).values() if serves(entry, client)]
        found += [config.data["toolSearch"]] if config.data.get("toolSearch") else []
    return found


def normalized(entry: Any) -> Table:
    """For comparing: the entry without keys that `install` adds, or that are at their default."""
    added = (CLIENTS_KEY, KEPT_KEY, TRUSTED_BY_KEY, value_at(entry, TRUSTED_BY_KEY) and TRUST_KEY)
    return {
        key: value
        for key, value in (entry.items() if isinstance(entry, dict) else ())
        if key not in added
        and (key, value) not in (("type", "stdio"), ("args", []), ("env", {}), ("disabled", False))
    }


def possible_secrets(entry: Any) -> set[str]:
    """The values in an entry, ours or a client's, that may be secrets and are written out."""
    for key in ("command", "transport"):  # Zed and Cline may nest what starts the server.
        if nested := dict(pairs_at(entry, key)):
            entry = {**entry, key: nested.get("path"), **nested}
    entry = each_string(entry, lambda text: _REFERENCE.sub(lambda found: found[1] or "\0", text))
    keys = ("command", "args", "url", "httpUrl", "serverUrl")
    words = [str(word) for key in keys for word in list_at(entry, key)]
    values = {
        "env": dict([*pairs_at(entry, "env"), *pairs_at(entry, "environment")]),
        "headers": dict([*pairs_at(entry, "headers"), *pairs_at(entry, "http_headers")]),
        "secret": [
            value
            for within in ((), ("oauth",), ("oauthClient",), ("auth",))
            for key, value in pairs_at(entry, *within)
            if key.lower().endswith(("secret", "token"))
        ],
    }
    variables = [str(value) for _, value in pairs_at(values, "env")]
    found = secrets_in(words, values).union(filter(_LIKE_A_PASSWORD.fullmatch, variables))
    headers = [value for _, value in pairs_at(values, "headers")]
    written = " ".join(map(str, [*words, *variables, *headers, *values["secret"]]))
    # Only as written: the masker also gives encoded forms, in which a variable cannot be seen.
    return {s for s in found - {"", "Bearer", "Basic"} if "\0" not in s and s in written}


def namesakes(config: Document, name: str, taken: Collection[str]) -> Table:
    """The entries that have this name, or one that `choose_name` makes of it."""
    renamed = re.compile(rf"{re.escape(name)}(-({'|'.join(CLIENTS)})\d*)?")
    return {
        other: entry
        for other, entry in entries(config).items()
        if renamed.fullmatch(other) and other not in taken and isinstance(entry, dict)
    }


def choose_name(
    config: Document, name: str, entry: Table, client: str, taken: Collection[str]
) -> str:
    """The name of an identical entry if the config has one, or else a free name."""
    existing = entries(config)
    for other, twin in namesakes(config, name, taken).items():
        if normalized(twin) == entry:
            return other
    numbered = (f"{name}-{client}{number}" for number in itertools.count(2))
    names = itertools.chain([name, f"{name}-{client}"], numbered)
    return next(free for free in names if free not in existing and free not in taken)


def add_entry(config: Document, name: str, entry: Table, client: str | None) -> Document:
    """Puts a server in, or lets one more client see the one that is there."""
    keys, twin = keys_of(config, name), entries(config).get(name)
    if twin is None:
        return config.put(keys, entry | ({CLIENTS_KEY: [client]} if client else {}))
    config = _without_client(config, name, KEPT_KEY, client)
    if client is None or serves(twin, client):
        return config
    return config.put((*keys, CLIENTS_KEY), [*list_at(twin, CLIENTS_KEY), client])


def replace_entry(config: Document, name: str, entry: Table) -> Document:
    """The keys that `normalized` leaves out stay, and so do comments."""
    old = entries(config)[name]
    rest = {key: value for key, value in old.items() if key not in normalized(old)}
    return config.amend(keys_of(config, name), rest | entry)


def release(config: Document, name: str, client: str, *, keep: bool) -> Document:
    """Takes a server from one client. It goes when no client is left, unless `keep` is set."""
    keys, entry = keys_of(config, name), entries(config).get(name)
    if list_at(entry, TRUSTED_BY_KEY) == [client]:
        config = config.revise((*keys, TRUST_KEY), False)
    config = _without_client(config, name, TRUSTED_BY_KEY, client)
    if value_at(entry, CLIENTS_KEY) is None:
        return config
    if keep:
        config = config.put((*keys, KEPT_KEY), sorted({*list_at(entry, KEPT_KEY), client}))
    # Another client's kept entry outlives this client's use of it.
    keep = keep or bool(list_at(entry, KEPT_KEY))
    others = [other for other in list_at(entry, CLIENTS_KEY) if other != client]
    return config.put((*keys, CLIENTS_KEY), others) if others or keep else config.drop(keys)


def _without_client(config: Document, name: str, key: str, client: str | None) -> Document:
    clients = list_at(entries(config).get(name), key)
    if client not in clients:
        return config
    return config.revise((*keys_of(config, name), key), [c for c in clients if c != client])


@contextmanager
def temporary_config(servers: Table) -> Iterator[Path]:
    """A config for trying entries before they move."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "entries.json")
        path.write_text(json.dumps({SERVERS: servers}, default=str), encoding="utf-8")
        yield path
