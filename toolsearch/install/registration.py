"""The entry that starts the proxy: by an absolute path, with no shell, from any folder."""

import math
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from toolsearch import __version__
from toolsearch.config.edit.document import Table
from toolsearch.config.environment import PROCESS, PROJECT_CONFIG
from toolsearch.errors import ConfigError, ToolsearchError
from toolsearch.install.client_files import value_at
from toolsearch.install.clients.base import Client
from toolsearch.install.clients.claude_code import ClaudeCode
from toolsearch.install.journal import InstalledScope
from toolsearch.install.scopes import proxy_arguments

_OPTIONS = ("--client", "--config", "--index")
# Where the model is cached. A client may filter these out, or never have had them.
_CACHES = ("HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME")
_TRIAL_SECONDS = 60
_PASSWORD = re.compile(r"://[^/@]*:[^@]*@|://.*[?&](ssl)?password=")


def index_place(named: str | None) -> str:
    """The index as an absolute path or a URL, so that it is the same from any folder."""
    index = named or PROCESS.default_index
    return index if "://" in index else os.path.abspath(os.path.expanduser(index))


def launch(client: str | None, configs: Sequence[Path], index: str) -> Table:
    """The command that starts the proxy, in the form of an entry in the proxy's config."""
    if _PASSWORD.search(index):
        raise ConfigError(
            "The index's URL has a password, which would be written into the client's file. "
            "Give --index a URL without it, and put the password in ~/.pgpass."
        )
    words, env = _program()
    args = [*words[1:], "serve", *(["--client", client] if client else [])]
    for config in configs:
        args += ["--config", str(config)]
    env = env | {name: os.environ[name] for name in _CACHES if os.environ.get(name)}
    if os.environ.get("TOOLSEARCH_STATE") or os.environ.get("XDG_STATE_HOME"):
        env["TOOLSEARCH_STATE"] = str(PROCESS.state_dir.absolute())
    entry = {"command": words[0], "args": [*args, "--index", index]}
    return entry | ({"env": env} if env else {})


def launch_for(client: Client, installed: InstalledScope) -> Table:
    """Claude Code warns of a conflict if a project's entry has other arguments than the user's."""
    if not (installed.project and isinstance(client, ClaudeCode)):
        return launch(client.name, installed.configs, installed.index)
    entry = launch(client.name, installed.configs[:-1], installed.index)
    return entry | {"env": entry.get("env", {}) | {PROJECT_CONFIG: str(installed.configs[-1])}}


def registration(
    client: Client, entry: Table, served: Sequence[Any], existing: Any, *, deferring: bool
) -> Table:
    """The native entry. `served` is all that the proxy will read; `existing` may hold edits."""
    entry = {**entry, "args": entry["args"] + split_options(existing)[1]}
    if env := client.forwarded(served) | entry.get("env", {}):
        entry["env"] = env
    waits = [
        value * scale
        for server in served
        for key, scale in (("timeout", 1), ("stallSeconds", 1000))
        if isinstance(value := value_at(server, key), int | float) and value < math.inf
    ]
    native = client.registration(entry, deferring=deferring, longest_ms=max(waits, default=0))
    merged = dict(existing or {})
    for key, value in native.items():
        old = merged.get(key)
        if isinstance(value, dict) and isinstance(old, dict):
            value = old | value
        elif key == "env_vars" and isinstance(old, list):
            value = old + [name for name in value if name not in old]
        elif "timeout" in key and isinstance(old, int | float):
            value = max(old, value)
        merged[key] = value
    return {key: value for key, value in merged.items() if value is not None}


def split_options(native: Any) -> tuple[Mapping[str, list[str]], list[str]]:
    """A registration's values for the options that `install` sets, and its other arguments."""
    values: dict[str, list[str]] = {option: [] for option in _OPTIONS}
    others = []
    words = iter(proxy_arguments(native) or ())
    for word in words:
        option, joined, value = word.partition("=")
        if option in values:
            values[option].append(value if joined else next(words, ""))
        else:
            others.append(word)
    if project := value_at(native, "env", PROJECT_CONFIG):
        values["--config"].append(str(project))
    return values, others


@cache
def _program() -> tuple[list[str], dict[str, str]]:
    """The first way to start this program that works when a client tries it."""
    script = Path(sysconfig.get_path("scripts"), "toolsearch" + ".exe" * (os.name == "nt"))
    # With -P, a `json.py` in the client's working folder is not imported in place of the real one.
    module = [sys.executable, "-P", "-m", "toolsearch"]
    checkout = {"PYTHONPATH": str(Path(__file__).parents[2])}
    kept = ("HOME", "USERPROFILE", "APPDATA", "SYSTEMROOT")
    bare = {name: os.environ[name] for name in kept if name in os.environ}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for words, env in (([str(script)], {}), (module, {}), (module, checkout)):
            try:
                said = subprocess.run(
                    [*words, "--version"],
                    cwd=folder,
                    env=bare | env,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=_TRIAL_SECONDS,
                ).stdout
            except (OSError, subprocess.SubprocessError):
                continue
            if __version__.encode() in said.split():
                return words, env
    raise ToolsearchError(
        f"{sys.executable} cannot start toolsearch without your shell's settings, so a client "
        "could not either. Install toolsearch with pip, pipx or `uv tool install`."
    )
