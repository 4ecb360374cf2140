"""Reads the Python repr with which some servers answer. Scripts import this file as `ast`.

Python's own `ast.literal_eval` could only run in the proxy, and holds the interpreter's lock until
it is done, so that every other request waits. This runs in the sandbox, within the script's
limits, and so may use only what the sandbox has.
"""

import re
from typing import Any

# A string that is never closed takes the rest of the text, so that no part is scanned twice.
_TOKEN = re.compile(
    r"""(?s)b?'[^'\\]*(?:\\.[^'\\]*)*'?|b?"[^"\\]*(?:\\.[^"\\]*)*"?|set\(\)|[A-Za-z0-9_.+-]+|\S"""
)
_ESCAPE = re.compile(r"(?s)\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)")
_NOT_A_NUMBER = re.compile(r"(?i)[+-]?(?:nan|inf|infinity|0[0_]*[1-9][0-9_]*)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", "'": "'", '"': '"'}
_CONSTANTS = {"None": None, "True": True, "False": False}
_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_END = ";"


def literal_eval(text: object) -> Any:
    if isinstance(text, (list, dict)):
        return text  # A repr such as `[]` is also JSON, which `call_tool` has already parsed.
    if not isinstance(text, str):
        raise TypeError(f"literal_eval takes a string, not {type(text).__name__}.")
    tokens = _TOKEN.findall(f"{text} {_END}")
    tokens.reverse()
    try:
        # A repr may hold nan or inf. Alone they are text, as 007 is, and Python refuses them.
        is_word = len(tokens) == 2 and _NOT_A_NUMBER.fullmatch(tokens[1])
        value = _value(tokens)
        if tokens == [_END] and not is_word:
            return value
    except (ValueError, TypeError, LookupError, OverflowError):
        pass
    near = " ".join(tokens[-8:][::-1]).removesuffix(_END)[:60].strip()
    where = f" (stopped before {near!r})" if near else ""
    raise ValueError(f"This is not a Python literal{where}: {text[:80]!r}")


def _value(tokens: list[str]) -> Any:
    """Takes one value's tokens off the end of the list."""
    token = tokens[-1]
    if token in _CLOSERS:
        return _container(tokens.pop(), tokens)
    value: Any
    if token[0] in "'\"":
        value = _unescaped(token[1:-1])
    elif token in _CONSTANTS:
        value = _CONSTANTS[token]
    elif token[:2] in ("b'", 'b"'):
        value = bytes([ord(character) for character in _unescaped(token[2:-1])])
    elif token == "set()":
        value = set()
    else:
        value = int(token) if token.lstrip("+-").isdigit() else float(token)
    tokens.pop()
    return value


def _container(opener: str, tokens: list[str]) -> Any:
    closer, items, pairs, commas = _CLOSERS[opener], [], [], 0
    while tokens[-1] != closer:
        item = _value(tokens)
        if opener == "{" and tokens[-1] == ":":
            tokens.pop()
            pairs.append((item, _value(tokens)))
        else:
            items.append(item)
        if tokens[-1] == ",":
            tokens.pop()
            commas += 1
        elif tokens[-1] != closer:
            raise ValueError
    if items and pairs:
        raise ValueError
    tokens.pop()
    if opener == "{":
        return set(items) if items else dict(pairs)
    if opener == "(":
        return items[0] if items and not commas else tuple(items)
    return items


def _unescaped(text: str) -> str:
    if "\\" not in text:
        return text
    parts = _ESCAPE.split(text)
    for place in range(1, len(parts), 2):
        code = parts[place]
        parts[place] = chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED[code]
    return "".join(parts)
