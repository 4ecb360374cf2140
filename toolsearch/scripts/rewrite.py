"""Turns ordinary Python that the sandbox lacks, or runs differently, into Python that it runs."""

import ast
from typing import Any

from toolsearch.catalog.names.public import CALL_TOOL
from toolsearch.scripts.names import MODULES, Names

BRIDGE, STDLIB, RESULT = "_script_bridge", "_script_stdlib", "_script_result"
SEND = "_script_send"
_REPLACED = {
    **{
        name: f"{STDLIB}.{name.rpartition('.')[2]}"
        for name in (
            *("asyncio.Semaphore", "dataclasses.asdict", "json.loads", "re.sub", "re.subn"),
            *("datetime.UTC", "datetime.datetime.utcnow", "datetime.datetime.utcfromtimestamp"),
            *("str.maketrans", "int.from_bytes", "statistics.correlation"),
            *("set.union", "set.intersection", "set.difference"),
        )
    },
    "asyncio.Lock": f"{STDLIB}.Semaphore",
    "asyncio.BoundedSemaphore": f"{STDLIB}.Semaphore",
    "datetime.datetime.today": f"{STDLIB}.utcnow",
    "collections.OrderedDict": "dict",
    "pathlib.PurePath": f"{STDLIB}.Path",
    "pathlib.PurePosixPath": f"{STDLIB}.Path",
    "operator.sub": "lambda a, b: a - b",
    "IOError": "OSError",
}
_METHODS = ("isocalendar", "sub", "subn", "translate", "union", "intersection", "difference")
"""`value.method(...)` becomes `method(value, ...)` of `guest.stdlib`."""
_TAKE_A_PATTERN = {
    **{f"re.{n}": "string flags" for n in ("findall", "finditer", "fullmatch", "match", "search")},
    **dict.fromkeys(("re.sub", "re.subn"), "repl string count flags"),
    "re.split": "string maxsplit flags",
    "re.compile": "flags",
}
"""With the parameters that follow the pattern."""
_SORTS = ("sort", "sorted", "min", "max", "groupby", "nlargest", "nsmallest")
_BUILT_IN_METHODS = {name for kind in (str, list, dict, set) for name in vars(kind)}
_BUILT_IN_METHODS |= {"match", "search", "fullmatch", "findall", "fromisoformat", "now"}


