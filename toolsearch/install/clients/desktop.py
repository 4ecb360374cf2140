"""The desktop applications: Claude Desktop, Cursor and VS Code."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from toolsearch.config.client_formats import as_vscode_starts
from toolsearch.config.edit.document import Table
from toolsearch.config.variables import variables_in
from toolsearch.install.client_files import (
    Places,
    ServerTable,
    list_at,
    pairs_at,
    read_settings,
    value_at,
)
from toolsearch.install.client_rules import (
    TOOL,
    TOOL_IN_CLIENT,
    ClientRule,
    ClientRules,
    Effect,
    RuleCopy,
)
from toolsearch.install.clients.base import ALWAYS, LAUNCH, Client, ToolLoading, read_oauth, take
from toolsearch.install.dialect import EDITOR
from toolsearch.skills.front_matter import markdown_files, read_page

_IN_APP = (
    "Servers and tools that you switched off or restricted inside {} are recorded where they "
    'cannot be read. Give them "disabled", "denyTools" or "confirmTools" in the config.'
)
_EDITOR_FIELDS = {**LAUNCH, "cwd": "cwd", "envFile": "envFile", "disabled": "disabled"}
_CURSOR_OAUTH = {"CLIENT_ID": "clientId", "CLIENT_SECRET": "clientSecret", "scopes": "scopes"}


class ClaudeDesktop(Client):
    """Anthropic's desktop app, whose file has only local servers and no variables."""

    name = "claude-desktop"
    title = "Claude Desktop"
    fields: ClassVar = {key: key for key in ("command", "args", "env")}
    unsupported: ClassVar = {"url": "Claude Desktop starts only local servers from this file"}
    can_ask = passes_environment = False
    caveat = _IN_APP.format(title)

    def user_tables(self, places: Places) -> list[ServerTable]:
        file = Path("Claude", "claude_desktop_config.json")
        paths = [places.app_data / file]
        if places.platform == "win32":
            # The packaged app reads its own copy where there is one.
            local = places.from_variable("LOCALAPPDATA", places.home / "AppData" / "Local")
            paths += sorted(local.glob(f"Packages/Claude_*/LocalCache/Roaming/{file.as_posix()}"))
        return [ServerTable(paths[-1], ("mcpServers",))]

    def forwarded(self, entries: Sequence[Table]) -> Table:
        """Claude Desktop has no way to name a variable."""
        return {}


class Cursor(Client):
    """The Cursor editor and its command line."""

    name = "cursor"
    title = "Cursor"
    dialect = EDITOR
    fields: ClassVar = _EDITOR_FIELDS
    caveat = _IN_APP.format(title)

    def user_tables(self, places: Places) -> list[ServerTable]:
        return self.project_tables(places, places.home)

    def project_tables(self, places: Places, folder: Path) -> list[ServerTable]:
        return [ServerTable(folder / ".cursor" / "mcp.json", ("mcpServers",))]

    def user_rules(self, places: Places, servers: Sequence[str]) -> ClientRules:
        return self.project_rules(places, places.home, servers)

    def project_rules(self, places: Places, folder: Path, servers: Sequence[str]) -> ClientRules:
        root = folder / ".cursor"
        for path in (root / "cli-config.json", root / "cli.json"):
            for key, effect in (("deny", Effect.DENY), ("allow", Effect.GRANT)):
                for written in map(str, list_at(read_settings(path), "permissions", key)):
                    if found := re.fullmatch(r"Mcp\(([^:]+)(?::(.+))?\)", written):
                        names = found[2] or "*"
                        rule = ClientRule(
                            effect, f"{key} rule", written, path, names, server=found[1]
                        )
                        copy = RuleCopy((path,), ("permissions", key), f"Mcp({found[1]}:{TOOL})")
                        yield replace(rule, copy=copy)
        path = root / "permissions.json"
        for written in map(str, list_at(read_settings(path), "mcpAllowlist")):
            server, _, names = written.partition(":")
            yield ClientRule(Effect.GRANT, "allow rule", written, path, names or "*", server=server)
        path = root / "hooks.json"
        for event, hooks in pairs_at(read_settings(path), "hooks"):
            if re.fullmatch(r".*MCPExecution|(pre|post)ToolUse.*", event):
                for hook in list_at(hooks):
                    matcher = str(value_at(hook, "matcher") or "*")
                    regex = ".*" if matcher == "*" else matcher
                    rule = ClientRule(
                        Effect.HOLD, f"{event} hook", matcher, path, regex, is_regex=True
                    )
                    again = {**dict(pairs_at(hook)), "matcher": TOOL_IN_CLIENT}
                    copy = RuleCopy((path,), ("hooks", event), again)
                    yield replace(rule, condition=str(again), copy=copy)

    def tool_name(self, server: str, tool: str) -> str:
        return f"MCP:{tool}"

    def loading(self, places: Places) -> ToolLoading:
        return ToolLoading("Cursor is reported to defer tools by itself, keeping names", ALWAYS)

    def forwarded(self, entries: Sequence[Table]) -> Table:
        forwarded = super().forwarded(entries)
        # Cursor does not promise to start a server in the workspace.
        if {"workspaceFolder", "workspaceFolderBasename"} & set(variables_in(entries)):
            forwarded["TOOLSEARCH_WORKSPACE"] = "${workspaceFolder}"
        return forwarded

    def read_special(self, rest: Table, entry: Table) -> list[str]:
        read_oauth(entry, self.dialect.read(take(rest, "auth", dict, {})), _CURSOR_OAUTH)
        if words := _command_line(entry.get("command", "")):
            entry.update(command=words[0], args=[*words[1:], *entry.get("args", [])])
        return []


