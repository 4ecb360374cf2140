"""Finds the mistakes that would stop a script half-way, after some of its calls had run."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from toolsearch.catalog.names import CALL_TOOL

_WRITTEN_NAME = re.compile(rf"""^[^#\n]*?\b{CALL_TOOL}\(\s*(["'])([^"'\\\n]*)\1\s*[,)]""", re.M)
_READ = (ast.Call, ast.Expr, ast.Subscript, ast.Attribute, ast.AsyncFunctionDef)


class Source:
    """A script's text, as read by this process's Python. The sandbox judges its syntax."""

    def __init__(self, code: str) -> None:
        self._code = code
        try:
            self._nodes = _nodes_in(ast.parse(code))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            self._nodes = []

    def tool_names(self) -> dict[str, int]:
        """The names that are written out in calls, each with the first line that has it."""
        names: dict[str, int] = {}
        for line, name in sorted(self._written_names()):
            names.setdefault(name, line)
        return names

    def first_mistake(self) -> tuple[int, str] | None:
        """Its line, and what to write instead."""
        functions = [n for n in self._nodes if isinstance(n, ast.AsyncFunctionDef)]
        awaitable = {CALL_TOOL, *(each.name for each in functions if not each.col_offset)}
        found = (
            (getattr(n, "lineno", 1), why) for n in self._nodes if (why := _mistake(n, awaitable))
        )
        return min(found, default=None)

    def _written_names(self) -> Iterator[tuple[int, str]]:
        for node in self._nodes:
            if isinstance(node, ast.Call) and _calls(node, CALL_TOOL):
                for name in [*node.args[:1], *(k.value for k in node.keywords if k.arg == "name")]:
                    if isinstance(name, ast.Constant) and isinstance(name.value, str):
                        yield name.lineno, name.value
        if not self._nodes:
            # The sandbox takes newer syntax than Python 3.11 does, such as f"{row["id"]}".
            for found in _WRITTEN_NAME.finditer(self._code):
                yield self._code.count("\n", 0, found.start(2)) + 1, found[2]


def _nodes_in(tree: ast.AST) -> list[ast.AST]:
    """The tree, and the nodes that a check reads. `ast.walk` takes longer than the parser."""
    nodes: list[Any] = [tree]
    for node in nodes:
        if isinstance(node, list):
            nodes += node
        elif isinstance(node, ast.AST):
            nodes += vars(node).values()
    return [tree, *(node for node in nodes if isinstance(node, _READ))]


def _mistake(node: ast.AST, awaitable: set[str]) -> str | None:
    match node:
        case (
            ast.Expr(ast.Call(ast.Name(name)))
            | ast.Subscript(ast.Call(ast.Name(name)))
            | ast.Attribute(ast.Call(ast.Name(name)))
        ) if name in awaitable:
            return f"the result of {name} must be awaited, as in (await {name}(...))[0]."
        case ast.Call(args=[ast.GeneratorExp(), *_]) if _calls(node, "next"):
            return "next(x for ...) is not supported. Write next(iter([x for ...]))."
        case ast.Call(args=[_, ast.Lambda(), *_]) if _calls(node, "re.sub"):
            return "re.sub takes no function here. Loop over re.finditer."
        case ast.Call(keywords=keywords) if _calls(node, "asyncio.gather") and keywords:
            return "gather takes no return_exceptions here. Use try in an async def of your own."
    return None


def _calls(node: ast.AST, function: str) -> bool:
    match node:
        case ast.Call(ast.Name(name)):
            return name == function
        case ast.Call(ast.Attribute(ast.Name(module), name)):
            return f"{module}.{name}" == function
    return False
