"""What a tool's definition says of its effects. Clients decide by this when to ask the user."""

import re

from toolsearch.protocol.plain import Json, object_at

_NEEDS_USER_KEY = "anthropic/requiresUserInteraction"
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_DESTRUCTIVE_VERBS = frozenset(
    {
        *("delete", "del", "drop", "remove", "rm", "rmdir", "unlink", "destroy", "erase", "purge"),
        *("wipe", "truncate", "prune", "clear", "discard", "reset", "overwrite", "revoke"),
        *("kill", "terminate", "uninstall", "trash"),
    }
)


def claims_read_only(definition: Json) -> bool:
    return object_at(definition, "annotations").get("readOnlyHint") is True


def needs_user(definition: Json) -> bool:
    return bool(object_at(definition, "_meta").get(_NEEDS_USER_KEY))


def is_destructive(definition: Json) -> bool:
    """The tool says so, or it gives no hint and its name has a verb such as `delete`.

    The specification counts every tool without hints as destructive. That is two tools in five,
    reads included, so a user would soon allow them all.
    """
    hints = object_at(definition, "annotations")
    read_only, destructive = hints.get("readOnlyHint"), hints.get("destructiveHint")
    if isinstance(read_only, bool) or isinstance(destructive, bool):
        return destructive is True and read_only is not True
    words = _WORD.findall(definition.get("name", ""))
    return not _DESTRUCTIVE_VERBS.isdisjoint(map(str.lower, words))


def assurances(definition: Json) -> frozenset[str]:
    """The claims for which some client runs a tool with less asking."""
    hints, read_only = object_at(definition, "annotations"), claims_read_only(definition)
    claims = {
        "read-only": read_only,
        "non-destructive": read_only or hints.get("destructiveHint") is False,
        "anything but destructive": not is_destructive(definition),
        "closed-world": hints.get("openWorldHint") is False,
        "needing no confirmation": not needs_user(definition),
    }
    return frozenset(claim for claim, made in claims.items() if made)