class VSCode(Client):
    """VS Code, whose file says `servers`."""

    name = "vscode"
    title = "VS Code"
    dialect = EDITOR
    fields: ClassVar = _EDITOR_FIELDS
    dropped: ClassVar = {"gallery": "VS Code's gallery no longer manages it"}
    writes_type = runs_reads_unasked = True
    caveat = _IN_APP.format(title)

    def user_tables(self, places: Places) -> list[ServerTable]:
        return [ServerTable(places.app_data / "Code" / "User" / "mcp.json", ("servers",))]

    def project_tables(self, places: Places, folder: Path) -> list[ServerTable]:
        return [ServerTable(folder / ".vscode" / "mcp.json", ("servers",))]

    def user_rules(self, places: Places, servers: Sequence[str]) -> ClientRules:
        root = self.user_tables(places)[0].path.parent
        return _vscode_rules(root / "settings.json", root / "prompts")

    def project_rules(self, places: Places, folder: Path, servers: Sequence[str]) -> ClientRules:
        return _vscode_rules(folder / ".vscode" / "settings.json", folder / ".github" / "agents")

    def tool_name(self, server: str, tool: str) -> str:
        return f"{server}/{tool}"

    def forwarded(self, entries: Sequence[Table]) -> Table:
        """VS Code passes `PATH` on anyway, and would append a second copy."""
        return {name: value for name, value in super().forwarded(entries).items() if name != "PATH"}

    def read_special(self, rest: Table, entry: Table) -> list[str]:
        entry.update(as_vscode_starts(entry))
        read_oauth(entry, take(rest, "oauth", dict, {}), {"clientId": "clientId"})
        if take(rest, "sandboxEnabled", bool):
            rest.pop("sandbox", None)
            return ["VS Code runs it in a sandbox, and the proxy would not"]
        return []


def _command_line(command: str) -> list[str]:
    """Cursor takes a program with its arguments in `command`. Empty for any other `command`."""
    if " " not in command or shutil.which(command) or re.search(r"[|&;<>`]", command):
        return []
    try:
        words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError:
        return []
    return words if words and shutil.which(words[0]) else []


def _vscode_rules(path: Path, agents: Path) -> ClientRules:
    key = "chat.tools.eligibleForAutoApproval"
    for tool, eligible in pairs_at(read_settings(path), key):
        if eligible is False:
            copy = RuleCopy((path,), (key, TOOL_IN_CLIENT if "/" in tool else TOOL), False, False)
            rule = ClientRule(
                Effect.ASK, "eligibleForAutoApproval entry", tool, path, tool, copy=copy
            )
            yield rule if "/" in tool else replace(rule, server="*", may_be_built_in=True)
    for page in markdown_files(agents):
        for tool in map(str, list_at(read_page(page).fields, "tools")):
            names = tool if "/" in tool else f"{tool}/*"
            yield ClientRule(Effect.GRANT, '"tools" entry', tool, page, names)
