"""Sets the bar for a weak match, for the adapter as it is now: `python -m training.calibrate`.

It is measured at three sizes of catalog, and written into `toolsearch/index/weights.py`:

- On one server, and on etom, it stands just above nearly all requests that no tool serves.
- On the validation catalog, a tenth of the requests are below it. A weak match gets a short answer,
  so a higher bar would hide their tools.
"""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench.data.sets import load_documents, load_queries
from bench.harness.scoring import ROWS, RememberingEmbedder
from bench.quality import INDEXES
from toolsearch.config.settings import EmbeddingSettings
from toolsearch.index import weights
from toolsearch.index.embedders import load_embedder
from toolsearch.index.ranker import Ranker
from training.data import load_validation

_CAUGHT = 0.98
_WEAK_REQUESTS = 0.1
_MARGIN = 0.01
_RISE_PAST_ETOM = 0.02
_LINE = re.compile(r"chance=Chance\(.*\)(?=,  # `python -m training.calibrate`)")


def _fits(ranker: Ranker, queries: Sequence[str], among: list[int] | None = None) -> list[float]:
    bar = weights.TUNED.chance.among(len(among or ranker.documents))
    leads = (ranker.search(query, 1, among=among).lead for query in queries)
    return [bar + lead for lead in leads if lead is not None]


def measure() -> weights.Chance:
    embedder = RememberingEmbedder(load_embedder(EmbeddingSettings()))
    unserved = [row.query for row in load_queries("etom", "unanswerable.jsonl")[ROWS["even"]]]
    validation = load_validation()
    small = Ranker.build(validation.documents).with_vectors(embedder)
    large = Ranker.build(load_documents("etom")).with_vectors(embedder, folder=INDEXES / "etom")
    servers: dict[str, list[int]] = {}
    for position, document in enumerate(small.documents):
        servers.setdefault(document.server, []).append(position)

    on_one = [fit for own in servers.values() for fit in _fits(small, unserved, own)]
    lowest, high = (
        float(np.quantile(fits, _CAUGHT, method="lower")) + _MARGIN
        for fits in (on_one, _fits(large, unserved))
    )
    requests = [request.query for request in validation.requests]
    low = float(np.quantile(_fits(small, requests), _WEAK_REQUESTS))
    slope = (high - low) / math.log(len(large.documents) / len(small.documents))
    base = low - slope * math.log(len(small.documents))
    return weights.Chance(base, slope, lowest, high + _RISE_PAST_ETOM)


def main() -> None:
    line = f"chance=Chance({', '.join(f'{number:.3f}' for number in measure())})"
    path = Path(weights.__file__)
    before, after = _LINE.split(path.read_text(encoding="utf-8"))
    path.write_text(before + line + after, encoding="utf-8")
    print(f"{path}: {line}")


if __name__ == "__main__":
    main()
