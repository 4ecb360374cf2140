import json
import os
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.index.catalog import DOCUMENTS, PARAPHRASES, names
from toolsearch.config.settings import EmbeddingSettings
from toolsearch.index.embedders import (
    DEFAULT_COMMIT,
    DEFAULT_MODEL,
    DEFAULT_ONNX_MODEL,
    EmbedderUnavailable,
    hub,
    load_embedder,
)
from toolsearch.index.ranker import Ranker

needs_torch = pytest.mark.skipif(
    find_spec("sentence_transformers") is None, reason="sentence-transformers is not installed"
)

LOAD = """
import sys
from toolsearch.config.settings import EmbeddingSettings
from toolsearch.index.embedders import EmbedderUnavailable, hub, load_embedder
hub.STALL_SECONDS = STALL_SECONDS
try:
    load_embedder(EmbeddingSettings(backend=BACKEND), show_progress=True).embed_queries(["hello"])
except EmbedderUnavailable as error:
    sys.exit(str(error))
"""

UNTOUCHED = """
import logging, os, subprocess
from huggingface_hub import constants
from huggingface_hub.utils import are_progress_bars_disabled, disable_progress_bars
from toolsearch.config.settings import EmbeddingSettings
from toolsearch.index.embedders import load_embedder
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
disable_progress_bars("host")
logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
def state():
    return (
        dict(os.environ),
        (constants.DOWNLOAD_CHUNK_SIZE, constants.HF_HUB_DISABLE_XET),
        subprocess.getoutput("echo $ORT_DISABLE_TELEMETRY"),
        [logging.root.level, *logging.root.handlers, logging.getLogger("huggingface_hub").level],
        [are_progress_bars_disabled(group) for group in (None, "host")],
    )
before = state()
load_embedder(EmbeddingSettings(backend=BACKEND)).embed_queries(["hello"])
assert state() == before, [(a, b) for a, b in zip(before, state()) if a != b]
"""


def run(code, backend="auto", stall=60, **variables):
    """The hub's client reads its variables at import, so each setting needs a new process."""
    inherited = {key: value for key, value in os.environ.items() if "OFFLINE" not in key}
    return subprocess.run(
        [sys.executable, "-c", f"BACKEND = {backend!r}\nSTALL_SECONDS = {stall}\n{code}"],
        env={**inherited, "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1", **variables},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=180,
    )


@pytest.fixture
def model_folder(embedder, tmp_path):
    return Path(
        shutil.copytree(hub.cached_snapshot(DEFAULT_ONNX_MODEL, DEFAULT_COMMIT), tmp_path / "model")
    )


def test_a_vector_does_not_depend_on_its_batch(embedder):
    texts = ["list files", "a much longer text about the weather in Paris " * 40, ""]
    together = embedder.embed_documents(texts)
    assert np.array_equal(together, [embedder.embed_documents([text])[0] for text in texts])
    assert np.linalg.norm(together, axis=1) == pytest.approx(1, abs=1e-5)


def test_a_cached_model_loads_without_the_hub_or_its_client(embedder, service):
    check = "assert not {'huggingface_hub', 'torch', 'httpx', 'onnx'} & set(sys.modules)"
    result = run(LOAD + check, HF_ENDPOINT=service.url)
    assert (result.returncode, result.stdout, service.requests) == (0, "", []), result.stderr


def test_the_model_is_downloaded_from_a_mirror_and_the_process_is_left_as_it_was(
    service, model_folder, tmp_path
):
    def answer(request):
        path = model_folder / request["path"].partition(f"/resolve/{DEFAULT_COMMIT}/")[2]
        return (200, path.read_bytes()) if path.is_file() else (404, {})

    service.answer = answer
    cache = str(tmp_path / "cache")
    variables = {"HF_ENDPOINT": service.url, "HF_HOME": cache, "HF_HUB_CACHE": cache}
    result = run(UNTOUCHED, **variables)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    assert any(request["path"].endswith(".onnx") for request in service.requests)
    service.requests.clear()
    assert (run(LOAD, **variables).returncode, service.requests) == (0, [])


