"""Progress bars on stderr, for building an index."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)

from toolsearch.config.settings import Config
from toolsearch.proxy.status import Status, collect_status


def index_with_progress(config: Config, index: str | None, start: str = "all") -> Status:
    with _bar("Listing servers") as listed, _bar("Embedding tools") as embedded:
        return collect_status(
            config, index, start=start, on_listed=listed, on_embedded=embedded, show_download=True
        )


@contextlib.contextmanager
def _bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """A bar shows only while its work goes on, since the model's download draws its own."""
    columns = (TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    bar = Progress(*columns, console=Console(stderr=True), redirect_stdout=False)
    task = bar.add_task(title)

    def stop() -> None:
        if bar.live.is_started:
            bar.stop()

    def advance(done: int, total: int) -> None:
        if total and not bar.finished:
            bar.start()
            bar.update(task, completed=done, total=total)
            if done >= total:
                stop()

    try:
        yield advance
    finally:
        stop()
