"""What a client's own file means to that client, where the proxy would read it otherwise."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toolsearch.errors import ConfigError

CLAUDE_CODE_FILES = (".claude.json", ".mcp.json")
CLAUDE_CODE_MIN_TIMEOUT_MS = 1000
"""Claude Code ignores a shorter `timeout`."""
_BARE_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)")


def as_vscode_starts(entry: Mapping[str, Any]) -> dict[str, Any]:
    """VS Code expands a `~` that begins an argument, and appends `PATH` to its own."""
    changed = dict(entry)
    if isinstance(args := entry.get("args"), list):
        changed["args"] = [
            re.sub(r"^~(?=$|[/\\])", "${userHome}", arg) if isinstance(arg, str) else arg
            for arg in args
        ]
    if isinstance(env := entry.get("env"), dict):
        changed["env"] = {
            name: f"${{PATH}}{os.pathsep}{value}" if name.upper() == "PATH" and value else value
            for name, value in env.items()
        }
    return changed


def refuse_toml(path: Path) -> None:
    if path.suffix == ".toml":
        raise ConfigError(
            f"{path}: the proxy's config is JSON. If this is Codex's file, {install_hint('codex')}."
        )


def gemini_only(path: Path, data: Mapping[str, Any], name: str, entry: Any) -> str | None:
    """If this is Gemini CLI's file, what it says of the server that only Gemini CLI honours."""
    if not isinstance(entry, dict):
        return None
    if not ("mcp" in data or "httpUrl" in entry or path.name == "settings.json"):
        return None
    lists = data["mcp"] if isinstance(data.get("mcp"), dict) else {}
    allowed, excluded = (
        [str(item).lower().strip() for item in found] if isinstance(found, list) else []
        for found in (lists.get("allowed"), lists.get("excluded"))
    )
    if not (path.name == "settings.json" or allowed or excluded or "httpUrl" in entry):
        return None
    if name.lower() in excluded or (allowed and name.lower() not in allowed):
        key = "excluded" if name.lower() in excluded else "allowed"
        return f"Gemini CLI's mcp.{key} leaves it out. For that file, {install_hint('gemini')}"
    values = json.dumps([entry.get(key) for key in ("env", "headers", "url", "httpUrl")])
    # In an argument with spaces, a `$name` may be a script's own.
    args = entry["args"] if isinstance(entry.get("args"), list) else []
    whole_args = [arg for arg in args if isinstance(arg, str) and " " not in arg]
    if _BARE_VARIABLE.search(values) or any(map(_BARE_VARIABLE.search, whole_args)):
        return (
            "has a variable written as $NAME, which Gemini CLI expands and the proxy would send "
            f"as text. Write ${{NAME}}, or {install_hint('gemini')}"
        )
    return None


def install_hint(client: str) -> str:
    return f"run `toolsearch install {client}`, which translates it"
