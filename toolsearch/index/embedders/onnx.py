"""The default embedder: a sentence-transformers model, exported to ONNX, without PyTorch."""

import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import numpy as np

from toolsearch.index.arrays import Floats, unit
from toolsearch.index.embedders import hub
from toolsearch.index.embedders.base import EmbedderUnavailable, first_line

MAX_TOKENS = 128
# Each thread keeps some megabytes, and indexing shares the machine with the user's work.
_INDEXING_THREADS = min(os.cpu_count() or 1, 3)
_GRAPHS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
_PROMPTS = "config_sentence_transformers.json"


class OnnxEmbedder:
    """Runs each text alone, on one thread.

    An int8 graph scales its activations by batch, so only a text alone gives a repeatable vector.
    """

    def __init__(self, model: str, show_progress: bool = False) -> None:
        if folder := hub.local_folder(model):
            revision = hub.folder_revision(folder)
        else:
            folder = hub.cached_snapshot(model)
            if folder is None or _graph(folder) is None:
                folder = hub.download(model, lambda: _fetch(model), show_progress)
            revision = folder.name
        if (graph := _graph(folder)) is None:
            raise EmbedderUnavailable(
                f"The embedding model {model} lacks {_TOKENIZER} or one of {', '.join(_GRAPHS)}. "
                'Choose an ONNX export, or set toolSearch.embedding.backend to "auto".'
            )
        self.id = f"onnx:{model}/{graph}@{revision}"
        try:
            self._tokenizer = _tokenizer(folder / _TOKENIZER)
            with _without_telemetry():
                self._session = _session(folder / graph)
            pooling = _read_json(folder / _POOLING)
            self._prompts = _read_json(folder / _PROMPTS).get("prompts") or {}
        except Exception as error:  # Both libraries raise plain exceptions.
            raise EmbedderUnavailable(
                f"The embedding model {model} could not be loaded: {first_line(error)}. "
                f"Replace the files in {folder}; those in the cache are downloaded again if "
                "its model folder is deleted."
            ) from error
        self._first_token = pooling.get("pooling_mode_cls_token") or (
            pooling.get("pooling_mode") == "cls"
        )
        self._inputs = [node.name for node in self._session.get_inputs()]

    def embed_documents(self, texts: Sequence[str]) -> Floats:
        """Embed descriptions of tools."""
        prompt = self._prompts.get("document") or self._prompts.get("passage") or ""
        with ThreadPoolExecutor(_INDEXING_THREADS, "toolsearch-embed") as threads:
            return unit(list(threads.map(self._embed, [prompt + text for text in texts])))

    def embed_queries(self, texts: Sequence[str]) -> Floats:
        """Embed requests."""
        prompt = self._prompts.get("query") or ""
        return unit([self._embed(prompt + text) for text in texts])

    def _embed(self, text: str) -> Floats:
        try:
            ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
            known = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            output = self._session.run(None, {name: known[name] for name in self._inputs})[0][0]
        except Exception as error:
            raise EmbedderUnavailable(
                f"The embedding model {self.id} failed: {first_line(error)}. "
                "Choose a text embedding model in toolSearch.embedding.model."
            ) from error
        if output.ndim == 2:  # One row a token: the graph leaves the pooling to us.
            output = output[0] if self._first_token else output.mean(axis=0)
        return np.asarray(output, dtype=np.float32)


def _graph(folder: Path) -> str | None:
    if not (folder / _TOKENIZER).is_file():
        return None
    return next((name for name in _GRAPHS if (folder / name).is_file()), None)


def _fetch(repository: str) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

    def fetch_if_there(name: str) -> bool:
        try:
            hf_hub_download(repository, name)
        except RemoteEntryNotFoundError:
            return False
        except LocalEntryNotFoundError as error:
            # A mirror's 404 lacks the hub's error header, and is reported as a lost connection.
            response = getattr(error.__cause__, "response", None)
            if response is None or response.status_code != HTTPStatus.NOT_FOUND:
                raise
            return False
        return True

    folder = Path(hf_hub_download(repository, _TOKENIZER)).parent
    fetch_if_there(_POOLING)
    fetch_if_there(_PROMPTS)
    # The graph comes last, so that a snapshot which has one is complete.
    any(fetch_if_there(name) for name in _GRAPHS)
    return folder


def _read_json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _tokenizer(path: Path) -> Any:
    import tokenizers

    library: Any = tokenizers  # Its two major versions have different types.
    tokenizer = library.Tokenizer.from_file(str(path))
    if not hasattr(tokenizer, "compile"):  # Before 1.0, which `transformers` still asks for.
        tokenizer.no_padding()
        tokenizer.enable_truncation(MAX_TOKENS)
        return tokenizer
    tokenizer.padding = None
    tokenizer.truncation = library.Truncation(max_length=MAX_TOKENS)
    return tokenizer.compile()


@contextmanager
def _without_telemetry() -> Iterator[None]:
    """The official builds report usage over the network unless told not to when they load."""
    os.putenv(_NO_TELEMETRY, os.environ.get(_NO_TELEMETRY, "1"))
    try:
        yield
    finally:
        if _NO_TELEMETRY not in os.environ:
            os.unsetenv(_NO_TELEMETRY)


def _session(path: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # An arena never gives back what a long text took.
    options.enable_mem_pattern = False
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
