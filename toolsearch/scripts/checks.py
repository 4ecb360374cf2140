"""Finds the mistakes that would stop a script half-way, or let it succeed with nothing done."""

import ast
import builtins
from collections.abc import Iterator

from toolsearch.catalog.names.public import CALL_TOOL
from toolsearch.scripts.names import Names

_AWAITABLE = ("asyncio.gather", "asyncio.sleep", "asyncio.wait")
_LACKING_METHODS = {
    "difference_update": "a -= set(b)",
    "intersection_update": "a &= set(b)",
    "symmetric_difference_update": "a ^= set(b)",
    "format_map": "text.format(**fields)",
    "move_to_end": "d[key] = d.pop(key)",
    "relative_to": "str(path).removeprefix(folder)",
    "timetuple": "strftime or timestamp",
    "fromisocalendar": "a date plus a timedelta",
    "to_bytes": "bytes([...])",
}
_Def = ast.FunctionDef | ast.AsyncFunctionDef


def tool_names(nodes: list[ast.AST]) -> dict[str, int]:
    """The names that are written out in calls, each with the first line that has it."""
    written = [
        (name.lineno, name.value)
        for node in nodes
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == CALL_TOOL
        for name in [*node.args[:1], *(k.value for k in node.keywords if k.arg == "name")]
        if isinstance(name, ast.Constant) and isinstance(name.value, str)
    ]
    names: dict[str, int] = {}
    for line, name in sorted(written):
        names.setdefault(name, line)
    return names


def first_mistake(tree: ast.Module, nodes: list[ast.AST], names: Names) -> tuple[int, str] | None:
    """Its line, and what to write instead."""
    awaitable = {CALL_TOOL, *(n.name for n in tree.body if isinstance(n, ast.AsyncFunctionDef))}
    found = [
        (getattr(node, "lineno", 1), why)
        for node in nodes
        if (why := _mistake(node, awaitable, names))
    ]
    return min([*found, *_never_called(tree, nodes)], default=None)


def _mistake(node: ast.AST, awaitable: set[str], names: Names) -> str | None:
    match node:
        case ast.Expr(ast.Call(f)) | ast.Subscript(ast.Call(f)) | ast.Attribute(ast.Call(f)) if (
            getattr(f, "id", None) in awaitable or names.dotted(f) in _AWAITABLE
        ):
            name = ast.unparse(f)
            return f"the result of {name} must be awaited, as in (await {name}(...))[0]."
        case ast.Call(f, [ast.GeneratorExp() as items, *_]) if names.dotted(f) in (
            *("next", "any", "all"),
        ) and any(isinstance(part, ast.Await) for part in ast.walk(items)):
            return "this would make every call before it looks at one. Write a loop with break."
        case ast.Call(
            ast.Attribute(ast.Name(name), "extend" | "update"), [ast.GeneratorExp() as g]
        ) | ast.AugAssign(ast.Name(name), _, ast.GeneratorExp() as g) if _uses(g, name) > _uses(
            g.generators[0].iter, name
        ):
            return f"this would not see {name} grow. Write a loop that adds one item at a time."
        case ast.ImportFrom("re", [ast.alias("*")]):
            return "from re import * is not supported. Import re, or each name."
        case ast.Call(ast.Attribute(_, name)) if name in _LACKING_METHODS.keys() - names.methods:
            return f"{name} is not supported. Use {_LACKING_METHODS[name]}."
        case ast.Yield() | ast.YieldFrom():
            return "yield is not supported. Append to a list, and return that."
        case ast.AsyncFor():
            return "async for is not supported. Await a list, and loop over that."
        case ast.AsyncFunctionDef(name="__aenter__"):
            return "async with takes only a Semaphore or a Lock. Use try and finally."
        case ast.FunctionDef(name="__bool__"):
            return "__bool__ is not supported. Write a method, and call it."
        case ast.ClassDef(bases=bases) if any(
            name != "object" and hasattr(builtins, name) for name in map(names.dotted, bases)
        ):
            return "a built-in type cannot be subclassed. Use it as it is, as in ValueError(text)."
        case ast.ClassDef(body=body) if any(isinstance(n, _Def) and n.decorator_list for n in body):
            return "a method takes no decorator, such as @property. Write a plain method."
    return None


def _uses(node: ast.AST, name: str) -> int:
    return sum(getattr(part, "id", "") == name for part in ast.walk(node))


def _never_called(tree: ast.Module, nodes: list[ast.AST]) -> Iterator[tuple[int, str]]:
    """An unused helper does no harm. An unused function that holds the whole job does."""
    functions = [node for node in tree.body if isinstance(node, _Def)]
    if not functions:
        return
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    outside = {
        getattr(node, "id", None)
        for statement in tree.body
        if not isinstance(statement, _Def)
        for node in ast.walk(statement)
    }
    idle = outside.isdisjoint([CALL_TOOL, *(function.name for function in functions)])
    for function in functions:
        waits = isinstance(function, ast.AsyncFunctionDef)
        is_job = function.name == "main" or function is tree.body[-1] or (idle and waits)
        if is_job and function.name not in used:
            call = f"{'await ' * waits}{function.name}()"
            yield function.lineno, f"{function.name} is never called. End the script with {call}."
