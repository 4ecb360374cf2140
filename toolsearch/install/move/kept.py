"""Takes up an entry that `uninstall` kept in the config, so that its rules hold again."""

from collections.abc import Collection
from dataclasses import dataclass, field

from toolsearch.config.edit.document import Document, Table
from toolsearch.config.tool_filters import ALLOW_KEYS, DENY_KEYS, allowed_by_both
from toolsearch.install import proxy_config
from toolsearch.install.client_files import list_at
from toolsearch.install.clients.base import Client
from toolsearch.install.dialect import Unmovable

_LAUNCH = ("command", "args", "env", "envFile", "cwd", "url", "headers")
_ADDITIVE = (*DENY_KEYS, "confirmTools")
_RESTRICTIONS = (*ALLOW_KEYS, *_ADDITIVE, "onChange")


@dataclass(frozen=True)
class Kept:
    """An earlier entry for a server that is moving again."""

    name: str
    merged: Table = field(repr=False)
    """The new entry, with what the user gave the earlier one."""
    replaceable: bool
    """Whether it starts the same server, for no other client."""


def find_kept(
    config: Document,
    name: str,
    entry: Table,
    client: Client,
    taken: Collection[str],
    *,
    in_project: bool,
) -> Kept | None:
    found = []
    for our_name, raw in proxy_config.namesakes(config, name, taken).items():
        old, clients = proxy_config.normalized(raw), list_at(raw, proxy_config.CLIENTS_KEY)
        same_launch = all(old.get(key) == entry.get(key) for key in _LAUNCH)
        was_ours = in_project or client.name in (*clients, *list_at(raw, proxy_config.KEPT_KEY))
        if not (was_ours or (same_launch and not clients)):
            continue
        inherited = {
            key: value
            for key, value in old.items()
            if key in _RESTRICTIONS or (same_launch and _only_ours(client, key, value))
        }
        alone = in_project or raw.get(proxy_config.CLIENTS_KEY) in ([], [client.name])
        found.append(
            (same_launch, Kept(our_name, _merged(inherited, entry), same_launch and alone))
        )
    return max(found, key=lambda pair: pair[0])[1] if found else None


def _only_ours(client: Client, key: str, value: object) -> bool:
    """A key that the client has too went back to it, and there the user may have taken it out."""
    try:
        return client.render({key: value}, {}) == client.render({}, {})
    except Unmovable:
        return True


def _merged(old: Table, new: Table) -> Table:
    merged = new | {key: value for key, value in old.items() if key not in new}
    for key in old.keys() & new.keys():
        first, second = (tuple(map(str, list_at(entry, key))) for entry in (old, new))
        if key in _ADDITIVE:
            merged[key] = True in (old[key], new[key]) or list(dict.fromkeys(first + second))
        elif key in ALLOW_KEYS and old[key] != new[key]:
            merged[key] = list(allowed_by_both(first, second))
    return merged
