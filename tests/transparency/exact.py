"""JSON whose numbers keep the digits that they were written with."""

import json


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


def line(value):
    return f"{dumps(value)}\n".encode()
