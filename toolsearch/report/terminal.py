"""A report as lines of text."""

import textwrap
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from toolsearch.report.report import Report
from toolsearch.report.sections import sections, verdicts

_WIDTH = 100


def as_lines(report: Report) -> Iterator[str]:
    """The verdict comes last, where a terminal leaves the eye."""
    for section in sections(report):
        yield section.title
        yield from _aligned(section.table)
        for remark in section.remarks:
            yield textwrap.fill(remark, _WIDTH, initial_indent="  ", subsequent_indent="  ")
        yield ""
    for verdict in verdicts(report):
        yield textwrap.fill(verdict, _WIDTH)


def _aligned(table: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for name, *figures in table:
        cells = [f"{figure:>{width}}" for figure, width in zip(figures, widths[1:], strict=True)]
        yield "  ".join(["", name + " " * (widths[0] - cell_len(name)), *cells]).rstrip()
