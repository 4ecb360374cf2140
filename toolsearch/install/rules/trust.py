"""Sets `trustReadOnly` for a client that ran read-only tools unasked before they moved.

`trustedBy` names those clients, so that another client of the same entry trusts nothing new.
"""

from collections.abc import Sequence
from typing import Any

from toolsearch.config.edit.document import Document
from toolsearch.config.edit.entries import entries, keys_of
from toolsearch.deferral.access import matches
from toolsearch.install.client_files import list_at, value_at
from toolsearch.install.client_rules import literal
from toolsearch.install.clients.base import Client
from toolsearch.install.journal import MovedServer
from toolsearch.install.proxy_config import TRUST_KEY, TRUSTED_BY_KEY, serves


def with_trust(
    config: Document, client: Client, server: MovedServer, tools: Sequence[str]
) -> Document:
    """`tools` are the server's, if they were listed. The user's own `trustReadOnly` stays."""
    entry, keys = entries(config).get(server.our_name), keys_of(config, server.our_name)
    if not (isinstance(entry, dict) and serves(entry, client.name)):
        return config
    trusting = list_at(entry, TRUSTED_BY_KEY)
    is_settled = client.name in trusting or (TRUST_KEY in entry and not trusting)
    if is_settled or not client.trusts_read_only_hint(server.native):
        return config
    if not trusting:
        # The client's ask rules became `confirmTools`, and a pattern cannot leave a name out.
        asked = (*_confirmed(server.entry), *_confirmed(entry))
        trusted = not asked or [literal(tool) for tool in tools if not matches(asked, tool)]
        if not trusted:
            return config
        config = config.revise((*keys, TRUST_KEY), trusted)
    return config.revise((*keys, TRUSTED_BY_KEY), [*trusting, client.name])


def _confirmed(entry: Any) -> list[str]:
    confirms_all = value_at(entry, "confirmTools") is True
    return ["*"] if confirms_all else list(map(str, list_at(entry, "confirmTools")))
