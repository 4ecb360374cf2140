"""Ratios of medians, and the most that each may be."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bench.harness.tables import print_table
from bench.harness.timing import Medians

OURS, OTHER = "toolsearch", "the other checkout"


def sized(program: str, tools: int) -> str:
    """Return the title of a checkout that serves so many tools."""
    return f"{program}, {tools:,} tools"


@dataclass(frozen=True)
class Target:
    """One median may be at most `limit` times another. Each is a measure and a contender."""

    title: str
    over: tuple[str, str]
    under: tuple[str, str]
    limit: float

    def ratio(self, medians: Medians, checkout: str = OURS) -> float | None:
        """Return it with `checkout` in this one's place, or None if a part was not measured."""
        over, under = (
            medians.get((measure, title.replace(OURS, checkout)))
            for measure, title in (self.over, self.under)
        )
        return None if over is None or under is None else over / under


def verdicts(targets: Sequence[Target], medians: Medians) -> Iterator[list[str]]:
    for target in targets:
        ours, other = target.ratio(medians), target.ratio(medians, OTHER)
        verdict = "" if ours is None else "met" if ours <= target.limit else "**missed**"
        ratios = ("not run" if ratio is None else f"{ratio:.3g}" for ratio in (other, ours))
        yield [target.title, *ratios, f"{target.limit:g}", verdict]


def print_verdicts(targets: Sequence[Target], medians: Medians) -> None:
    head = ["ratio of medians", OTHER, "this checkout", "at most", "target"]
    print_table(head, verdicts(targets, medians))
