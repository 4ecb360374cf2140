"""Bar and line charts as SVG. They have no background, and their colours suit light and dark."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape

from toolsearch.catalog.text import one_line

COLOURS = ("#d9662b", "#2f81d8", "#2a9d6b", "#a56ad9")
# A colour alone does not tell lines apart for every reader, nor where two lines coincide.
_DASHES = ("none", "none", "7 5", "2 5")
_INK = "#787f89"
_LETTER = 7.2
"""A generous width for one character."""
_TOP, _BAR = 64, 10
_MAX_LABEL = 24
_MAX_MARKED = 12

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    """It runs from its first tick to its last."""

    ticks: Sequence[float]
    label: Callable[[float], str] = "{:,.0f}".format
    logarithmic: bool = False

    @classmethod
    def up_to(cls, most: float, label: Callable[[float], str], least_step: float = 0) -> "Axis":
        """From zero, in round steps."""
        rough = max((most or 1) / 5, least_step)
        power = 10 ** math.floor(math.log10(rough))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
        return cls([n * step for n in range(max(math.ceil(most / step), 1) + 1)], label)

    def share(self, value: float) -> float:
        ends = (self.ticks[0], self.ticks[-1], value)
        low, high, at = map(math.log, ends) if self.logarithmic else ends
        return (at - low) / (high - low)


def svg(title: str, width: int, height: int, parts: Sequence[str]) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'height="{height}" role="img" font-family="system-ui, sans-serif" font-size="13" '
        f'fill="{_INK}">\n<title>{_plain(title)}</title>\n' + "\n".join(parts) + "\n</svg>"
    )


def text(x: float, y: float, words: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{style}>{_plain(words)}</text>'


def bar_chart(
    title: str, labels: Sequence[str], series: Mapping[str, Sequence[float]], width: int
) -> str:
    """A group of bars for each label, with one bar from each series."""
    labels = [one_line(label, _MAX_LABEL) for label in labels]
    left = max(map(len, labels)) * _LETTER + 24
    longest = max(value for values in series.values() for value in values) or 1
    group = len(series) * (_BAR + 2) + 12
    parts = list(_heading(title, list(series), dashed=False))
    for row, label in enumerate(labels):
        top = _TOP + row * group
        parts.append(text(left - 10, top + group / 2 - 2, label, "end"))
        for number, values in enumerate(series.values()):
            y, length = top + number * (_BAR + 2), values[row] / longest * (width - left - 70)
            size = f'width="{max(length, 1):.1f}" height="{_BAR}"'
            parts.append(f'<rect x="{left:.1f}" y="{y}" {size} fill="{COLOURS[number]}"/>')
            figure = f"{values[row]:,.0f}"
            parts.append(text(left + length + 6, y + _BAR - 1, figure, style=' font-size="11"'))
    return svg(title, width, _TOP + len(labels) * group, parts)


def line_chart(
    title: str,
    series: Mapping[str, Sequence[Point]],
    axes: tuple[Axis, Axis],
    x_title: str,
    size: tuple[int, int],
) -> str:
    (across, up), (width, height) = axes, size
    left = max(len(up.label(tick)) for tick in up.ticks) * _LETTER + 14
    right, bottom = width - 26, height - 44

    def place(x: float, y: float) -> Point:
        return left + across.share(x) * (right - left), bottom - up.share(y) * (bottom - _TOP)

    parts = list(_heading(title, list(series), dashed=True))
    for tick in up.ticks:
        _, y = place(across.ticks[0], tick)
        parts.append(f'<path d="M{left:.1f} {y:.1f}H{right}" stroke="{_INK}" opacity="0.3"/>')
        parts.append(text(left - 8, y + 4, up.label(tick), "end"))
    for tick in across.ticks:
        parts.append(text(place(tick, up.ticks[0])[0], bottom + 19, across.label(tick), "middle"))
    parts.append(text((left + right) / 2, bottom + 38, x_title, "middle"))
    for number, points in enumerate(series.values()):
        placed = [place(*point) for point in points]
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in placed)
        parts.append(f'<polyline points="{path}" {_stroke(number, dashed=True)}/>')
        for x, y in placed if len(placed) <= _MAX_MARKED else ():
            parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.2" fill="{COLOURS[number]}"/>')
    return svg(title, width, height, parts)


def _heading(title: str, names: Sequence[str], *, dashed: bool) -> Iterator[str]:
    yield text(0, 16, title, style=' font-size="15" font-weight="600"')
    x = 0.0
    for number, name in enumerate(names):
        yield f'<path d="M{x:.1f} 37h20" {_stroke(number, dashed=dashed)}/>'
        yield text(x + 26, 41, name)
        x += len(name) * _LETTER + 42


def _stroke(number: int, *, dashed: bool) -> str:
    dashes, width = (_DASHES[number], 2.5) if dashed else ("none", _BAR)
    colour = f'fill="none" stroke="{COLOURS[number]}"'
    return f'{colour} stroke-width="{width}" stroke-dasharray="{dashes}"'


def _plain(words: str) -> str:
    return escape(one_line(words))
