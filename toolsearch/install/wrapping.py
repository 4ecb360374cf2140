"""A native entry whose command runs behind `toolsearch wrap`, and the way back.

Only `command` and `args` change, and the old ones follow `--`. So the client goes on applying its
own variables, folder, limits and rules, no secret moves, and an entry can be unwrapped by itself.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import toolsearch
from toolsearch.config.edit.document import Table
from toolsearch.errors import ToolsearchError
from toolsearch.install.client_files import list_at, value_at
from toolsearch.install.clients.base import Client

RANKER = "toolsearch-ranker"
"""The name that `toolsearch hook` is registered under."""


def wrapped(client: Client, name: str, native: Table, options: Sequence[str]) -> Table:
    """`native` is not wrapped yet. `options` are for `toolsearch wrap`."""
    entry = client.translate(native).entry
    configured = [word for variable in entry.get("env", {}) for word in ("--env", variable)]
    configured += ["--cwd"] * ("cwd" in entry)
    command, *start = program()
    own = [native["command"], *list_at(native, "args")]
    args = [*start, "wrap", "--name", name, *configured, *options, "--", *own]
    return {**native, "command": command, "args": args}


def unwrapped(native: Any) -> Any:
    """The entry as it would be without the wrapper. One that has none comes back as it is."""
    args = list_at(native, "args")
    end = args.index("--") if "--" in args[:-1] else 0
    start = args.index("wrap") if "wrap" in args[:end] else None
    if start is None or "toolsearch" not in str([value_at(native, "command"), *args[:start]]):
        return native
    command, *own = args[end + 1 :]
    plain = {**native, "command": command, "args": own}
    return {key: value for key, value in plain.items() if own or key != "args"}


def is_wrapped(native: Any) -> bool:
    return unwrapped(native) is not native


def unshared(native: Any) -> Any:
    """The entry without its wrapper's `--shared`. One that has none comes back as it is."""
    args = list_at(native, "args")
    if not (is_wrapped(native) and "--shared" in args[: args.index("--")]):
        return native
    at = args.index("--shared")
    return {**native, "args": [*args[:at], *args[at + 1 :]]}


def is_shared(native: Any) -> bool:
    return unshared(native) is not native


def is_ranker(name: str, native: Any) -> bool:
    return name == RANKER and "hook" in list_at(native, "args")


def server_entry(client: Client, native: Table) -> Table:
    """The entry in the proxy's form that shares its saved listing with the wrapper.

    Raises `Unmovable` for an entry that cannot be read.
    """
    entry = dict(client.translate(native).entry)
    if "cwd" in entry:
        entry["cwd"] = os.path.realpath(os.path.expanduser(entry["cwd"]))
    if not client.passes_environment:  # Such a client passes on no variable that is unset.
        entry["env"] = {
            name: value
            for name, value in entry.get("env", {}).items()
            if name in os.environ or value != f"${{{name}:-}}"
        }
    return entry


@cache
def program() -> list[str]:
    """The words that start this very package, whatever the entry's `PYTHONPATH` or `PYTHONHOME`."""
    python, package = [sys.executable, "-E", "-P"], os.path.dirname(toolsearch.__file__)
    same = f"import os, toolsearch; assert os.path.samefile(toolsearch.__path__[0], {package!r})"
    if subprocess.run([*python, "-c", same], capture_output=True).returncode == 0:
        return [*python, "-m", "toolsearch"]
    # A checkout that is not installed.
    path = f"import sys; sys.path.insert(0, {os.path.dirname(package)!r})"
    words = [*python, "-c", f"{path}; import toolsearch.__main__"]
    if subprocess.run([*words, "wrap", "--help"], capture_output=True).returncode == 0:
        return words
    raise ToolsearchError(
        f"{sys.executable} finds toolsearch's libraries only through PYTHONPATH, which a server's "
        "entry may change. Install toolsearch with pip, pipx or `uv tool install`."
    )
