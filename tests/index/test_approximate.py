"""A large segment is searched by short codes first. Here a small one is taken for large."""

import pytest

from tests.cost.catalogs import NOUNS, VERBS, made_up
from tests.index.catalog import DictCache
from toolsearch.index.documents import Document
from toolsearch.index.ranker import Ranker
from toolsearch.index.vector import dense

pytestmark = pytest.mark.slow
QUERIES = [f"{verb} some {noun}" for verb in VERBS for noun in NOUNS]


def test_codes_keep_the_first_hits_also_from_a_file_with_dead_rows_and_a_filter(
    embedder, tmp_path, monkeypatch
):
    documents = [Document.from_tool(f"s{at // 50}", t) for at, t in enumerate(made_up(1500))]
    cache, later = DictCache(), documents[50:]
    exact = Ranker.build(later).with_vectors(embedder, cache)
    monkeypatch.setattr(dense, "APPROXIMATE_FROM", 1000)
    Ranker.build(documents).with_vectors(embedder, cache, folder=tmp_path)
    coded = Ranker.build(later).with_vectors(embedder, folder=tmp_path)
    [segment] = coded._semantic.dense.stack.segments
    assert segment.is_saved and "codes" in segment.arrays and segment.size == len(documents)

    # The last filter leaves out nearly all that the codes put forward for most queries.
    sends = [at for at, each in enumerate(later) if each.name.startswith(("send", "export"))]
    for among in (None, range(0, len(later), 3), sends):
        kept = 0
        for query in QUERIES:
            right, found = (
                {at for at, _ in ranker.search(query, 5, among=among).hits}
                for ranker in (exact, coded)
            )
            assert found <= set(among or range(len(later)))
            kept += len(right & found)
        assert kept >= 0.99 * 5 * len(QUERIES)