@pytest.mark.parametrize("reply", [(403, {}), (500, {}), None], ids=["refuses", "fails", "hangs"])
@pytest.mark.slow
def test_a_hub_that_does_not_serve_the_model_gives_a_clear_error(service, tmp_path, reply):
    service.answer = lambda _: reply
    folders = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    result = run(LOAD, stall=2, HF_ENDPOINT=service.url, **folders)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"{DEFAULT_ONNX_MODEL} could not be downloaded" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("line", ["slow", "slow, and Xet is offered", "stalls"])
@pytest.mark.slow
def test_a_download_is_given_up_only_if_nothing_arrives(service, model_folder, tmp_path, line):
    route = f"{service.url}/xet-token"
    xet = [("X-Xet-Hash", "0" * 64), ("X-Xet-Refresh-Route", route)] if "Xet" in line else []

    def answer(request):
        path = model_folder / request["path"].partition(f"/resolve/{DEFAULT_COMMIT}/")[2]
        return (200, path.read_bytes(), *xet) if path.is_file() else (404, {})

    def send(wire, data):
        """The graph comes at 200 kB/s for twice the time that makes a stall, and then at once."""
        slow = 1_200_000 if len(data) > 10_000_000 else 0
        for start in range(0, slow, 20_000):
            wire.write(data[start : start + 20_000])
            if line == "stalls" and start > 100_000:
                service.closing.wait(120)
                return
            time.sleep(0.1)
        wire.write(data[slow:])

    service.answer, service.send = answer, send
    cache = str(tmp_path / "cache")
    variables = {"HF_HOME": cache, "HF_HUB_CACHE": cache, "HF_HUB_DISABLE_XET": "0"}
    result = run(LOAD, stall=3, HF_ENDPOINT=service.url, **variables)
    if line == "stalls":
        assert "the hub sent nothing for 3 seconds" in result.stderr
    else:
        assert result.returncode == 0, result.stderr


def test_onnx_runtime_starts_with_its_telemetry_off(embedder):
    spy = """
import os, subprocess, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
def on_import(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(subprocess.getoutput("echo $ORT_DISABLE_TELEMETRY"))
sys.addaudithook(on_import)
"""
    assert run(spy + LOAD).stdout.split() == ["1"]


def test_keyword_search_imports_neither_faiss_nor_a_model():
    result = run(
        "import sys, toolsearch.index.documents, toolsearch.index.query\n"
        "assert 'numpy' not in sys.modules\n"
        "import toolsearch.index.ranker\n"
        "assert not {'faiss', 'onnxruntime'} & set(sys.modules)"
    )
    assert result.returncode == 0, result.stderr


