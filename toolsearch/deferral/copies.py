"""Finds the hits of an answer that are one tool on several servers, and so can share a row."""

from collections.abc import Container, Iterable, Sequence

from toolsearch.catalog.tool import Tool
from toolsearch.deferral.view import View


class Copies:
    """Tools are copies if they have one name, description and schema, and are called alike."""

    def __init__(self, view: View, listed: Container[str]) -> None:
        """A tool that the client has `listed` is called in another way, and is no copy."""
        self._view, self._listed = view, listed
        self._rows: dict[str, dict[Tool, dict[Tool, None]]] = {}
        """By the servers' own name for them, the tools that have a row, each with its copies."""

    def keep_apart(self, tools: Iterable[Tool]) -> None:
        """Gives each a row of its own."""
        for tool in tools:
            self._rows.setdefault(tool.name, {}).setdefault(tool, {})

    def row_for(self, tool: Tool) -> Tool:
        """The first tool seen that this one is a copy of, or else itself."""
        rows = self._rows.setdefault(tool.name, {})
        if tool not in rows:
            for row, copies in rows.items():
                if self._are_alike(row, tool):
                    copies[tool] = None
                    return row
            rows[tool] = {}
        return tool

    def of(self, tool: Tool) -> Sequence[Tool]:
        return [*self._rows.get(tool.name, {}).get(tool, ())]

    def _are_alike(self, one: Tool, other: Tool) -> bool:
        return (
            (one.title, one.description) == (other.title, other.description)
            and one.schema == other.schema
            and self._view.call_tool_for(one) == self._view.call_tool_for(other)
            and not (one.public in self._listed or other.public in self._listed)
        )
