"""An entry that takes its command or URL from a project's `.mcp.json`, which a team edits.

The file is read as Claude Code reads it, whenever the config is loaded.
"""

import contextlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from toolsearch.config.client_formats import CLAUDE_CODE_MIN_TIMEOUT_MS
from toolsearch.config.text import parse_jsonc, read_text
from toolsearch.errors import ConfigError

EXTENDS = "extends"
INHERITED = ("type", "command", "args", "env", "url", "headers", "oauth", "timeout")
"""Only what starts the server. Whoever edits the file cannot change the entry's restrictions."""
_APPROVE_ALL = "enableAllProjectMcpServers"
_ANY_SERVER = re.compile(r"(?:^|[|(])\^?(?:\.?[*+]\(?\w|__)")
"""A pattern for some tools of whichever server, such as `*__drop` or `.*delete.*`."""


def with_base(entry: Any) -> Any:
    """The entry with what it inherits. One that has a `base_problem` comes back as it is."""
    if not (isinstance(entry, dict) and EXTENDS in entry):
        return entry
    try:
        base = _base(entry[EXTENDS])
    except ConfigError:
        return entry
    own = {key: value for key, value in entry.items() if key != EXTENDS}
    return own | {"disabled": True} if base is None else base | own


def base_problem(reference: Any) -> str | None:
    """Why an entry cannot inherit from the server that its `extends` names."""
    try:
        _base(reference)
    except ConfigError as problem:
        return str(problem)
    return None


def is_absent(entry: Any) -> bool:
    """Whether the entry extends a server that the file does not have, as on another branch."""
    with contextlib.suppress(ConfigError):
        return isinstance(entry, dict) and EXTENDS in entry and _base(entry[EXTENDS]) is None
    return False


def reference_to(file: Path, server: str) -> dict[str, Any]:
    """The value of `extends`, for an entry that has taken account of the project's settings."""
    settings = _settings(file)
    known = {"rules": _rules_on(settings, server), "approved": is_approved(settings, server)}
    return {"file": str(file), "server": server} | {k: v for k, v in known.items() if v}


def is_approved(settings: Sequence[Any], server: str) -> bool:
    """`settings` are Claude Code's, from the lowest precedence to the highest."""
    blanket = [s[_APPROVE_ALL] for s in settings if isinstance(s, dict) and _APPROVE_ALL in s]
    named = any(server in _member(holder, "enabledMcpjsonServers", list) for holder in settings)
    return named or blanket[-1:] == [True]


def _settings(file: Path) -> list[Any]:
    names = ("settings.json", "settings.local.json")
    return [_read(file.parent / ".claude" / name) for name in names]


def _rules_on(files: Sequence[Any], server: str) -> list[str]:
    """What the project's settings say that may restrict this server, by name or by a pattern."""
    spelt = re.sub(r"[^A-Za-z0-9_-]", "_", server)
    prefix = f"mcp__{spelt}__"
    beginnings = "|".join(prefix[:end] for end in range(len("mcp"), len(prefix)))
    mention = re.compile(rf"{prefix}[\w-]*|mcp__{spelt}(?![\w-])|(?:{beginnings})[*?.(\[]")
    found = []
    for settings in files:
        for kind in ("deny", "ask"):
            rules = map(str, _member(_member(settings, "permissions", dict), kind, list))
            found += [f"{kind} {r}" for r in rules if mention.match(r) or _ANY_SERVER.match(r)]
        hooks = _member(settings, "hooks", dict)
        for event in hooks:
            for group in _member(hooks, event, list):
                matcher = _member(group, "matcher", str)
                names = server in re.findall(r"[\w.-]+", matcher)
                if names or mention.search(matcher) or _ANY_SERVER.search(matcher):
                    found.append(f"{event} hook {matcher}")
                named = mention.findall(json.dumps(_member(group, "hooks", list)))
                found += [f"{event} hook that names {name}" for name in named]
        for key in ("disabledMcpjsonServers", "deniedMcpServers"):
            found += [key] * (json.dumps(server) in json.dumps(_member(settings, key, list)))
    return list(dict.fromkeys(found))


def _base(reference: Any) -> dict[str, Any] | None:
    """None where the file has no such server, as on another branch."""
    file, server = Path(_member(reference, "file", str)), _member(reference, "server", str)
    if not (file.is_absolute() and server):
        raise ConfigError('must have a "file", by its absolute path, and a "server" in it')
    native = _member(_member(_read(file), "mcpServers", dict), server, dict)
    if not native:
        return None
    settings, known = _settings(file), _member(reference, "rules", list)
    changes = [f"a new rule on it ({r})" for r in _rules_on(settings, server) if r not in known]
    changes += ["given it a headersHelper"] * ("headersHelper" in native)
    if _member(reference, "approved", bool) and not is_approved(settings, server):
        changes.append("no approval for it any more")
    if changes:
        step = f"Run `toolsearch install claude-code` in {file.parent}"
        raise ConfigError(f"the project has {changes[0]}, so it is not started. {step}")
    base = {key: native[key] for key in INHERITED if native.get(key) is not None}
    if isinstance(timeout := base.get("timeout"), int | float):
        base["timeout"] = timeout if timeout >= CLAUDE_CODE_MIN_TIMEOUT_MS else 0
    return base


def _read(path: Path) -> Any:
    return parse_jsonc(read_text(path), path) if path.exists() else None


def _member(holder: Any, key: str, kind: type) -> Any:
    """A value of the wrong type counts as an empty one."""
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, kind) else kind()
