"""One row of the audit."""

from dataclasses import dataclass
from pathlib import Path

SKILL, COMMAND, SUBAGENT, HOOK, MEMORY, SERVER = SURFACES = (
    "skill",
    "command",
    "subagent",
    "hook",
    "CLAUDE.md",
    "MCP server",
)


@dataclass(frozen=True)
class Item:
    surface: str
    name: str
    scope: str
    """`user`, `project`, `managed`, or `plugin NAME`."""
    path: Path
    resident: float | None = 0
    """Tokens; None for a server that was not measured."""
    on_demand: float | None = 0
    note: str = ""
    upfront: float | None = None
    """For a server: resident with every definition loaded."""
    deferred: float | None = None
    """For a server: resident with only its names and instructions."""
