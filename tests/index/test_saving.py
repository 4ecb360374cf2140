import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import faiss
import pytest

from tests.index.catalog import DOCUMENTS, DictCache, tool
from toolsearch.index.ranker import Ranker
from toolsearch.index.segments.derived import FILES_KEPT
from toolsearch.index.vector.embedding import BATCH_TOOLS

MANY = [tool("many", f"tool_{n}") for n in range(2 * BATCH_TOOLS + 5)]


def index(embedder, cache=None, documents=DOCUMENTS, **options):
    return Ranker.build(documents).with_vectors(embedder, cache, **options)


def test_a_second_build_embeds_nothing_and_one_change_embeds_one_tool(embedder, ranker):
    cache = DictCache()
    assert index(embedder, cache).embedded == len(DOCUMENTS)
    again = index(embedder, cache)
    assert again.embedded == 0
    assert again.search("rain", 5) == ranker.search("rain", 5)
    changed = [replace(DOCUMENTS[0], description="List commits."), *DOCUMENTS[1:]]
    assert index(embedder, cache, changed).embedded == 1


def test_another_model_uses_neither_the_cache_nor_the_file(embedder, tmp_path):
    cache = DictCache()
    index(embedder, cache, folder=tmp_path)
    other = SimpleNamespace(id="other", embed_documents=embedder.embed_documents)
    assert index(other, cache, folder=tmp_path).embedded == len(DOCUMENTS)


def test_the_saved_file_is_a_faiss_index_that_serves_with_no_cache(embedder, ranker, tmp_path):
    index(embedder, folder=tmp_path)
    (path,) = tmp_path.glob("*.faiss")
    assert faiss.read_index(str(path)).ntotal == len(DOCUMENTS)
    loaded = index(embedder, folder=tmp_path)
    assert (loaded.embedded, loaded.search("rain", 5)) == (0, ranker.search("rain", 5))


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:500], lambda d: d[:500] + bytes(99) + d[599:]]
)
def test_damaged_files_are_rebuilt_without_embedding(embedder, tmp_path, damage):
    documents, cache = [*DOCUMENTS, *[tool("same", "same")] * 200], DictCache()

    def load():
        return Ranker.build(documents, folder=tmp_path).with_vectors(
            embedder, cache, folder=tmp_path
        )

    expected = load().search("weather for a city", 5)
    saved = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert sorted(path.suffix for path in saved) == [".faiss", ".terms"]
    assert load().search("weather for a city", 5) == expected
    for path, data in saved.items():
        path.write_bytes(damage(data))
    rebuilt = load()
    assert (rebuilt.embedded, rebuilt.search("weather for a city", 5)) == (0, expected)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == saved


def test_saved_keywords_follow_a_change_of_schema(tmp_path):
    filler = [tool("same", "same")] * 200
    Ranker.build([tool("s", "t", colour=""), *filler], folder=tmp_path)
    changed = Ranker.build([tool("s", "t", flavour=""), *filler], folder=tmp_path)
    assert changed.search("flavour", 5).hits
    assert not changed.search("colour", 5).hits


def test_a_folder_that_cannot_be_written_is_no_error(embedder, tmp_path):
    (tmp_path / "file").touch()
    assert index(embedder, folder=tmp_path / "file" / "index").semantic


def test_only_the_newest_files_are_kept(embedder, tmp_path):
    for age, name in enumerate([*(f"{n}.faiss" for n in range(20)), "killed.faiss.tmp"]):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (1000 - age, 1000 - age))
    index(embedder, documents=DOCUMENTS[:1], folder=tmp_path)
    left = {path.name for path in tmp_path.iterdir()}
    assert len(left) == FILES_KEPT
    assert {f"{n}.faiss" for n in range(FILES_KEPT - 1)} < left


def test_progress_can_stop_a_build_and_the_next_one_goes_on_from_there(embedder):
    cache, seen = DictCache(), []

    def stop(done, _total):
        if done:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        index(embedder, cache, MANY, progress=stop)
    left = len(MANY) - BATCH_TOOLS
    assert index(embedder, cache, MANY, progress=lambda *call: seen.append(call)).embedded == left
    assert seen == [(0, left), (BATCH_TOOLS, left), (left, left)]


def test_builds_that_share_a_cache_embed_each_tool_once(embedder):
    cache = DictCache()
    with ThreadPoolExecutor(4) as threads:
        rankers = list(threads.map(lambda _: index(embedder, cache, MANY), range(4)))
    assert sum(ranker.embedded for ranker in rankers) == len(MANY)
