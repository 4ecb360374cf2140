"""JSON numbers that keep their digits. A float would round a price or an id on its way through."""

from typing import Any, Self

from msgspec import Raw


class Number(float):
    """A number that a float would write differently. Python computes with the nearest float."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __getnewargs__(self) -> tuple[Any]:
        return (self.text,)

    def __repr__(self) -> str:
        return self.text


def read_float(text: str) -> float:
    value = float(text)
    # Encoders differ in how they write an exponent.
    return value if repr(value) == text and "e" not in text else Number(text)


def read_int(text: str) -> int | float:
    try:
        return Number(text) if text == "-0" else int(text)
    except ValueError:  # Python converts at most 4,300 digits.
        return Number(text)


def write_number(value: object) -> Raw:
    """An `enc_hook` for msgspec."""
    if not isinstance(value, Number):
        raise TypeError(f"A value of type {type(value).__name__} cannot be sent as JSON.")
    return Raw(value.text)
