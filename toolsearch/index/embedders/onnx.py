"""The default embedder: a sentence-transformers model, exported to ONNX, without PyTorch."""

import json
import os
import re
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import numpy as np

from toolsearch.index.arrays import Floats, unit
from toolsearch.index.embedders import adapter, hub
from toolsearch.index.embedders.base import TUNED_PREFIX, EmbedderUnavailable, first_line
from toolsearch.libraries import why_not_loaded

MAX_TOKENS = 128
# Each thread keeps some megabytes, and indexing shares the machine with the user's work.
_INDEXING_THREADS = min(os.cpu_count() or 1, 3)
_GRAPHS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
# A larger graph holds its weights itself.
_MAX_BARE_GRAPH_BYTES = 16_000_000
_TELEMETRY_OFF = "ORT_DISABLE_TELEMETRY"
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
_PROMPTS = "config_sentence_transformers.json"
_environment_lock = threading.Lock()


class OnnxEmbedder:
    """Runs each text alone, on one thread.

    An int8 graph scales its activations by batch, so only a text alone gives a repeatable vector.
    """

    def __init__(
        self,
        model: str,
        show_progress: bool = False,
        *,
        commit: str | None = None,
        tuned: bool = False,
    ) -> None:
        """Load a folder or a model on the hub. `tuned` adds the default model's adapter."""
        if folder := hub.local_folder(model):
            revision = hub.folder_revision(folder)
        else:
            folder = hub.cached_snapshot(model, commit)
            if folder is None or not _is_complete(folder):
                folder = hub.download(model, lambda: _fetch(model, commit), show_progress)
            revision = folder.name
        if (graph := _graph(folder)) is None:
            raise EmbedderUnavailable(
                f"The embedding model {model} lacks {_TOKENIZER} or one of {', '.join(_GRAPHS)}. "
                'Choose an ONNX export, or set toolSearch.embedding.backend to "auto".'
            )
        self.id = f"onnx:{model}/{graph}@{revision}"
        try:
            self._tokenizer = load_tokenizer(folder / _TOKENIZER)
            source: Path | bytes = folder / graph
            if tuned:
                version = adapter.version()
                self.id = f"{TUNED_PREFIX}{version}:{self.id}"
                saved = hub.cache_folder(model) / "toolsearch" / f"{version}.onnx"
                source = adapter.tuned_graph(folder / graph, saved)
            self._session = _session(source)
            pooling = _read_json(folder / _POOLING)
            self._prompts = _read_json(folder / _PROMPTS).get("prompts") or {}
        except ImportError as error:
            raise EmbedderUnavailable(why_not_loaded(error)) from error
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
            return unit(list(threads.map(lambda text: self._embed([prompt + text])[0], texts)))

    def embed_queries(self, texts: Sequence[str]) -> Floats:
        """Embed requests."""
        prompt = self._prompts.get("query") or ""
        return unit(self._embed([prompt + text for text in texts]))

    def _embed(self, texts: Sequence[str]) -> list[Floats]:
        """The runs follow one another closely, since only they leave other threads free to work."""
        try:
            feeds = [self._feed(text) for text in texts]
            outputs = [self._session.run(None, feed)[0][0] for feed in feeds]
        except Exception as error:
            raise EmbedderUnavailable(
                f"The embedding model {self.id} failed: {first_line(error)}. "
                "Choose a text embedding model in toolSearch.embedding.model."
            ) from error
        return [self._pooled(output) for output in outputs]

    def _feed(self, text: str) -> dict[str, Any]:
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        return {name: known[name] for name in self._inputs}

    def _pooled(self, output: Floats) -> Floats:
        if output.ndim == 2:  # One row a token: the graph leaves the pooling to us.
            output = output[0] if self._first_token else output.mean(axis=0)
        return np.asarray(output, dtype=np.float32)


def _graph(folder: Path) -> str | None:
    if not (folder / _TOKENIZER).is_file():
        return None
    return next((name for name in _GRAPHS if (folder / name).is_file()), None)


def _is_complete(folder: Path) -> bool:
    graph = _graph(folder)
    return graph is not None and all((folder / n).is_file() for n in _weight_files(folder, graph))


def _weight_files(folder: Path, graph: str) -> list[str]:
    """Return the files beside a graph in which it keeps its weights, if it is too large to."""
    path = folder / graph
    if path.stat().st_size > _MAX_BARE_GRAPH_BYTES:
        return []
    names = re.findall(re.escape(path.name.encode()) + rb"[_.]data(?:_\d+)?", path.read_bytes())
    return sorted({graph.removesuffix(path.name) + name.decode() for name in names})


def _fetch(repository: str, commit: str | None) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

    def fetch_if_there(name: str) -> bool:
        try:
            hf_hub_download(repository, name, revision=commit)
        except RemoteEntryNotFoundError:
            return False
        except LocalEntryNotFoundError as error:
            # A mirror's 404 lacks the hub's error header, and is reported as a lost connection.
            response = getattr(error.__cause__, "response", None)
            if response is None or response.status_code != HTTPStatus.NOT_FOUND:
                raise
            return False
        return True

    folder = Path(hf_hub_download(repository, _TOKENIZER, revision=commit)).parent
    fetch_if_there(_POOLING)
    fetch_if_there(_PROMPTS)
    # The graph comes after these, so that a snapshot which has one lacks none of them.
    if graph := next(filter(fetch_if_there, _GRAPHS), None):
        for name in _weight_files(folder, graph):
            hf_hub_download(repository, name, revision=commit)
    return folder


def _read_json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def load_tokenizer(path: Path) -> Any:
    """Return a tokenizer that pads nothing, and cuts a text at `MAX_TOKENS`."""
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
    """The official builds report usage over the network unless told not to as they start up."""
    with _environment_lock:
        if _TELEMETRY_OFF in os.environ:
            yield
            return
        os.putenv(_TELEMETRY_OFF, "1")  # Native code sees this, and `os.environ` does not.
        try:
            yield
        finally:
            os.unsetenv(_TELEMETRY_OFF)


def _session(graph: Path | bytes) -> Any:
    with _without_telemetry():
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # An arena never gives back what a long text took.
        options.enable_mem_pattern = False
        options.log_severity_level = 3
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
