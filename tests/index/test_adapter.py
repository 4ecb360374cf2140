import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.index.test_embedders import LOAD, run
from toolsearch.config.settings import EmbeddingSettings
from toolsearch.index.embedders import (
    DEFAULT_COMMIT,
    DEFAULT_MODEL,
    DEFAULT_ONNX_MODEL,
    EmbedderUnavailable,
    adapter,
    hub,
    load_embedder,
)


@pytest.fixture
def cache(embedder, tmp_path, monkeypatch):
    """The model's folder in a hub cache, as version 0.1 left it."""
    snapshot = hub.cached_snapshot(DEFAULT_ONNX_MODEL, DEFAULT_COMMIT)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    folder = hub.cache_folder(DEFAULT_ONNX_MODEL)
    shutil.copytree(snapshot, folder / "snapshots" / DEFAULT_COMMIT)
    (folder / "refs").mkdir()
    (folder / "refs" / "main").write_text(DEFAULT_COMMIT)
    return folder


def loads_as(expected, settings=EmbeddingSettings()):  # noqa: B008
    loaded, texts = load_embedder(settings), ["move OPS-233 to Done"]
    same = np.array_equal(loaded.embed_queries(texts), expected.embed_queries(texts))
    return same and loaded.id == expected.id


def test_the_adapter_is_small_and_changes_the_model(embedder, untuned):
    assert adapter.ADAPTER.stat().st_size < 3_000_000
    stored_id = f"onnx:{DEFAULT_ONNX_MODEL}/onnx/model_quantized.onnx@{DEFAULT_COMMIT}"
    assert untuned.id == stored_id != embedder.id
    assert 0.3 < embedder.embed_queries(["a PR"])[0] @ untuned.embed_queries(["a PR"])[0] < 0.95


@pytest.mark.parametrize("name", [DEFAULT_MODEL, DEFAULT_ONNX_MODEL, "all-MiniLM-L6-v2"])
def test_a_model_that_is_named_gets_no_adapter(cache, untuned, name):
    assert loads_as(untuned, EmbeddingSettings(name))


def test_processes_that_start_together_leave_one_graph_which_is_then_reused(
    cache, embedder, service
):
    with ThreadPoolExecutor() as threads:
        results = list(threads.map(lambda _: run(LOAD, HF_ENDPOINT=service.url), range(3)))
    assert ([result.returncode for result in results], service.requests) == ([0, 0, 0], [])
    [saved] = (cache / "toolsearch").iterdir()
    before = saved.stat()
    assert loads_as(embedder)
    assert (saved.stat().st_ino, saved.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_a_damaged_graph_is_merged_again(cache, embedder):
    load_embedder(EmbeddingSettings())
    [saved] = (cache / "toolsearch").iterdir()
    whole = saved.read_bytes()
    for damaged in (b"", whole[:1000], whole[:13_000_000] + bytes(8) + whole[13_000_008:]):
        saved.write_bytes(damaged)
        assert loads_as(embedder)
        assert saved.read_bytes() == whole


def test_the_model_loads_from_a_cache_that_cannot_be_written(cache, embedder):
    (cache / "toolsearch").touch()  # Permissions would not stop root.
    assert loads_as(embedder)


def test_the_adapter_is_never_added_to_another_graph(cache):
    with next(cache.glob("snapshots/*/onnx/*.onnx")).open("r+b") as file:
        file.seek(13_000_000)
        file.write(bytes(8))
    with pytest.raises(EmbedderUnavailable, match="not the file that was published"):
        load_embedder(EmbeddingSettings())