class Rewriter(ast.NodeTransformer):
    """Also collects what the script needs of the sandbox, to be tried before any call."""

    def __init__(self, names: Names) -> None:
        self._names, self._in_function = names, False
        self._direct = CALL_TOOL not in names.own
        self.gives_a_value = False
        self.needs: dict[str, int] = {}
        """Maps a statement that fails if something is missing to the first line that needs it."""
        self.implied: set[str] = set()
        """The modules to import on the script's behalf."""

    def visit_Module(self, node: ast.Module) -> ast.AST:
        _return_last_value(node.body)
        return self.generic_visit(node)

    def visit_Return(self, node: ast.Return) -> Any:
        self.generic_visit(node)
        if self._in_function or node.value is None:
            return node
        self.gives_a_value = True
        return self._code(node, f"{RESULT} = VALUE\nreturn", VALUE=node.value)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> Any:
        outer, self._in_function, node.returns = self._in_function, True, None
        self.generic_visit(node)
        self._in_function = outer
        return node

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> Any:
        tracked = self._code(node, f"{node.name} = {BRIDGE}.tracked({node.name!r}, {node.name})")
        return [self.visit_FunctionDef(node), *tracked]

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return node  # The sandbox does not evaluate annotations, so they need nothing.

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.target, node.value = self.visit(node.target), node.value and self.visit(node.value)
        return node

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        pattern, node.pattern = node.pattern, ast.MatchAs()  # A pattern is no expression.
        self.generic_visit(node)
        node.pattern = pattern
        return node

    def visit_Delete(self, node: ast.Delete) -> Any:
        statements: list[ast.AST] = []
        for target in map(self.visit, node.targets):
            match target:
                case ast.Subscript(slice=ast.Slice()):
                    statements += self._code(node, "TARGET = []", TARGET=target)
                case ast.Subscript(owner, key):
                    statements += self._code(node, "OWNER.pop(KEY)", OWNER=owner, KEY=key)
                case ast.Name():
                    statements += self._code(node, "TARGET = None", TARGET=target)
                case _:
                    return node
        return statements

    def visit_AsyncWith(self, node: ast.AsyncWith) -> Any:
        """Semaphores and locks are all that a script can have to enter."""
        self.generic_visit(node)
        body = node.body
        for item in reversed(node.items):
            code = "await LOCK.acquire()\ntry: pass\nfinally: LOCK.release()"
            if isinstance(item.context_expr, ast.Call):
                return node  # Each use would make a new one. The sandbox refuses the statement.
            acquire, guarded = self._code(node, code, LOCK=item.context_expr)
            guarded.body, body = body, [acquire, guarded]
        return body

    def visit_Import(self, node: ast.Import) -> ast.AST:
        for alias in node.names:
            self.needs.setdefault(f"import {alias.name}", node.lineno)
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        statements = []
        for alias in node.names:
            if replacement := _REPLACED.get(f"{node.module}.{alias.name}"):
                statements += self._code(node, f"{alias.asname or alias.name} = {replacement}")
                continue
            statements.append(ast.copy_location(ast.ImportFrom(node.module, [alias], 0), node))
            if alias.name == "*":
                self.needs.setdefault("*", node.lineno)
            elif node.module != "__future__":
                self.needs.setdefault(f"from {node.module} import {alias.name}", node.lineno)
        return statements

    def visit_Name(self, node: ast.Name) -> Any:
        name = self._names.dotted(node)
        if name in _REPLACED and isinstance(node.ctx, ast.Load):
            return self._expression(node, _REPLACED[name])
        if name not in ("", CALL_TOOL) and node.id not in self._names.imported:
            self.implied.add(name) if name in MODULES else self.needs.setdefault(name, node.lineno)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        owner = self._names.dotted(node.value)
        if (name := f"{owner}.{node.attr}") in _REPLACED:
            return self._expression(node, _REPLACED[name])
        if (root := getattr(node.value, "id", "")) in MODULES:
            self.implied.add(root)  # Even if the script later binds the name to something else.
        if owner in MODULES or (owner and owner == self._names.imported.get(root) == root):
            self.needs.setdefault(f"from {owner} import {node.attr}", node.lineno)
        elif owner in ("str", "list", "dict", "set") and node.attr not in ("fromkeys", "__name__"):
            return self._expression(node, f"lambda _v, *_a, **_k: _v.{node.attr}(*_a, **_k)")
        elif node.attr == "pattern" and node.attr not in self._names.methods:
            return self._expression(node, f"{STDLIB}.pattern_of(OF)", OF=self.visit(node.value))
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> Any:
        name, function = self._names.dotted(node.func), node.func
        self.generic_visit(node)
        # The sandbox has no bound methods of its own types, as in `key=counts.get`.
        if name in ("map", "filter") and node.args:
            node.args[0] = self._callable(node.args[0])
        for keyword in node.keywords:
            if (
                keyword.arg == "key"
                and getattr(function, "attr", name.rpartition(".")[2]) in _SORTS
            ):
                keyword.value = self._callable(keyword.value)
        match node.args:
            case _ if name == "asyncio.gather" and node.keywords:
                node.func = self._expression(node, f"{STDLIB}.gather")
            case [ast.Constant(str(text)), *_] if name in _TAKE_A_PATTERN and "$" not in text:
                pass
            case _ if name in _TAKE_A_PATTERN:
                node.args[:0] = [node.func, ast.Constant(_TAKE_A_PATTERN[name])]
                node.func = self._expression(node, f"{STDLIB}.anchored")
            case [ast.Call(ast.Attribute(text, "splitlines"), [], []), *_] if name[:4] == "csv.":
                node.args[0] = self._expression(node, f"{STDLIB}.csv_lines(TEXT)", TEXT=text)
            case [items, *_] if name == "next":
                node.args[0] = self._iterator(items)
            case _ if (
                isinstance(function, ast.Attribute)
                and function.attr in _METHODS
                and function.attr not in self._names.methods
                and name.partition(".")[0] not in ("re", "operator", "set", "str")
            ):
                node.func = self._expression(node, f"{STDLIB}.{function.attr}")
                node.args.insert(0, function.value)
        return node

    def visit_Await(self, node: ast.Await) -> ast.AST:
        """The sandbox saves a round trip if it awaits the proxy's function with none between."""
        self.generic_visit(node)
        call = node.value
        if (
            isinstance(call, ast.Call)
            and getattr(call.func, "id", "") == CALL_TOOL
            and self._direct
        ):
            call.func = self._expression(call, f"{BRIDGE}.request")
            node.value = self._expression(call, f"{SEND}(REQUEST)", REQUEST=call)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.value, ast.GeneratorExp):  # In the sandbox it is a list.
            node.value = self._expression(node, f"{STDLIB}.iterator(ITEMS)", ITEMS=node.value)
        return node

    def _callable(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute) and node.attr in _BUILT_IN_METHODS:
            code = f"(lambda owner: lambda *given: owner.{node.attr}(*given))(OWNER)"
            return self._expression(node, code, OWNER=node.value)
        return node

    def _iterator(self, node: ast.expr) -> Any:
        if not isinstance(node, ast.GeneratorExp | ast.Call):
            return node
        if isinstance(node, ast.Call) or any(isinstance(n, ast.NamedExpr) for n in ast.walk(node)):
            return self._expression(node, f"{STDLIB}.iterator(ITEMS)", ITEMS=node)
        loop = node.generators[0]
        items, loop.iter = loop.iter, self._expression(node, "[_script_item]")
        code = f"{STDLIB}.first(ITEMS, lambda _script_item: STEP)"
        return self._expression(node, code, ITEMS=items, STEP=node)

    def _expression(self, at: ast.AST, template: str, **parts: ast.AST) -> Any:
        return self._code(at, template, **parts)[0].value

    def _code(self, at: ast.AST, template: str, **parts: ast.AST) -> list[Any]:
        """The template's statements, at the place of `at`, with `parts` in place of their names."""
        if STDLIB in template:
            self.implied.add(STDLIB)
        tree = ast.parse(template)
        for node in list(ast.walk(tree)):
            ast.copy_location(node, at)
            for field, value in ast.iter_fields(node):
                if isinstance(value, list):
                    value[:] = [parts.get(getattr(each, "id", ""), each) for each in value]
                elif isinstance(value, ast.Name) and value.id in parts:
                    setattr(node, field, parts[value.id])
        return tree.body


def _return_last_value(body: list[ast.stmt]) -> None:
    """The last expression is the result, also inside a closing `try`, `if`, `with` or `match`."""
    branches: list[list[ast.stmt]] = []
    match body[-1] if body else None:
        case ast.Expr(value) as last:
            body[-1] = ast.copy_location(ast.Return(value), last)
        case ast.If(_, then, otherwise):
            branches = [then, otherwise]
        case ast.Try(attempt, handlers, otherwise):
            branches = [otherwise or attempt, *(handler.body for handler in handlers)]
        case ast.With(_, inside) | ast.AsyncWith(_, inside):
            branches = [inside]
        case ast.Match(_, cases):
            branches = [case.body for case in cases]
    for branch in branches:
        _return_last_value(branch)
