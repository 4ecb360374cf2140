"""A script's text: parsed and checked here, then rewritten for the sandbox."""

import ast
import re
import textwrap

from toolsearch.errors import ToolsearchError
from toolsearch.scripts import checks
from toolsearch.scripts.names import Names
from toolsearch.scripts.rewrite import Rewriter

_FENCED = re.compile(r"(?s)(\s*)```+[\w ]*(\n.*?)```+\s*")
_STRING = r"""(?:\b[bfrBFR]{1,2})?(?:"(?:\\.|[^"\\\n]){0,400}+"|'(?:\\.|[^'\\\n]){0,400}+')"""
_FIELD = rf"""\{{(?:{_STRING}|[^{{}}"'\n]|\{{[^{{}}\n]{{0,400}}+\}}){{1,400}}+\}}"""
_QUOTE = "'''|\"\"\"|'|\""
# Comments and plain strings are matched too, so that nothing in them is taken for an f-string.
_LEXEME = re.compile(
    rf"(?s)#[^\n]*|(?i:\b(?:fr?|rf))(?P<f>{_QUOTE})(?:\{{\{{|{_FIELD}|\\[^{{]|(?!(?P=f)).)*+(?P=f)?"
    rf"|(?P<plain>{_QUOTE})(?:\\.|(?!(?P=plain)).)*+(?P=plain)?"
)
_MASK = re.compile(r"_script_string_(\d+)_")
_LOCATED = (ast.stmt, ast.Call, ast.Subscript, ast.BinOp, ast.Name)
_CATCHES_A_LACK = {"ImportError", "ModuleNotFoundError", "NameError", "exec", "*"}


class ScriptError(ToolsearchError):
    """Why a script stopped, and on which line if that is known."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


class Source:
    """Raises `ScriptError` for code that cannot be parsed."""

    def __init__(self, code: str) -> None:
        if fenced := _FENCED.fullmatch(code):
            code = fenced[1] + fenced[2]
        if re.match(r"(?:[ \t]*\n)*+[ \t]", code):
            code = textwrap.dedent(code)
        self._strings: list[str] = []
        try:
            try:
                self._read(code)
            except (SyntaxError, ValueError):
                self._read(_LEXEME.sub(self._mask_f_string, code))
        except SyntaxError as error:
            raise ScriptError(f"SyntaxError: {error.msg}", error.lineno) from None
        except ValueError as error:
            raise ScriptError(f"SyntaxError: {error}") from None
        except (RecursionError, MemoryError):
            raise ScriptError("SyntaxError: its code is nested too deeply.") from None

    def line_of(self, line: int, column: int) -> int | None:
        """The script's own line for a place in `rewritten`."""
        try:
            trees = (ast.parse(self._masked), self._tree)
        except (SyntaxError, RecursionError):
            return None
        # The sandbox counts characters, and `ast` counts bytes.
        column = len("".join(self._masked.split("\n")[line - 1 : line])[:column].encode())
        theirs, ours = ([n for n in ast.walk(t) if isinstance(n, _LOCATED)] for t in trees)
        places = [
            (new.lineno, new.col_offset, old.lineno)
            for new, old in zip(theirs, ours, strict=False)
            if (new.lineno, new.col_offset) <= (line, column)
        ]
        return max(places)[2] if places else None

    def _read(self, code: str) -> None:
        self._tree = tree = ast.parse(code)
        nodes = list(ast.walk(tree))
        names = Names(nodes)
        self.tool_names = checks.tool_names(nodes)
        self.mistake = checks.first_mistake(tree, nodes, names)
        rewriter = Rewriter(names)
        rewriter.visit(tree)
        self.gives_a_value = rewriter.gives_a_value
        self.implied = sorted(rewriter.implied)
        # A script that catches the lack of something, or makes names as it runs, is not held to it.
        lenient = not _CATCHES_A_LACK.isdisjoint(rewriter.needs)
        needs = {} if lenient else rewriter.needs
        self.needs = {need: line for need, line in needs.items() if not _MASK.search(need)}
        self._masked = self.rewritten = ast.unparse(tree)
        if self._strings:
            self.rewritten = _MASK.sub(lambda found: self._strings[int(found[1])], self._masked)

    def _mask_f_string(self, lexeme: re.Match[str]) -> str:
        """The sandbox takes f"{row["id"]}", which Python 3.11 can neither parse nor write."""

        def mask(string: re.Match[str]) -> str:
            self._strings.append(string[0])
            return f" _script_string_{len(self._strings) - 1}_ "

        def mask_field(field: re.Match[str]) -> str:
            return re.sub(_STRING, mask, field[0])

        return re.sub(rf"\{{\{{|{_FIELD}", mask_field, lexeme[0]) if lexeme["f"] else lexeme[0]
