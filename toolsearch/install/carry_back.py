"""Carries edits made in our config back into the entry that the client had."""

from toolsearch.install.dialect import Unmovable
from toolsearch.install.edit.document import Table
from toolsearch.install.known.base import Client

_LAUNCH = {"command", "url", "args", "env", "headers"}


def with_edits(client: Client, native: Table, moved: Table, now: Table) -> tuple[Table, list[str]]:
    """`native` with the change from `moved` to `now`, and the keys that the client cannot take.

    Only what changed is written anew, so keys that the proxy never had stay as they were.
    """
    edited = [key for key in moved | now if moved.get(key) != now.get(key)]
    if not edited:
        return native, []

    def render(entry: Table) -> Table | None:
        try:
            return client.render(entry, native)
        except Unmovable:
            return None

    # A pattern that was carried from a rule may have no native form.
    base = {key: value for key, value in moved.items() if render({key: value}) is not None}
    wanted = {key: value for key, value in base.items() if key in now}
    lost = []
    for key in sorted(now.keys() & edited, key=lambda key: (key != "command", key)):
        if render(wanted | {key: now[key]}) is None:
            lost.append(key)
        else:
            wanted[key] = now[key]
    old, new = (render(base) if moved else None) or {}, render(wanted) or {}
    for key in edited:
        without = {other: value for other, value in wanted.items() if other != key}
        if key in wanted and key not in (*lost, "type") and render(without) == new:
            lost.append(key)
    if _LAUNCH.intersection(lost):
        return native, edited  # Half of a new way to start it would be worse than the old one.
    changes = {key: new.get(key) for key in old | new if old.get(key) != new.get(key)}
    return {key: value for key, value in (native | changes).items() if value is not None}, lost
