"""Sets one key of the `toolSearch` section."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from toolsearch.config.edit import disk
from toolsearch.config.edit.document import Document, Keys, Table
from toolsearch.config.edit.entries import edit_lock
from toolsearch.config.environment import Environment
from toolsearch.config.options import read_settings
from toolsearch.config.reader import ConfigObject
from toolsearch.config.system_variables import keyed
from toolsearch.config.variables import Expander, variables_in
from toolsearch.errors import ConfigError

SECTION = "toolSearch"


def set_key(
    paths: Sequence[Path], home: Path, keys: Keys, value: Any, *, secret: bool, tracked: bool
) -> Document:
    """Edits the last of `paths` that has the top key, or else `home`. None takes the key out.

    Nothing is written unless the proxy would take the result. Returns the edited file.
    """
    with edit_lock():
        files = {path: Document.read(path) for path in paths}
        holders = [file for file in files.values() if keys[0] in file.table((SECTION,))]
        file = holders[-1] if holders else files[home]
        before = file.table((SECTION,))
        section = _with(before, keys, value)
        sections = {path: other.table((SECTION,)) for path, other in files.items()}
        # With null in it, a misspelt key is found even when it is to be taken out.
        _check(
            sections | {file.path: section if value is not None or keys[1:] else {keys[0]: None}}
        )
        if file.data.get(SECTION) is not None:
            file = file.amend((SECTION,), section)
        elif value is not None:
            file = file.put((SECTION,), section)
        if file.changed:
            disk.require_writable(file.path)
            if secret and not tracked:
                disk.require_untracked(file.path)
            disk.save(file, private=secret)
    return file


def _with(table: Table, keys: Keys, value: Any) -> Table:
    if keys[1:]:
        inner = table.get(keys[0])
        if value is None and not isinstance(inner, dict):
            return table
        value = _with(inner if isinstance(inner, dict) else {}, keys[1:], value)
    changed = {**table, keys[0]: value}
    return {key: item for key, item in changed.items() if key != keys[0] or item is not None}


def _check(sections: dict[Path, Table]) -> None:
    """A variable may be set only where the client runs, so one that is unset gets a stand-in."""
    stand_ins = dict.fromkeys(variables_in([*sections.values()]), "https://example.com/stand-in")
    expander = Expander(Environment(variables=keyed(stand_ins) | dict(Environment().variables)))
    try:
        read_settings([ConfigObject(s, path, SECTION, expander) for path, s in sections.items()])
    except ConfigError as error:
        raise ConfigError(f"{error} Nothing was changed.") from None
