"""JSON whose numbers keep the digits that they were written with."""

import json
import re
from decimal import Context, Decimal


class Number(float):
    def __new__(cls, text):
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __repr__(self):
        return self.text


def loads(text):
    return json.loads(text, parse_float=Number, parse_int=_integer)


def _integer(text):
    # An `int` has no negative zero, and Python refuses to read a very long one.
    return Number(text) if text == "-0" or len(text) > 4000 else int(text)


def dumps(value):
    """One spelling for each string, so two values are the same if their texts are."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{dumps(key)}:{dumps(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(dumps, value)) + "]"
    if isinstance(value, float):
        return repr(value)
    # Half of a surrogate pair has no UTF-8, and becomes its escape.
    return json.dumps(value, ensure_ascii=False).encode("utf-8", "backslashreplace").decode()


def by_value(value):
    """With one spelling for each number, so that 1.10 is 1.1."""

    def spelt(leaf):
        is_float = isinstance(leaf, float)
        return Number(str(Decimal(repr(leaf)).normalize(Context(prec=9999)))) if is_float else leaf

    return _map(value, spelt)


def without_halves(value):
    """With U+FFFD for half of a surrogate pair."""
    return _map(value, lambda x: re.sub("[\ud800-\udfff]", "\ufffd", x) if type(x) is str else x)


def _map(value, change):
    if isinstance(value, dict):
        return {key: _map(item, change) for key, item in value.items()}
    return (
        [_map(item, change) for item in value] if isinstance(value, list | tuple) else change(value)
    )


def line(value):
    return f"{dumps(value)}\n".encode()
