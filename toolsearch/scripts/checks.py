"""Finds the mistakes that would stop a script half-way, after some of its calls had run."""

import ast
import re
from collections.abc import Iterator

from toolsearch.catalog.names import CALL_TOOL

_WRITTEN_NAME = re.compile(rf"""^[^#\n]*?\b{CALL_TOOL}\(\s*(["'])([^"'\\\n]*)\1\s*[,)]""", re.M)
_ADD_AWAIT = f"the result of {CALL_TOOL} must be awaited, as in (await {CALL_TOOL}(...))[0]."


class Source:
    """A script's text, as read by this process's Python. The sandbox judges its syntax."""

    def __init__(self, code: str) -> None:
        self._code = code
        try:
            self._nodes = list(ast.walk(ast.parse(code)))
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
        found = ((getattr(n, "lineno", 1), why) for n in self._nodes if (why := _mistake(n)))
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


def _mistake(node: ast.AST) -> str | None:
    match node:
        case ast.Expr(value) | ast.Subscript(value) | ast.Attribute(value) if _calls(
            value, CALL_TOOL
        ):
            return _ADD_AWAIT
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
