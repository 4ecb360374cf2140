"""Draws the README's chart. `python -m bench.tokens --chart FILE` gives it its figures."""

import math
from collections.abc import Mapping, Sequence

from toolsearch.report.charts import TEMPLATES, Axis, Point, line_chart

_PANEL = (430, 320)
_LAYOUT = """\
{% from "charts.svg.jinja" import svg, text %}
{% call svg(title, 2 * width + 40, height + 25 + 17 * captions | length) %}
{% for panel in panels %}
<g transform="translate({{ 8 + loop.index0 * (width + 24) }} 8)">{{ panel }}</g>
{% endfor %}
{% for caption in captions %}
{{ text(8, height + 13 + 17 * loop.index, caption, **{"font-size": 12}) }}
{% endfor %}
{% endcall %}"""
_CAPTIONS = (
    "Tools of 16 published servers; past 623, Smithery's too. alwaysLoad keeps filesystem and git.",
    "Found: listed, or in the answer to one search for the task's own words. "
    "63 model-labelled tasks.",
    "Upfront counts as found even where it fits no context window. "
    "Smithery's equivalents are unlabelled, and count as misses.",
)

Series = Mapping[str, Sequence[Point]]


def draw(resident: Series, found: Series) -> str:
    """Return two panels side by side: what deferral saves, and what it risks."""
    sizes = [size for points in resident.values() for size, _ in points]
    tools = Axis([*_powers(sizes)[:-1], max(sizes)], logarithmic=True)
    # The last power of ten gives way to the largest size, if their labels would collide.
    if len(tools.ticks) > 2 and tools.ticks[-1] < 2 * tools.ticks[-2]:
        tools = Axis([*tools.ticks[:-2], max(sizes)], logarithmic=True)
    counts = [count for points in resident.values() for _, count in points]
    tokens = Axis(_powers(counts), logarithmic=True)
    share = Axis.up_to(100, "{:.0f}%".format)
    panels = (
        line_chart("Tokens in every request", resident, (tools, tokens), "tools", _PANEL),
        line_chart("Tasks whose tool is found", found, (tools, share), "tools", _PANEL),
    )
    width, height = _PANEL
    title = "Tokens in every request, and tasks whose tool is found, by the number of tools"
    layout = TEMPLATES.from_string(_LAYOUT, {"width": width, "height": height})
    return layout.render(title=title, panels=panels, captions=_CAPTIONS) + "\n"


def _powers(values: Sequence[float]) -> list[float]:
    """Return the powers of ten from at most the least value to more than the greatest."""
    low, high = (math.floor(math.log10(value)) for value in (min(values), max(values)))
    return [10**power for power in range(low, high + 2)]
