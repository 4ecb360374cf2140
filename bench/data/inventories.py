"""Installs 16 published servers, and records what each answers to `tools/list`.

This runs other people's code. Each server gets a throw-away home, placeholder tokens and no
telemetry, and its API and proxy addresses are a closed port of our own. No tool is called.
"""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import Json
from toolsearch.report.probe import Probe

_TOKEN = "placeholder"
# A server may name its folder in its instructions, which must not differ from run to run.
_SHOWN_FOLDER = "/srv/files"


@dataclass(frozen=True)
class Published:
    """A server on npm or PyPI. In `command` and `env`, {folder} and {url} are filled in."""

    registry: str
    package: str
    version: str
    tools: int
    command: str
    env: Mapping[str, str] = field(default_factory=dict)
    licence: str = "MIT"


def _reference(name: str, version: str, tools: int, command: str = "") -> Published:
    package = f"@modelcontextprotocol/server-{name}"
    return Published("npm", package, version, tools, command or f"mcp-server-{name}")


SERVERS = {
    "atlassian": Published(
        "pypi", "mcp-atlassian", "0.23.1", 98, "mcp-atlassian",
        {"JIRA_URL": "{url}", "JIRA_PERSONAL_TOKEN": _TOKEN, "CONFLUENCE_URL": "{url}",
         "CONFLUENCE_PERSONAL_TOKEN": _TOKEN, "TOOLSETS": "all"},
    ),
    "chart": Published("npm", "@antv/mcp-server-chart", "0.9.10", 27, "mcp-server-chart"),
    "chrome-devtools": Published(
        "npm", "chrome-devtools-mcp", "1.13.0", 33, "chrome-devtools-mcp",
        {"CHROME_DEVTOOLS_MCP_NO_USAGE_STATISTICS": "1",
         "CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS": "1"},
        licence="Apache-2.0",
    ),
    "context7": Published(
        "npm", "@upstash/context7-mcp", "4.7.1", 2, "context7-mcp", {"CONTEXT7_API_URL": "{url}"}
    ),
    "everything": _reference("everything", "2026.8.31", 13),
    "excel": Published(
        "pypi", "excel-mcp-server", "2.2.2", 46, "excel-mcp-server stdio",
        {"EXCEL_FILES_PATH": "{folder}"},
    ),
    "filesystem": _reference("filesystem", "2026.8.31", 14, "mcp-server-filesystem {folder}"),
    "firecrawl": Published(
        "npm", "firecrawl-mcp", "3.26.0", 29, "firecrawl-mcp",
        {"FIRECRAWL_API_KEY": _TOKEN, "FIRECRAWL_API_URL": "{url}"},
    ),
    "git": Published("pypi", "mcp-server-git", "2026.10.19", 12, "mcp-server-git"),
    "github": _reference("github", "2025.4.8", 26),
    "gitlab": Published(
        "npm", "@zereight/mcp-gitlab", "2.1.64", 262, "mcp-gitlab",
        {"GITLAB_PERSONAL_ACCESS_TOKEN": _TOKEN, "GITLAB_API_URL": "{url}",
         "GITLAB_TOOLSETS": "all", "GITLAB_DISABLE_VERSION_CHECK": "true"},
    ),
    "memory": _reference("memory", "2026.8.31", 9),
    "notion": Published(
        "npm", "@notionhq/notion-mcp-server", "2.5.2", 24, "notion-mcp-server",
        {"NOTION_TOKEN": _TOKEN, "BASE_URL": "{url}"},
    ),
    "playwright": Published(
        "npm", "@playwright/mcp", "0.0.86", 25, "playwright-mcp", licence="Apache-2.0"
    ),
    "system-monitor": _reference("system-monitor", "2.0.3", 2, "mcp-system-monitor-server --stdio"),
    "time": Published(
        "pypi", "mcp-server-time", "2026.10.19", 2, "mcp-server-time --local-timezone UTC"
    ),
}  # fmt: skip


def record_all(packages: Path) -> dict[str, Json]:
    """Return each server's inventory. What is already installed in `packages` is used again."""
    inventories = {}
    for name, server in SERVERS.items():
        print(f"inventories: {server.package} {server.version}", file=sys.stderr)
        inventories[name] = record(server, install(server, packages.absolute()))
    return inventories


def install(server: Published, packages: Path) -> Path:
    """Return the folder of the server's programs. It shares no dependency with another server."""
    folder = packages / f"{server.package.replace('/', '-')}-{server.version}"
    commands: Sequence[Sequence[str | Path]]
    if server.registry == "npm":
        programs = folder / "node_modules" / ".bin"
        options = ("--ignore-scripts", "--no-audit", "--no-fund", "--prefix", folder)
        commands = [["npm", "install", *options, f"{server.package}@{server.version}"]]
    else:
        programs = folder / "bin"
        pip = (programs / "python", "-m", "pip", "install", "--no-compile")
        commands = [
            [sys.executable, "-m", "venv", folder],
            [*pip, f"{server.package}=={server.version}"],
        ]
    receipt = folder / "installed"  # Written last, so that an interrupted install is made again.
    if not receipt.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for command in commands:
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                raise ToolsearchError(f"{server.package} did not install: {done.stderr[-600:]}")
        receipt.touch()
    return programs


def record(server: Published, programs: Path) -> Json:
    with tempfile.TemporaryDirectory() as home, contextlib.chdir(home), socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        places = {"folder": os.getcwd(), "url": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        env = {"HOME": home, "PATH": os.environ["PATH"], "DO_NOT_TRACK": "1"}
        env |= {"FASTMCP_CHECK_FOR_UPDATES": "off", "NODE_USE_ENV_PROXY": "1"}
        env["PYTHONHASHSEED"] = "0"  # mcp-atlassian writes a set into four of its schemas.
        env |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), places["url"])
        env |= {name: value.format(**places) for name, value in server.env.items()}
        program, *arguments = (word.format(**places) for word in server.command.split())
        with Probe(server.package, [programs / program, *arguments], env) as probe:
            tools, instructions = probe.open()
    if len(tools) != server.tools:
        raise ToolsearchError(
            f"{server.package} listed {len(tools)} tools, and the benchmarks expect {server.tools}."
        )
    return {
        "package": server.package,
        "version": server.version,
        "licence": server.licence,
        "instructions": instructions.replace(places["folder"], _SHOWN_FOLDER) or None,
        "tools": tools,
    }
