"""An entry that takes its command or URL from a project's `.mcp.json`, which a team edits.

The file is read as Claude Code reads it, whenever the config is loaded.
"""

import json
import re
from pathlib import Path
from typing import Any

from toolsearch.config.client_formats import CLAUDE_CODE_MIN_TIMEOUT_MS
from toolsearch.config.text import parse_jsonc, read_text
from toolsearch.errors import ConfigError

EXTENDS = "extends"
INHERITED = ("type", "command", "args", "env", "url", "headers", "oauth", "timeout")
"""Only what starts the server. Whoever edits the file cannot change the entry's restrictions."""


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


def reference_to(file: Path, server: str) -> dict[str, Any]:
    """The value of `extends`, for an entry that has taken account of the project's rules."""
    rules = rules_on(file, server)
    return {"file": str(file), "server": server} | ({"rules": rules} if rules else {})


def rules_on(file: Path, server: str) -> list[str]:
    """What the project's settings say that may restrict this server, by name or by a pattern."""
    spelt = re.sub(r"[^A-Za-z0-9_-]", "_", server)
    mention = re.compile(rf"mcp__({spelt}(__|(?![\w-]))|[A-Za-z0-9-]*[*?.(\[])")
    found = []
    for name in ("settings.json", "settings.local.json"):
        settings = _read(file.parent / ".claude" / name)
        for kind in ("deny", "ask"):
            rules = _member(_member(settings, "permissions", dict), kind, list)
            found += [f"{kind} {rule}" for rule in rules if mention.search(str(rule))]
        hooks = _member(settings, "hooks", dict)
        for event in hooks:
            for group in _member(hooks, event, list):
                matcher = _member(group, "matcher", str)
                if mention.search(json.dumps(group)) or server in re.findall(r"[\w.-]+", matcher):
                    found.append(f"{event} hook {matcher or '*'}")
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
    new = [rule for rule in rules_on(file, server) if rule not in _member(reference, "rules", list)]
    if new or "headersHelper" in native:
        what = f"a new rule on it ({new[0]})" if new else "given it a headersHelper"
        step = f"Run `toolsearch install claude-code` in {file.parent}"
        raise ConfigError(f"the project has {what}, so it is not started. {step}")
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