def test_a_folder_runs_on_onnx_with_its_prompts_and_its_id_follows_its_files(
    embedder, untuned, model_folder
):
    before = load_embedder(EmbeddingSettings(str(model_folder)))
    prompts = {"prompts": {"query": "query: ", "document": "passage: "}}
    (model_folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    after = load_embedder(EmbeddingSettings(str(model_folder)))
    assert len({embedder.id, before.id, after.id}) == 3
    assert np.array_equal(after.embed_queries(["a"]), untuned.embed_queries(["query: a"]))
    assert np.array_equal(after.embed_documents(["a"]), untuned.embed_queries(["passage: a"]))


def test_a_damaged_empty_or_missing_folder_gives_a_clear_error(model_folder, tmp_path):
    (model_folder / "onnx" / "model_quantized.onnx").write_bytes(b"not a model")
    causes = {
        model_folder: "could not be loaded",
        tmp_path: "lacks",
        tmp_path / "x": "not a folder",
    }
    for folder, cause in causes.items():
        with pytest.raises(EmbedderUnavailable, match=cause):
            load_embedder(EmbeddingSettings(str(folder), backend="onnx"))


def test_weights_beside_a_graph_are_downloaded_even_if_the_graph_is_cached(
    service, model_folder, tmp_path
):
    graph = model_folder / "onnx" / "model_quantized.onnx"
    onnx.save(onnx.load(graph), graph, save_as_external_data=True, location=f"{graph.name}_data")
    withheld = ["_data"]

    def answer(request):
        path = model_folder / request["path"].partition("/resolve/main/")[2]
        served = path.is_file() and not path.name.endswith(tuple(withheld))
        return (200, path.read_bytes()) if served else (404, {})

    service.answer = answer
    code = LOAD.replace("backend=BACKEND", "'onnx-community/large'")
    variables = {"HF_ENDPOINT": service.url, "HF_HUB_CACHE": str(tmp_path / "cache")}
    assert "could not be downloaded" in run(code, **variables).stderr
    withheld.clear()
    result = run(code, **variables)
    assert result.returncode == 0, result.stderr


def test_a_model_that_needs_the_missing_extra_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(EmbedderUnavailable, match="`sentence-transformers` extra"):
        load_embedder(EmbeddingSettings("intfloat/e5-small-v2"))


@pytest.fixture(scope="module")
def transformer():
    return load_embedder(EmbeddingSettings(backend="sentence-transformers"))


@pytest.mark.heavy
@needs_torch
def test_both_backends_run_the_real_model_and_agree(transformer, untuned):
    ranker = Ranker.build(DOCUMENTS).with_vectors(untuned)
    assert transformer.id != untuned.id
    texts = [document.description or document.name for document in DOCUMENTS]
    cosines = (transformer.embed_documents(texts) * untuned.embed_documents(texts)).sum(axis=1)
    assert cosines.min() > 0.97
    other = Ranker.build(DOCUMENTS).with_vectors(transformer)
    for query in [*PARAPHRASES, "pull request diff", "rename a folder", "select rows with SQL"]:
        assert names(other, query)[0] == names(ranker, query)[0]
        assert names(other, query)[1] in names(ranker, query)


@pytest.mark.heavy
@needs_torch
def test_a_pytorch_folder_is_recognised_and_its_prompts_are_honoured(transformer, tmp_path):
    folder = Path(shutil.copytree(hub.cached_snapshot(DEFAULT_MODEL), tmp_path / "model"))
    prompts = {"prompts": {"query": "query: ", "document": "passage: "}}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    prompted = load_embedder(EmbeddingSettings(str(folder)))
    expected = transformer.embed_documents(["query: a", "passage: a"])
    found = [prompted.embed_queries(["a"])[0], prompted.embed_documents(["a"])[0]]
    assert np.allclose(found, expected, atol=1e-4)


@pytest.mark.heavy
@needs_torch
def test_a_cached_pytorch_model_loads_without_the_hub(transformer, service):
    result = run(
        "import sentence_transformers" + UNTOUCHED, "sentence-transformers", HF_ENDPOINT=service.url
    )
    assert (result.returncode, result.stdout, service.requests) == (0, "", []), result.stderr


@pytest.mark.heavy
@needs_torch
@pytest.mark.timeout(600)
def test_a_multilingual_model_reads_other_languages_and_has_a_bar_of_its_own():
    model = EmbeddingSettings("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    ranker = Ranker.build(DOCUMENTS).with_vectors(load_embedder(model))
    for query in ("прогноз погоды на завтра", "明天的天气预报", "el pronóstico del tiempo"):
        ranking = ranker.search(query, 5)
        assert names(ranker, query)[0] == "weather__forecast"
        assert not (ranking.weak or ranking.needs_english)
    unserved = [
        "как часто купать кролика",
        "tune my guitar",
        "wie backe ich Brot",
        "fix my bicycle",
    ]
    assert [query for query in unserved if not ranker.search(query, 5).weak] == []
