"""Search by meaning goes on while an index of version 0.1 is embedded with the tuned model."""

from pathlib import Path

from toolsearch.index.embedders import UNTUNED_ID, Embedder, load_untuned
from toolsearch.index.ranker import Ranker
from toolsearch.index.vectors import VectorCache, vector_key, views
from toolsearch.index.weights import TUNED, UNTUNED, weights_for

# The old model may embed a few new tools itself, but must not hold up the new model for long.
_MAX_SHARE_OF_WORK = 0.1


def stand_in(
    ranker: Ranker, embedder: Embedder, pending: int, cache: VectorCache, folder: Path | None
) -> Ranker | None:
    """Return a ranker of the old model's saved vectors, while `embedder` has tools to embed."""
    if weights_for(embedder.id) is not TUNED:
        return None
    keys = {vector_key(views(document, UNTUNED)) for document in ranker.documents}
    missing = len(keys) - len(cache.get_vectors(UNTUNED_ID, list(keys)))
    if missing > _MAX_SHARE_OF_WORK * pending:
        return None
    return ranker.with_vectors(load_untuned(), cache, folder=folder)
