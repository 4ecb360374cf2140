"""What the names in a script stand for: its own, a module's or a built-in."""

import ast

ADDED_MODULES = ("calendar", "heapq", "html", "io", "operator", "string", "textwrap")
"""The sandbox lacks these, and `guest.stdlib` has their most used parts."""
MODULES = (
    *("ast", "asyncio", "base64", "collections", "copy", "csv", "dataclasses", "datetime"),
    *("decimal", "functools", "hashlib", "itertools", "json", "math", "random", "re"),
    *("statistics", "time", *ADDED_MODULES),
)
"""A script can use these without an import."""


class Names:
    """Scopes are not told apart: a name that the script binds anywhere is its own everywhere."""

    def __init__(self, nodes: list[ast.AST]) -> None:
        self.own: set[str] = set()
        self.methods: set[str] = set()
        """What the script's classes define, and what it assigns as an attribute."""
        self.imported: dict[str, str] = {}
        """Maps a name to its dotted origin, such as `date` to `datetime.date`."""
        for node in nodes:
            match node:
                case ast.Import(aliases):
                    for alias in aliases:
                        root = alias.name.partition(".")[0]
                        self.imported[alias.asname or root] = alias.name if alias.asname else root
                case ast.ImportFrom(module, aliases):
                    self.imported |= {a.asname or a.name: f"{module}.{a.name}" for a in aliases}
                case ast.Name(name, ast.Store()) | ast.arg(name) | ast.MatchMapping(rest=str(name)):
                    self.own.add(name)
                case ast.Attribute(_, name, ast.Store()):
                    self.methods.add(name)
                case ast.ClassDef(name, body=body):
                    self.own.add(name)
                    self.methods |= Names([*body, *(getattr(n, "target", n) for n in body)]).own
                case ast.alias():
                    pass
                case _ if isinstance(bound := getattr(node, "name", None), str):
                    self.own.add(bound)  # Of a def, an `except ... as` or a capture.

    def dotted(self, node: ast.AST) -> str:
        """Such as `re.sub` or `next`, however it was imported. Empty for the script's own."""
        match node:
            case ast.Name(name) if name not in self.own:
                return self.imported.get(name, name)
            case ast.Attribute(owner, name) if origin := self.dotted(owner):
                return f"{origin}.{name}"
        return ""
