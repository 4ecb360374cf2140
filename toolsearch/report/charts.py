"""Bar and line charts as SVG. They have no background, and their colours suit light and dark."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from toolsearch.catalog.text import one_line, printable

Point = tuple[float, float]


def _finalize(value: object) -> object:
    """Autoescape handles markup. This shows control codes as escapes, and rounds coordinates."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return round(value, 1) if isinstance(value, float) else value


TEMPLATES = Environment(
    loader=PackageLoader("toolsearch.report"),
    autoescape=True,
    finalize=_finalize,
    undefined=StrictUndefined,
    trim_blocks=True,
)
TEMPLATES.filters["one_line"] = one_line
_MACROS: Any = TEMPLATES.get_template("charts.svg.jinja").module


@dataclass(frozen=True)
class Axis:
    """One axis of a line chart. It runs from its first tick to its last."""

    ticks: Sequence[float]
    label: Callable[[float], str] = "{:,.0f}".format
    logarithmic: bool = False

    @classmethod
    def up_to(cls, most: float, label: Callable[[float], str], least_step: float = 0) -> "Axis":
        """An axis from zero to at least `most`, in round steps."""
        rough = max((most or 1) / 5, least_step)
        power = 10 ** math.floor(math.log10(rough))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
        return cls([n * step for n in range(max(math.ceil(most / step), 1) + 1)], label)

    @property
    def labels(self) -> list[str]:
        return [self.label(tick) for tick in self.ticks]

    def scale(self, start: float, end: float) -> Callable[[float], float]:
        """The function from a value to its pixel, with the first tick at `start`."""
        warp: Callable[[float], float] = math.log if self.logarithmic else float
        low, high = warp(self.ticks[0]), warp(self.ticks[-1])
        return lambda value: start + (warp(value) - low) / (high - low) * (end - start)


def bar_chart(
    title: str, labels: Sequence[str], series: Mapping[str, Sequence[float]], width: int
) -> Markup:
    """A group of bars for each label, with one bar from each of at most four series."""
    longest = max(value for values in series.values() for value in values) or 1
    return Markup(_MACROS.bars(title, [one_line(n, 24) for n in labels], series, longest, width))


def line_chart(
    title: str,
    series: Mapping[str, Sequence[Point]],
    axes: tuple[Axis, Axis],
    x_title: str,
    size: tuple[int, int],
) -> Markup:
    """A line for each of at most four series. `axes` are x, then y."""
    return Markup(_MACROS.lines(title, series, *axes, x_title, *size))
