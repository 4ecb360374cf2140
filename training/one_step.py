"""Checks that training works with the installed libraries: `python -m training.one_step`.

It trains on one batch of tools that are known by name alone, so it needs no public set, and it
leaves the shipped adapter as it is.
"""

import tempfile
from pathlib import Path

import numpy as np

from bench.data.sets import read_rows
from toolsearch.index.documents import Document
from toolsearch.index.embedders.adapter import ADAPTER
from training.batches import GROUP_TOOLS
from training.data import QUERIES, Lesson
from training.train import ROUNDS, train


def main() -> None:
    lessons = [
        Lesson(Document(row["server"], row["name"], "", {}), (*row["requests"], *row["searches"]))
        for row in read_rows(QUERIES)[:GROUP_TOOLS]
    ]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, ADAPTER.name)
        train(lessons, [], [ROUNDS[0]._replace(epochs=1)], output)
        with np.load(output) as trained, np.load(ADAPTER) as shipped:
            if _layout(trained) != _layout(shipped):
                raise SystemExit("The new adapter's arrays are not those of the shipped one.")
            # The factor starts at zero.
            if not (trained["up0"].any() and np.isfinite(trained["up_scales0"]).all()):
                raise SystemExit("The step changed no weight, or made one that is not a number.")


def _layout(adapter: np.lib.npyio.NpzFile) -> dict[str, object]:
    return {name: (array.shape, array.dtype) for name, array in adapter.items()}


if __name__ == "__main__":
    main()
